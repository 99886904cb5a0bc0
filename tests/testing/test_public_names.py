"""The public names are what they seem."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from reader import testing

ROOT = Path(__file__).parents[2]
MODULES = [module.name for module in pkgutil.walk_packages(testing.__path__, "reader.testing.")]


@pytest.mark.parametrize(
    "first",
    [
        "import reader.testing.check",
        "import reader.testing.audit.runner",
        "from reader.testing.check.report import Report",
        f"import reader.testing, importlib; list(map(importlib.import_module, {MODULES}))",
    ],
    ids=["subpackage", "module", "name", "everything"],
)
def test_check_audit_and_watch_are_functions_whatever_is_imported_first(first):
    code = (
        f"{first}\n"
        "import inspect, sys\n"
        "from reader.testing import audit, check, watch\n"
        "assert all(map(inspect.isfunction, (audit, check, watch)))\n"
        "assert not {'numba', 'matplotlib', 'pytest', 'torch'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr


def test_watching_loads_nothing_of_check():
    code = "import sys, reader.testing.watch.process; assert 'hypothesis' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr


def test_every_public_name_is_listed_and_loads():
    assert set(testing.__all__) <= set(dir(testing))
    assert all(getattr(testing, name) for name in testing.__all__)
    with pytest.raises(AttributeError, match="no attribute 'wach'"):
        testing.wach  # noqa: B018
