"""This module defines `check`, which validates its options and runs the selected invariants."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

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
from reader.testing.harness.options import Design, Options, Selector
from reader.testing.invariants.definition import Invariant, InvariantFunction, invariant
from reader.testing.invariants.registry import INVARIANTS


def check(
    make: Factory,
    *,
    only: Iterable[str] | None = None,
    skip: Iterable[str] = (),
    extra: Iterable[InvariantFunction] = (),
    expected_failures: Mapping[str, str] | None = None,
    allow: Iterable[Design] = (),
    before_epoch: Callable[[Any, int], object] | None = None,
    keys: Mapping[str, Selector] | None = None,
    max_samples: int | None = None,
    processes: bool = False,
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
        Known failures, as "invariant:kind", each with the reason. They do not count against `Report.ok`. An
        invariant's name alone will do as long as it fails in only one way.
    allow : iterable of {"padding", "block_shuffle", "worker_order", "replacement", "fresh_epochs"}, optional
        What the loader does by design. Each narrows some invariants, and switches none off.
    before_epoch : callable, optional
        A function of (loader, epoch) that does what your loop does before each epoch, such as calling `set_epoch`.
        One loader then serves all epochs.
    keys : mapping, optional
        From "features", "labels", "noise", "lengths" or "offsets" to the key, index or function that picks it from
        a minibatch, or to None if it is not there.
    max_samples : int, optional
        The most samples in a case, from 100 up.
    processes : bool, default False
        Whether each rank is a process of its own, in a gloo group and with torchrun's variables. It needs PyTorch.
    effort : {"quick", "default", "thorough"}, default "default"
        How many cases to try.
    seed : int, default 0
        The seed from which the loaders' seeds and the generated cases are chosen.
    fixed : mapping of str to object, optional
        The factory's parameters to hold at one value, such as ``{"shuffle": True}``.
    case : Case, optional
        One case to run in place of the search.
    timeout : float, default 10
        The seconds without a minibatch that count as a hang. A loop's first may take 3 times as long, and the
        factory 12 times.
    isolate : bool, optional
        Whether to run in a forked process rather than a thread. By default it forks wherever that is safe.
    progress : callable, optional
        A function that is called with each invariant's outcome as soon as it is known.

    Returns
    -------
    Report
        The outcome of each invariant, with the smallest case of each kind of failure.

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
    designs = tuple([allow] if isinstance(allow, str) else allow)
    options = Options(designs, before_epoch, dict(keys or {}), max_samples, processes)  # type: ignore[arg-type]
    fork = watchdog.can_fork() if isolate is None else isolate
    if processes and not fork:
        raise ArgumentError(
            "processes=True forks its ranks. That needs Linux, a process that has not loaded TensorFlow, JAX, Polars, "
            "CuPy or CUDA, and no isolate=False. Try the command `minibatch-reader check --processes`."
        )
    search = EFFORTS[one_of("effort", effort, EFFORTS)], whole_number("seed", seed)
    settings, outcomes = {"fixed": fixed, **vars(options), "allow": list(designs)}, []
    for outcome in SupervisedRun(make, fixed, options, *search, timeout).outcomes(chosen, fork=fork):
        custom = next((item for item in extra if _as_invariant(item).name == outcome.name), None)
        outcome.findings = [
            dataclasses.replace(finding, script=script_for(make, outcome.name, finding.case, settings, custom))
            for finding in outcome.findings
        ]
        _mark_expected(outcome, expected)
        outcomes.append(outcome)
        if progress:
            progress(outcome)
    return Report(getattr(make, "__name__", type(make).__name__), outcomes)


def _mark_expected(outcome: Outcome, expected: Mapping[str, str]) -> None:
    """A reason covers one kind of failure, so that it can hide no other."""
    reasons = {key.partition(":")[2]: why for key, why in expected.items() if key.partition(":")[0] == outcome.name}
    if not reasons or outcome.status == "skipped":
        return
    unnamed = [finding for finding in outcome.findings if not finding.kind or finding.kind not in reasons]
    for_unnamed = reasons.get("", "") if len(unnamed) == 1 else ""
    if "" in reasons and len(unnamed) > 1:
        names = " or ".join(repr(f"{outcome.name}:{finding.kind}") for finding in unnamed)
        outcome.notes.append(f"One failure was expected, but there are {len(unnamed)}. Say which: {names}.")
    marked = [
        dataclasses.replace(finding, expected=for_unnamed if finding in unnamed else reasons[finding.kind])
        for finding in outcome.findings
    ]
    outcome.findings = sorted(marked, key=lambda finding: bool(finding.expected))
    outcome.reason = "; ".join(dict.fromkeys(reasons.values()))
    if marked and all(finding.expected for finding in marked):
        outcome.status = "failed as expected"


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

    for name in expected:
        one_of("expected_failures", name.partition(":")[0], known)
        if not isinstance(expected[name], str) or not expected[name].strip():
            raise ArgumentError(f"expected_failures[{name!r}] must be the reason, as text.")
    wanted = (set(known) if only is None else names("only", only)) - names("skip", skip)
    if not wanted:
        raise ArgumentError("only= and skip= leave no invariant to check.")
    return [item for name, item in known.items() if name in wanted]


def _as_invariant(item: InvariantFunction) -> Invariant:
    return item if isinstance(item, Invariant) else invariant(item)
