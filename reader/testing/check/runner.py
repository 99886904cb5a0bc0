"""`check`: every chosen invariant on one factory, under a watchdog."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from reader.errors import ArgumentError
from reader.support.arguments import one_of, whole_number
from reader.testing.check import watchdog
from reader.testing.check.outcome import Finding, Outcome
from reader.testing.check.report import Report
from reader.testing.check.reproduce import script_for
from reader.testing.check.search import EFFORTS, Effort, Search
from reader.testing.harness.case import Case
from reader.testing.harness.factory import SETTINGS, LoaderFactory, parameters_of
from reader.testing.harness.probe import PROBE_CASE, probe
from reader.testing.harness.violations import LoaderFailure
from reader.testing.invariants.definition import Invariant, invariant
from reader.testing.invariants.registry import INVARIANTS

_MAX_ABORTS = 3
# Until its first minibatch, a loader may be importing or compiling.
_STARTUP_TIMEOUT_FACTOR = 3


def check(
    make: Callable[..., Any],
    *,
    only: Iterable[str] | None = None,
    skip: Iterable[str] = (),
    extra: Iterable[Callable[[Any], None]] = (),
    expected_failures: Mapping[str, str] | None = None,
    effort: str = "default",
    seed: int = 0,
    fixed: Mapping[str, Any] | None = None,
    case: Case | None = None,
    timeout: float = 10,
    isolate: bool | None = None,
    progress: Callable[[Outcome], None] | None = None,
) -> Report:
    """Check the loaders that `make` builds. docs/checking.md describes every option."""
    parameters_of(make)
    extra, expected = list(extra), dict(expected_failures or {})
    chosen = select_invariants(only, skip, extra, expected)
    if case is not None:
        chosen = [dataclasses.replace(item, cases=lambda _: [case], shrinks=False) for item in chosen]
    fixed = {one_of("fixed", name, SETTINGS): value for name, value in (fixed or {}).items()}
    if not isinstance(timeout, int | float) or timeout <= 0:
        raise ArgumentError(f"timeout={timeout!r} must be a number of seconds above zero.")
    run = _SupervisedRun(make, fixed, EFFORTS[one_of("effort", effort, EFFORTS)], whole_number("seed", seed), timeout)
    outcomes = []
    for outcome in run.outcomes(chosen, fork=watchdog.can_fork() if isolate is None else isolate):
        if outcome.finding:
            custom = next(
                (
                    item
                    for item in extra
                    if getattr(item, "name", None) == outcome.name or getattr(item, "__name__", None) == outcome.name
                ),
                None,
            )
            outcome.script = script_for(make, outcome.name, outcome.finding.case, fixed, custom)
        if outcome.name in expected and outcome.status != "skipped":
            outcome.reason = expected[outcome.name]
            outcome.status = "failed as expected" if outcome.finding else "passed"
        outcomes.append(outcome)
        if progress:
            progress(outcome)
    return Report(getattr(make, "__name__", type(make).__name__), outcomes)


def select_invariants(
    only: Iterable[str] | None, skip: Iterable[str], extra: Iterable[Callable[[Any], None]], expected: Mapping[str, str]
) -> list[Invariant]:
    custom = [item if isinstance(item, Invariant) else invariant(item) for item in extra]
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


class _SupervisedRun:
    """Starts the work again after each stall, and remembers the cases that stalled."""

    def __init__(
        self, make: Callable[..., Any], fixed: Mapping[str, Any], effort: Effort, seed: int, timeout: float
    ) -> None:
        self._make, self._fixed, self._effort, self._seed, self._timeout = make, fixed, effort, seed, timeout
        self._aborts: list[Finding] = []
        self._probed = False

    def outcomes(self, invariants: list[Invariant], *, fork: bool) -> Iterator[Outcome]:
        remaining, aborts = list(invariants), 0
        with tempfile.TemporaryDirectory(prefix="loader-check-", ignore_cleanup_errors=True) as name:
            while remaining and aborts < _MAX_ABORTS:
                self._probed = False
                try:
                    for outcome in watchdog.supervise(
                        partial(self._work, list(remaining), Path(name)), self._time_limit, Path(name), fork=fork
                    ):
                        self._probed = True
                        if outcome is not None:
                            del remaining[0]
                            yield outcome
                except watchdog.HangOrCrash as abort:
                    aborts += 1 if self._probed else _MAX_ABORTS
                    yield self._aborted_outcome(remaining.pop(0).name, abort)
        for item in remaining:
            yield Outcome(item.name, "skipped", reason="needs a loader that neither hangs nor dies")

    def _time_limit(self) -> float:
        return self._timeout * (1 if self._probed else _STARTUP_TIMEOUT_FACTOR)

    def _aborted_outcome(self, name: str, abort: watchdog.HangOrCrash) -> Outcome:
        if name == "errors":
            cause = "a failing read ends a worker, and the caller waits for it for ever."
        elif "progress" in str(abort):
            cause = (
                "it waits for a worker, a lock or an end marker that never comes. If it is only slow, raise timeout."
            )
        else:
            cause = "it exits, or crashes in compiled code."
        finding = Finding(abort.case or PROBE_CASE, str(abort), cause, breakdown=True)
        if name not in ("errors", "leaks", "resume", "ownership"):
            self._aborts.append(finding)
        return Outcome(name, "failed", cases=1, finding=finding)

    def _work(
        self, invariants: list[Invariant], folder: Path, heartbeat: watchdog.Heartbeat
    ) -> Iterator[Outcome | None]:
        def before_case(case: Case) -> None:
            for abort in self._aborts:
                if case == abort.case or case.num_workers >= abort.case.num_workers > 0:
                    raise LoaderFailure(abort.what, abort.cause)
            heartbeat.set_case(case)

        factory = LoaderFactory(self._make, folder, self._fixed)
        factory.heartbeat = heartbeat.beat
        before_case(factory.adapt(PROBE_CASE))
        probe(factory)
        yield None
        search = Search(factory, self._effort, self._seed, before_case)
        for item in invariants:
            yield search.run(item)
