"""This module finds the random generators that a data set can reach, and reads their states without drawing."""

import copy
import functools
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterator
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from reader.testing.audit.hashing import digest

_MAX_OBJECTS, _MAX_ITEMS, _MAX_DEPTH = 1000, 32, 8
# How far along a stream a later state is looked for.
_MAX_DRAWS = 1 << 16


def reachable_generators(roots: dict[str, object]) -> dict[str, Any]:
    """Name the global generators, and those in the roots' attributes, closures and functions' globals."""
    found: dict[str, Any] = {
        "random": random.random.__self__,  # type: ignore[attr-defined]
        "numpy.random": np.random.random_sample.__self__,  # type: ignore[attr-defined]
    }
    kinds: tuple[type, ...] = (np.random.Generator, np.random.RandomState, random.Random)
    if hasattr(torch := sys.modules.get("torch"), "default_generator"):
        found["torch"], kinds = torch.default_generator, (*kinds, torch.Generator)  # type: ignore[union-attr]
    seen, queue = set(map(id, found.values())), deque((name, root, 0) for name, root in roots.items())
    while queue and len(seen) < _MAX_OBJECTS:
        name, value, depth = queue.popleft()
        if id(value) in seen or type(value) in (int, float, str, bytes, bool):
            continue
        seen.add(id(value))
        if issubclass(type(value), kinds):
            if type(value) is not random.SystemRandom:
                found[name] = value
        elif depth < _MAX_DEPTH:
            queue.extend((inner, part, depth + 1) for inner, part in _parts(name, value))
    return found


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield what an object refers to. No code of the object's own is run."""
    kind = type(value)
    if kind in (list, tuple, dict):
        items = value.items() if kind is dict else enumerate(value)
        yield from ((f"{name}[{key!r}]", part) for key, part in itertools.islice(items, _MAX_ITEMS))
    elif kind is MethodType:
        yield from ((name, value.__self__), (name, value.__func__))
    elif kind is BuiltinMethodType:
        yield name, value.__self__
    elif kind is functools.partial:
        yield from ((name, part) for part in (value.func, value.args, value.keywords))
    elif kind is FunctionType:
        yield from _named_in(value)
    elif issubclass(kind, type):
        for base in value.__mro__:
            if not _is_library(base.__module__):
                yield from ((f"{base.__name__}.{key}", part) for key, part in vars(base).items())
    elif kind is not ModuleType:
        yield name, kind
        if kind.__dictoffset__:
            attributes = object.__getattribute__(value, "__dict__")
            yield from ((f"{name}.{key}", part) for key, part in itertools.islice(attributes.items(), 4 * _MAX_ITEMS))


def _named_in(function: FunctionType) -> Iterator[tuple[str, Any]]:
    if _is_library(function.__module__):
        return
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    yield f"{function.__name__}'s defaults", function.__defaults__
    # A comprehension or a lambda has code of its own.
    names = [*code.co_names, *(name for part in code.co_consts for name in getattr(part, "co_names", ()))]
    for name in names:
        if type(value := function.__globals__.get(name)) is not ModuleType:
            yield name, value
        elif not _is_library(value.__name__):
            yield from ((f"{name}.{key}", vars(value)[key]) for key in names if key in vars(value))


def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    return package in ("torch", "numpy", "reader") or (package != "__main__" and package in sys.stdlib_module_names)


class Snapshot:
    """A generator's state at one moment."""

    def __init__(self, generator: Any) -> None:
        self._bits: Any = None
        self._seed = None
        if isinstance(generator, np.random.Generator | np.random.RandomState):
            self._bits = copy.deepcopy(generator._bit_generator)  # type: ignore[union-attr]
        elif isinstance(generator, random.Random):
            *key, position = random.Random.getstate(generator)[1]
            self._bits = np.random.MT19937(0)
            self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
        if self._bits is None:
            self._seed, self.digest = generator.initial_seed(), digest(generator.get_state().numpy().tobytes())
        else:
            self._next = self._bits.random_raw(2)
            self.digest = digest(self._next.tobytes())

    def leads_to(self, later: "Snapshot") -> bool:
        """Return whether the later state comes of drawing from this one, as against seeding. Ask only once."""
        if self._bits is None:
            return bool(self._seed == later._seed)
        stream = np.concatenate([self._next, self._bits.random_raw(_MAX_DRAWS)])
        return bool(((stream[:-1] == later._next[0]) & (stream[1:] == later._next[1])).any())
