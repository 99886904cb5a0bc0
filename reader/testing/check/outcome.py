"""This module holds the result of running one invariant."""

from dataclasses import dataclass, field
from typing import Literal

from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.violations import LoaderFailure, SecondaryViolation, Violation

Status = Literal["passed", "failed", "skipped", "failed as expected"]


@dataclass(frozen=True)
class Finding:
    """A finding is a failing case, with what went wrong in it and the likely cause."""

    case: Case
    what: str
    cause: Cause | str
    missing: tuple[int, ...] = ()
    repeated: tuple[int, ...] = ()
    breakdown: bool = False
    """This is true if the loader raised, hung or crashed, which fails every invariant that reads the case."""
    lesser: bool = False
    """This is true if the finding is reported only because no case failed in a simpler way."""

    @classmethod
    def of(cls, case: Case, found: Violation) -> "Finding":
        kinds = isinstance(found, LoaderFailure), isinstance(found, SecondaryViolation)
        return cls(case, found.what, found.cause, tuple(found.missing), tuple(found.repeated), *kinds)


@dataclass
class Outcome:
    """An outcome is the result of one invariant over all the cases that were tried."""

    name: str
    status: Status
    reason: str = ""
    """This says why the invariant was skipped, or why it was expected to fail."""
    cases: int = 0
    cut_short: bool = False
    """This is true if the effort's time ran out before every case was tried."""
    seconds: float = 0.0
    finding: Finding | None = None
    script: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def passed_unexpectedly(self) -> bool:
        """Return whether the invariant passed although it is listed in `expected_failures`."""
        return self.status == "passed" and bool(self.reason)
