"""Every public name has an example that runs, and describes its parameters."""

import doctest
import enum
import inspect
import re

import pytest

import reader
from reader import sources, testing, transforms

EXPORTED = {name: getattr(module, name) for module in (reader, sources, transforms, testing) for name in module.__all__}
# Constants cannot have a docstring.
PUBLIC = {name: value for name, value in EXPORTED.items() if callable(value)} | {"cases": testing.strategies.cases}


def parameters(value):
    if inspect.isclass(value):
        # An enum's and a protocol's constructors are Python's own, as is an inherited dict's or exception's.
        own = inspect.isfunction(value.__init__) or inspect.isfunction(value.__new__)
        if not own or issubclass(value, enum.Enum) or getattr(value, "_is_protocol", False):
            return set()
    # DataReader takes `**unknown` only to explain a misspelt option.
    return set(inspect.signature(value).parameters) - {"unknown"}


def described(docstring):
    """The names that head the entries under Parameters or Attributes."""
    sections = re.findall(r"^(?:Parameters|Attributes)\n-+\n((?:.+\n?)+)", inspect.cleandoc(docstring), re.MULTILINE)
    heads = [line.partition(" : ")[0] for section in sections for line in section.splitlines() if line[0] != " "]
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Examples import what they use, so that they can be pasted. BlockContext's does not import its own class.
    known = {"__name__": "example"}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, known, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if parameters(value)])
def test_each_parameter_is_described(name):
    assert parameters(PUBLIC[name]) - described(PUBLIC[name].__doc__) == set()


@pytest.mark.parametrize("kind", [reader.Minibatch, reader.Matrix, sources.Sequences])
def test_each_member_of_a_minibatch_has_a_docstring(kind):
    members = {name: member for name, member in vars(kind).items() if not name.startswith("_")}
    assert [name for name, member in members.items() if not member.__doc__] == []
