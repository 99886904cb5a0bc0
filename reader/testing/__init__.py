"""This package tests any data loader as a black box.

`check` runs invariants on a function that builds a loader, and `audit` inspects a loader that is already built.
Neither shares any ordering code with `DataReader`, so they can test it too.
"""

from reader.testing import strategies
from reader.testing.audit.report import Audit
from reader.testing.audit.runner import audit
from reader.testing.check.pytest_support import invariant_tests
from reader.testing.check.report import Report
from reader.testing.check.runner import check
from reader.testing.harness.case import Case
from reader.testing.harness.grids import grid
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Decline, Violation
from reader.testing.invariants.definition import invariant
from reader.testing.invariants.registry import INVARIANTS
from reader.testing.plotting import plot

# `check` and `audit` also name subpackages. Python binds a subpackage here only when it first loads it, which the
# imports above do before they bind the functions. So those two imports must never be made lazy.
__all__ = [
    "INVARIANTS",
    "Audit",
    "CannotTell",
    "Case",
    "Decline",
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
