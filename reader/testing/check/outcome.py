"""What came of one invariant."""

from dataclasses import dataclass, field
from typing import Literal

from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.violations import LoaderFailure, SecondaryViolation, Violation

Status = Literal["passed", "failed", "skipped", "failed as expected"]


@dataclass(frozen=True)
class Finding:
    case: Case
    what: str
    cause: Cause | str
    missing: tuple[int, ...] = ()
    repeated: tuple[int, ...] = ()
    breakdown: bool = False
    """Whether the loader raised, hung or died, and so failed every invariant that read this case."""
    lesser: bool = False

    @classmethod
    def of(cls, case: Case, found: Violation) -> "Finding":
        kinds = isinstance(found, LoaderFailure), isinstance(found, SecondaryViolation)
        return cls(case, found.what, found.cause, tuple(found.missing), tuple(found.repeated), *kinds)


@dataclass
class Outcome:
    name: str
    status: Status
    reason: str = ""
    """Why it was skipped, or was expected to fail."""
    cases: int = 0
    cut_short: bool = False
    """Whether the effort's time ran out before the grid did."""
    seconds: float = 0.0
    finding: Finding | None = None
    script: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def passed_unexpectedly(self) -> bool:
        """Return whether the invariant passed although it is listed in `expected_failures`."""
        return self.status == "passed" and bool(self.reason)
