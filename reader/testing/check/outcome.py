"""This module holds the result of running one invariant."""

from dataclasses import dataclass, field
from typing import Literal

from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.violations import LoaderFailure, Violation

Status = Literal["passed", "failed", "skipped", "failed as expected"]
_MAX_CALLS = 24


@dataclass(frozen=True)
class Finding:
    """A finding is one kind of failure: a failing case, with what went wrong in it and the likely cause."""

    case: Case
    what: str
    cause: Cause | str
    kind: str
    """This is its name in `expected_failures`, after the invariant's and a colon."""
    where: str = ""
    missing: tuple[int, ...] = ()
    repeated: tuple[int, ...] = ()
    breakdown: bool = False
    """This is true if the loader raised, hung or crashed. Only the first invariant that meets that reports it."""
    calls: tuple[str, ...] = ()
    allow: str = ""
    """This is the design that would explain the failure, if there is one."""
    expected: str = ""
    """This is the reason, if the failure was expected."""
    script: str = ""

    @classmethod
    def of(cls, case: Case, found: Violation, calls: list[str]) -> "Finding":
        calls, half = found.calls or calls, _MAX_CALLS // 2
        if len(calls) > _MAX_CALLS + 1:
            calls = [*calls[:half], f"# ... {len(calls) - _MAX_CALLS} more calls", *calls[-half:]]
        ids, is_breakdown = (tuple(found.missing), tuple(found.repeated)), isinstance(found, LoaderFailure)
        return cls(case, found.what, found.cause, found.kind, found.where, *ids, is_breakdown, tuple(calls))

    @property
    def signature(self) -> tuple[str, str]:
        """Return what two findings share if they are the same failure in different cases."""
        return self.kind, self.where


@dataclass
class Outcome:
    """An outcome is the result of one invariant over all the cases that were tried."""

    name: str
    status: Status
    reason: str = ""
    """This says why the invariant was skipped, or why it was expected to fail."""
    cases: int = 0
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    """These are the distinct kinds of failure, with those that were not expected first."""
    notes: list[str] = field(default_factory=list)

    @property
    def finding(self) -> Finding | None:
        """Return the first of `findings`, if there is any."""
        return self.findings[0] if self.findings else None

    @property
    def script(self) -> str:
        """Return the script that reproduces `finding`."""
        return self.findings[0].script if self.findings else ""

    @property
    def passed_unexpectedly(self) -> bool:
        """Return whether the invariant passed although it is listed in `expected_failures`."""
        return self.status == "passed" and bool(self.reason)
