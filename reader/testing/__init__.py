"""Checks for any minibatch reader, as a black box. They share no order or schedule code with ours."""

from reader.testing import strategies
from reader.testing.auditing import Audit, audit
from reader.testing.cases import Case
from reader.testing.catalogue import INVARIANTS
from reader.testing.checking import check
from reader.testing.grids import grid
from reader.testing.invariant import invariant
from reader.testing.pictures import plot
from reader.testing.pytest_support import invariant_tests
from reader.testing.report import Report
from reader.testing.trial import Trial
from reader.testing.verdicts import CannotTell, Violation

__all__ = [
    "INVARIANTS",
    "Audit",
    "CannotTell",
    "Case",
    "Report",
    "Trial",
    "Violation",
    "audit",
    "check",
    "grid",
    "invariant",
    "invariant_tests",
    "plot",
    "strategies",
]
