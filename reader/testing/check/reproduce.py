"""This module writes a script that reproduces a failure, and exits with status 1 until it is fixed."""

import ast
import functools
import inspect
import pickle
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.invariants.definition import Invariant, InvariantFunction

_MAX_VALUE_LENGTH = 2000


def script_for(
    make: Factory, name: str, case: Case, settings: Mapping[str, object], user_defined: InvariantFunction | None
) -> str:
    """Return the script. `settings` are options of `check`, and `user_defined` is the invariant if it is the user's."""
    writer = _ScriptWriter()
    writer.bind("make", make)
    options = f"only=[{name!r}], case={case!r}"
    options += "".join(f", {key}={writer.expression(key, value)}" for key, value in settings.items() if value)
    if user_defined is not None:
        writer.bind("own_invariant", user_defined.function if isinstance(user_defined, Invariant) else user_defined)
        options += ", extra=[own_invariant]"
    head = dict.fromkeys([*writer.imports, "from reader.testing import Case, check"])
    return "\n".join([*head, "", *writer.body, f"report = check(make, {options}); assert report.ok, report"])


class _ScriptWriter:
    """This writes code that recreates a value. It imports what it can, and copies the source of the rest."""

    def __init__(self) -> None:
        self.imports: list[str] = []
        self.body: list[str] = []
        self._bound: set[str] = set()

    def expression(self, name: str, value: Any) -> str:
        """Return code that gives the value. What is no literal is bound to a name first."""
        if _is_literal(value):
            return repr(value)
        if isinstance(value, Mapping):
            items = (f"{key!r}: {self.expression(f'{name}_{key}', item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        self.bind(name, value)
        return name

    def bind(self, name: str, value: Any) -> None:
        if name in self._bound:
            return
        self._bound.add(name)
        if isinstance(value, types.ModuleType):
            self.imports.append(f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else ""))
        elif isinstance(value, functools.partial) and not value.args and _is_literal(value.keywords):
            self.bind(f"{name}_function", value.func)
            self.imports.append("import functools")
            self.body.append(f"{name} = functools.partial({name}_function, **{value.keywords!r})")
        elif _is_literal(value):
            self.body.append(f"{name} = {value!r}")
        elif inspect.ismethod(value):
            self.bind(f"{name}_owner", value.__self__)
            self.body.append(f"{name} = {name}_owner.{value.__name__}")
        elif not (self._import(name, value) or self._copy(name, value) or self._pickle(name, value)):
            self.body.append(f"{name} = ...  # Fill in: this {type(value).__name__} cannot be written out.")

    def _import(self, name: str, value: Any) -> bool:
        module, own_name = sys.modules.get(getattr(value, "__module__", "")), getattr(value, "__name__", "")
        if module is None or module.__name__ == "__main__" or getattr(module, own_name, None) is not value:
            return False
        file = getattr(module, "__file__", None)
        if file and "site-packages" not in file and not file.startswith(sys.base_prefix):
            # This is the user's own code, so the script must add its folder to the path.
            path = Path(file).resolve()
            depth = module.__name__.count(".") + (path.stem == "__init__")
            if not module.__name__.endswith(path.parent.name if path.stem == "__init__" else path.stem) or not all(
                map(str.isidentifier, module.__name__.split("."))
            ):
                return False
            self.imports += ["import sys", f"sys.path.insert(0, {str(path.parents[depth])!r})"]
        self.imports.append(f"from {module.__name__} import {own_name}" + (f" as {name}" if name != own_name else ""))
        return True

    def _pickle(self, name: str, value: Any) -> bool:
        """Embed the value as a pickle. An instance of the script's own class is rebuilt from its attributes."""
        user_defined = type(value).__module__ == "__main__" or "<locals>" in type(value).__qualname__
        try:
            data = pickle.dumps(vars(value) if user_defined else value)
        except (pickle.PicklingError, AttributeError, TypeError):
            return False
        if len(data) > _MAX_VALUE_LENGTH or b"__main__" in data:
            return False
        self.imports.append("import pickle")
        if user_defined:
            self.bind(type(value).__name__, type(value))
            self.body += [
                f"{name} = object.__new__({type(value).__name__})",
                f"vars({name}).update(pickle.loads({data!r}))",
            ]
        else:
            self.body.append(f"{name} = pickle.loads({data!r})")
        return True

    def _copy(self, name: str, value: Any) -> bool:
        try:
            source = _source_of(value)
        except (OSError, TypeError, SyntaxError, StopIteration):
            return False
        scope = dict(_scope(value))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Name) and node.id in scope and scope[node.id] is not value:
                self.bind(node.id, scope[node.id])
            elif isinstance(node, ast.Attribute) and ast.unparse(node) in sys.modules:
                self.imports.append(f"import {ast.unparse(node)}")
        own_name = value.__name__
        self.body += (
            [f"{name} = {source}"]
            if own_name == "<lambda>"
            else [source, "", *([f"{name} = {own_name}"] * (name != own_name))]
        )
        return True


def _source_of(value: Any) -> str:
    if value.__name__ == "<lambda>" if hasattr(value, "__name__") else False:
        tree, code = ast.parse("".join(inspect.findsource(value)[0])), value.__code__
        return ast.unparse(
            next(n for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno)
        )
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    if inspect.isfunction(value) and not hasattr(value, "__wrapped__"):
        node.decorator_list = []
        # A default was worked out where the function was defined, from names that may be gone.
        for index, default in enumerate(value.__defaults__ or ()):
            node.args.defaults[index] = (
                ast.parse(repr(default), mode="eval").body if _is_literal(default) else node.args.defaults[index]
            )
    return ast.unparse(node)


def _scope(value: Any) -> Iterator[tuple[str, Any]]:
    functions = [value] if inspect.isfunction(value) else list(filter(inspect.isfunction, vars(value).values()))
    yield from vars(sys.modules.get(value.__module__, types)).items()
    for function in functions:
        yield from function.__globals__.items()
        yield from inspect.getclosurevars(function).nonlocals.items()


def _is_literal(value: object) -> bool:
    try:
        return len(repr(value)) < _MAX_VALUE_LENGTH and type(ast.literal_eval(repr(value))) is type(value)
    except (ValueError, SyntaxError):
        return False
