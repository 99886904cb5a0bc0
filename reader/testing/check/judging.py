"""This module runs one invariant on one case."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from reader.testing.check.outcome import Finding
from reader.testing.harness.case import Case
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.probe import probe
from reader.testing.harness.trial import Trial, describe_error, place_of
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.invariants.definition import Invariant, invariant

READING = "only reading"
"""This names a check of nothing but that the loader runs."""


class Verdict(NamedTuple):
    findings: list[Finding]
    notes: list[str]
    undecided: str | None = None
    """This says what the invariant would need, if it could not judge the case."""


class Judge(Protocol):
    """A judge runs the loader, here or in other processes."""

    def probe(self) -> None:
        """Find the capabilities that the factory's signature does not show."""

    def judge(self, name: str, case: Case, allow: frozenset[str]) -> Verdict:
        """Run the invariant of this name."""


class LocalJudge:
    """This runs the loader in this process, and shares each case's epochs among the invariants."""

    def __init__(self, factory: LoaderFactory, invariants: Iterable[Invariant]) -> None:
        self._factory, self._invariants = factory, {item.name: item for item in invariants}
        self._invariants[READING] = invariant(_read)
        self._trials: dict[Case, Trial] = {}

    def probe(self) -> None:
        probe(self._factory)

    def judge(self, name: str, case: Case, allow: frozenset[str]) -> Verdict:
        trial = self._trials.get(case) or self._trials.setdefault(case, Trial(self._factory, case))
        trial.notes, trial.violations, trial.allow, self._factory.calls, undecided = [], [], allow, [], None
        try:
            self._invariants[name](trial)
        except CannotTell as reason:
            undecided = str(reason)
        except Violation as violation:
            trial.violations.append(violation)
        except AssertionError as error:
            trial.violations.append(Violation(describe_error(error)))
            trial.violations[-1].where = place_of(error)
        findings = [Finding.of(case, violation, self._factory.calls) for violation in trial.violations]
        return Verdict(findings, trial.notes, None if findings else undecided)


def _read(trial: Trial) -> None:
    trial.read(1)
