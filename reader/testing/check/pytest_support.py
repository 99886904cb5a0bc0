"""This module turns the invariants into pytest tests."""

import inspect
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack, cast, overload

from reader.testing.check.outcome import Outcome
from reader.testing.check.report import format_failure
from reader.testing.check.runner import check, select_invariants
from reader.testing.check.search import EffortName
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.options import Design, Selector
from reader.testing.invariants.definition import InvariantFunction

_Test = Callable[..., None]


class CheckOptions(TypedDict, total=False):
    """These are the keyword arguments of `check`."""

    only: Iterable[str] | None
    skip: Iterable[str]
    extra: Iterable[InvariantFunction]
    expected_failures: Mapping[str, str] | None
    allow: Iterable[Design]
    before_epoch: Callable[[Any, int], object] | None
    keys: Mapping[str, Selector] | None
    max_samples: int | None
    processes: bool
    effort: EffortName
    seed: int
    fixed: Mapping[str, object] | None
    case: Case | None
    timeout: float
    isolate: bool | None
    progress: Callable[[Outcome], None] | None


@overload
def invariant_tests(make: Factory, **options: Unpack[CheckOptions]) -> _Test: ...
@overload
def invariant_tests(make: None = None, **options: Unpack[CheckOptions]) -> Callable[[Factory], _Test]: ...
def invariant_tests(make: Factory | None = None, **options: Unpack[CheckOptions]) -> _Test | Callable[[Factory], _Test]:
    """Turn a factory named ``test_...`` into one pytest test for each invariant.

    Parameters
    ----------
    make : callable, optional
        The factory, which may be a method. Leave it out to get a decorator.
    **options
        The options of `check`. An invariant in `expected_failures` fails its test if it passes.

    Returns
    -------
    callable
        The parametrized test, or a decorator that makes one.

    Examples
    --------
    >>> from reader.testing import invariant_tests
    >>> @invariant_tests(only=["coverage", "values"])
    ... def test_loader(features, labels):
    ...     yield features, labels

    pytest collects this as ``test_loader[coverage]`` and ``test_loader[values]``.
    """
    if make is None:
        return lambda make: invariant_tests(make, **options)
    import pytest

    expected = options.get("expected_failures") or {}
    chosen = select_invariants(options.pop("only", None), options.pop("skip", ()), options.get("extra", ()), expected)

    def run(factory: Factory, invariant: str) -> None:
        selected: CheckOptions = {**options, "only": [invariant]}
        outcome = check(factory, **selected)[invariant]
        if outcome.status == "skipped":
            pytest.skip(f"{invariant} {outcome.reason}")
        if outcome.status == "failed as expected":
            pytest.xfail(outcome.reason)
        if outcome.passed_unexpectedly:
            pytest.fail(f"{invariant} was expected to fail ({outcome.reason}), but passed.", pytrace=False)
        if failures := [format_failure(invariant, finding) for finding in outcome.findings if not finding.expected]:
            pytest.fail("\n\n".join([*outcome.notes, *failures]), pytrace=False)

    def function(invariant: str) -> None:
        run(make, invariant)

    def method(self: object, invariant: str) -> None:
        run(types.MethodType(make, self), invariant)

    test = method if "self" in inspect.signature(make).parameters else function
    test.__name__, test.__doc__ = getattr(make, "__name__", "test"), make.__doc__
    return cast(_Test, pytest.mark.parametrize("invariant", [item.name for item in chosen])(test))
