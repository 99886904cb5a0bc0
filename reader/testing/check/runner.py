"""This module defines `check`, which validates its options and runs the selected invariants."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from reader.errors import ArgumentError
from reader.support.arguments import one_of, whole_number
from reader.testing.check import watchdog
from reader.testing.check.outcome import Outcome
from reader.testing.check.report import Report
from reader.testing.check.reproduce import script_for
from reader.testing.check.search import EFFORTS, EffortName
from reader.testing.check.supervisor import SupervisedRun
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.factory import SETTINGS, parameters_of
from reader.testing.invariants.definition import Invariant, InvariantFunction, invariant
from reader.testing.invariants.registry import INVARIANTS


def check(
    make: Factory,
    *,
    only: Iterable[str] | None = None,
    skip: Iterable[str] = (),
    extra: Iterable[InvariantFunction] = (),
    expected_failures: Mapping[str, str] | None = None,
    effort: EffortName = "default",
    seed: int = 0,
    fixed: Mapping[str, object] | None = None,
    case: Case | None = None,
    timeout: float = 10,
    isolate: bool | None = None,
    progress: Callable[[Outcome], None] | None = None,
) -> Report:
    """Run the invariants on the loaders that a factory builds, and report the ones that fail.

    Parameters
    ----------
    make : callable
        The factory, which returns an iterable over one epoch. Its parameters are filled in by name, such as
        `features`, `labels`, `batch_size`, `shuffle`, `seed` and `epoch`. docs/checking.md lists them all.
    only : iterable of str, optional
        The names of the invariants to run. By default all of them run.
    skip : iterable of str, optional
        The names of the invariants to leave out.
    extra : iterable of callable, optional
        Your own invariants. See `invariant`.
    expected_failures : mapping of str to str, optional
        The invariants that are known to fail, each with the reason. They do not count against `Report.ok`.
    effort : {"quick", "default", "thorough"}, default "default"
        How many cases to try.
    seed : int, default 0
        The seed from which the loaders' seeds and the generated cases are chosen.
    fixed : mapping of str to object, optional
        The factory's parameters to hold at one value, such as ``{"shuffle": True}``.
    case : Case, optional
        One case to run in place of the search.
    timeout : float, default 10
        The seconds without a minibatch that count as a hang. Start-up is allowed three times as long.
    isolate : bool, optional
        Whether to run in a forked process rather than a thread. By default it forks wherever that is safe.
    progress : callable, optional
        A function that is called with each invariant's outcome as soon as it is known.

    Returns
    -------
    Report
        The outcome of each invariant, with the smallest failing case of each that failed.

    Raises
    ------
    FactoryError
        If the factory's signature, or what it returns, is not in a supported form.
    ArgumentError
        If an option is invalid.

    Examples
    --------
    >>> from reader.testing import check
    >>> def make(features, labels, batch_size):
    ...     for start in range(0, len(labels), batch_size):
    ...         yield features[start : start + batch_size], labels[start : start + batch_size]
    >>> check(make, only=["coverage", "batch_sizes"], effort="quick").passed
    ['coverage', 'batch_sizes']
    """
    parameters_of(make)
    extra, expected = list(extra), dict(expected_failures or {})
    chosen = select_invariants(only, skip, extra, expected)
    if case is not None:
        chosen = [dataclasses.replace(item, cases=lambda _: [case], shrinks=False) for item in chosen]
    fixed = {one_of("fixed", name, SETTINGS): value for name, value in (fixed or {}).items()}
    if not isinstance(timeout, int | float) or timeout <= 0:
        raise ArgumentError(f"timeout={timeout!r} must be a number of seconds above zero.")
    run = SupervisedRun(make, fixed, EFFORTS[one_of("effort", effort, EFFORTS)], whole_number("seed", seed), timeout)
    outcomes = []
    for outcome in run.outcomes(chosen, fork=watchdog.can_fork() if isolate is None else isolate):
        if outcome.finding:
            custom = next((item for item in extra if _as_invariant(item).name == outcome.name), None)
            outcome.script = script_for(make, outcome.name, outcome.finding.case, fixed, custom)
        if outcome.name in expected and outcome.status != "skipped":
            outcome.reason = expected[outcome.name]
            outcome.status = "failed as expected" if outcome.finding else "passed"
        outcomes.append(outcome)
        if progress:
            progress(outcome)
    return Report(getattr(make, "__name__", type(make).__name__), outcomes)


def select_invariants(
    only: Iterable[str] | None, skip: Iterable[str], extra: Iterable[InvariantFunction], expected: Mapping[str, str]
) -> list[Invariant]:
    """Return the invariants to run, and reject unknown or duplicate names."""
    custom = list(map(_as_invariant, extra))
    known = {**INVARIANTS, **{item.name: item for item in custom}}
    if len(known) < len(INVARIANTS) + len(custom):
        raise ArgumentError("Each of the extra invariants needs a name of its own, unlike the built-in ones'.")

    def names(option: str, given: Iterable[str]) -> set[str]:
        return {one_of(option, name, known) for name in ([given] if isinstance(given, str) else given)}

    for name in names("expected_failures", expected):
        if not isinstance(expected[name], str) or not expected[name].strip():
            raise ArgumentError(f"expected_failures[{name!r}] must be the reason, as text.")
    wanted = (set(known) if only is None else names("only", only)) - names("skip", skip)
    if not wanted:
        raise ArgumentError("only= and skip= leave no invariant to check.")
    return [item for name, item in known.items() if name in wanted]


def _as_invariant(item: InvariantFunction) -> Invariant:
    return item if isinstance(item, Invariant) else invariant(item)
