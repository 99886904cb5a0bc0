"""This module runs invariants under the watchdog, and carries on after a loader hangs or crashes."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from reader.testing.check import watchdog
from reader.testing.check.outcome import Finding, Outcome
from reader.testing.check.search import Effort, Search
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.probe import PROBE_CASE, probe
from reader.testing.harness.violations import LoaderFailure
from reader.testing.invariants.definition import Invariant

_MAX_ABORTS = 3
# Until its first minibatch, a loader may be importing or compiling.
_STARTUP_TIMEOUT_FACTOR = 3


class SupervisedRun:
    """This restarts the work after each hang or crash, and avoids repeating the cases that caused one."""

    def __init__(self, make: Factory, fixed: Mapping[str, object], effort: Effort, seed: int, timeout: float) -> None:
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
                    yield self._aborted_outcome(remaining.pop(0), abort)
        for item in remaining:
            yield Outcome(item.name, "skipped", reason="needs a loader that neither hangs nor dies")

    def _time_limit(self) -> float:
        return self._timeout * (1 if self._probed else _STARTUP_TIMEOUT_FACTOR)

    def _aborted_outcome(self, item: Invariant, abort: watchdog.HangOrCrash) -> Outcome:
        cause = item.abort_cause or (Cause.HANG if isinstance(abort, watchdog.Hang) else Cause.CRASH)
        finding = Finding(abort.case or PROBE_CASE, str(abort), cause, breakdown=True)
        if not item.stresses_loader:
            self._aborts.append(finding)
        return Outcome(item.name, "failed", cases=1, finding=finding)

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
