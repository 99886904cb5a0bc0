"""This module runs invariants under the watchdog, and carries on after a loader hangs or crashes."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from reader.testing.check import watchdog
from reader.testing.check.judging import Judge, LocalJudge, Verdict
from reader.testing.check.outcome import Finding, Outcome
from reader.testing.check.rank_processes import ProcessJudge
from reader.testing.check.search import Effort, Search
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.options import Options
from reader.testing.harness.probe import PROBE_CASE
from reader.testing.invariants.definition import Invariant

_MAX_ABORTS = 5
_NO_MORE = "needs a loader that neither hangs nor dies"


class SupervisedRun:
    """After a hang or a crash, this starts the invariant again without such cases. After a second, all end there."""

    def __init__(
        self, make: Factory, fixed: Mapping[str, object], options: Options, effort: Effort, seed: int, timeout: float
    ) -> None:
        self._make, self._fixed, self._options = make, fixed, options
        self._effort, self._seed, self._timeout = effort, seed, timeout
        self._aborts: list[tuple[Invariant, Finding]] = []
        self._reported: dict[tuple[str, str], str] = {}

    def outcomes(self, invariants: list[Invariant], *, fork: bool) -> Iterator[Outcome]:
        remaining, has_started = list(invariants), True
        with tempfile.TemporaryDirectory(prefix="loader-check-", ignore_cleanup_errors=True) as name:
            while remaining and has_started and len(self._aborts) < _MAX_ABORTS:
                work, has_started = partial(self._work, list(remaining), Path(name)), False
                try:
                    for outcome in watchdog.supervise(work, self._timeout, Path(name), fork=fork):
                        has_started = True
                        if outcome is not None:
                            del remaining[0]
                            yield _noted(outcome, self._reported)
                except watchdog.HangOrCrash as abort:
                    item = remaining[0]
                    self._aborts.append((item, finding := _finding(item, abort)))
                    is_over = not has_started or len(self._aborts) == _MAX_ABORTS or len(self._own_aborts(item)) > 2
                    if is_over and finding.signature not in self._reported:
                        yield _noted(
                            Outcome(remaining.pop(0).name, "failed", cases=1, findings=[finding]), self._reported
                        )
        for item in remaining:
            yield Outcome(item.name, "skipped", reason=_NO_MORE)

    def _own_aborts(self, item: Invariant) -> list[Finding]:
        return [finding for owner, finding in self._aborts if owner is item]

    def _work(
        self, invariants: list[Invariant], folder: Path, heartbeat: watchdog.Heartbeat
    ) -> Iterator[Outcome | None]:
        factory = LoaderFactory(self._make, folder, self._fixed, self._options)
        factory.heartbeat = heartbeat.beat
        local = LocalJudge(factory, invariants)
        judge: Judge = ProcessJudge(factory, local) if self._options.processes else local
        ended: set[str] = set()

        def guarded(name: str, case: Case, allow: frozenset[str]) -> Verdict:
            for owner, abort in self._aborts:
                if _is_like(case, abort.case) and (owner.name == name or not owner.stresses_loader):
                    if owner.abort_cause or abort is not self._own_aborts(owner)[0]:
                        ended.add(name)
                    return Verdict([abort], [])
            if name in ended:
                return Verdict([], [], _NO_MORE)
            heartbeat.set_case(case)
            return judge.judge(name, case, allow)

        heartbeat.set_case(factory.adapt(PROBE_CASE))
        judge.probe()
        yield None
        search, reported = Search(factory, self._effort, self._seed, guarded), dict(self._reported)
        for item in invariants:
            yield _noted(search.run(item, reported), reported)


def _is_like(case: Case, aborted: Case) -> bool:
    if aborted.num_workers:
        return case.num_workers >= aborted.num_workers
    return (case.samples, case.world_size) == (aborted.samples, aborted.world_size)


def _noted(outcome: Outcome, reported: dict[tuple[str, str], str]) -> Outcome:
    reported.update({finding.signature: outcome.name for finding in outcome.findings if finding.breakdown})
    return outcome


def _finding(item: Invariant, abort: watchdog.HangOrCrash) -> Finding:
    cause = item.abort_cause or (Cause.HANG if isinstance(abort, watchdog.Hang) else Cause.CRASH)
    return Finding(abort.case or PROBE_CASE, str(abort), cause, cause.kind, breakdown=True)
