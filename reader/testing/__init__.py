"""This package tests any data loader as a black box.

`check` runs invariants on a function that builds a loader, `audit` inspects a loader that is already built, and `watch`
observes one while your own loop reads it. None shares any ordering code with `DataReader`, so they can test it too.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    from reader.testing.watch.report import WatchReport
    from reader.testing.watch.runner import watch

__all__ = [
    "INVARIANTS",
    "Audit",
    "CannotTell",
    "Case",
    "Decline",
    "Report",
    "Trial",
    "Violation",
    "WatchReport",
    "audit",
    "check",
    "grid",
    "invariant",
    "invariant_tests",
    "plot",
    "strategies",
    "watch",
]

# Loaded on first use, so that a watched script does not wait for Hypothesis.
_HOMES = {
    "INVARIANTS": "invariants.registry",
    "Audit": "audit.report",
    "CannotTell": "harness.violations",
    "Case": "harness.case",
    "Decline": "harness.violations",
    "Report": "check.report",
    "Trial": "harness.trial",
    "Violation": "harness.violations",
    "WatchReport": "watch.report",
    "audit": "audit.runner",
    "check": "check.runner",
    "grid": "harness.grids",
    "invariant": "invariants.definition",
    "invariant_tests": "check.pytest_support",
    "plot": "plotting",
    "watch": "watch.runner",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "strategies":
            return importlib.import_module(f"{__name__}.strategies")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return vars(self).setdefault(name, getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name))

    def __setattr__(self, name: str, value: object) -> None:
        """`audit`, `check` and `watch` also name subpackages, which Python would bind over the functions."""
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


sys.modules[__name__].__class__ = _Package
