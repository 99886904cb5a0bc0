"""What a fresh process loads and compiles."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EPOCH = """
import numpy as np, reader
halves = np.array([[0.1, 65520, -np.nan]], np.float32)
(minibatch,) = reader.DataReader(reader.sources.arrays(features=halves), 1, dtype="float16")
assert minibatch["features"].view(np.uint16).tolist() == [[0x2E66, 0x7C00, 0xFE00]]
print(reader.__file__)
"""


def python(*arguments, cwd=ROOT, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = {**inherited, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "arguments", [("-m", "reader", "--help"), ("-m", "reader", "sweep", "--help"), ("-c", "import reader.testing")]
)
def test_numba_is_not_loaded(arguments):
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", python("-X", "importtime", *arguments), re.MULTILINE))
    assert "reader" in loaded
    assert not loaded & {"numba", "llvmlite", "scipy"}


@pytest.mark.slow
def test_only_the_kernels_in_use_are_compiled_and_only_once(tmp_path):
    def kernels(verb):
        log = python("-c", EPOCH, NUMBA_CACHE_DIR=tmp_path, NUMBA_DEBUG_CACHE=1)
        return sorted(set(re.findall(rf"data {verb} .*\.(\w+)_[0-9a-f]{{8}}-", log)))

    compiled = kernels("saved to")
    assert compiled == ["address_of", "convert_rows", "permute", "run"]
    assert kernels("saved to") == []
    assert kernels("loaded from") == compiled


@pytest.mark.slow
def test_a_read_only_install_with_no_home(tmp_path):
    shutil.copytree(ROOT / "reader", tmp_path / "reader", ignore=shutil.ignore_patterns("__pycache__"))
    # Files in the folders' places stop the root user too, which permissions do not.
    for blocked in [tmp_path / "home", *(module.with_name("__pycache__") for module in tmp_path.rglob("__init__.py"))]:
        blocked.touch()
    before = set(tmp_path.rglob("*"))
    assert str(tmp_path) in python("-c", EPOCH, cwd=tmp_path, HOME=tmp_path / "home", XDG_CACHE_HOME=tmp_path / "home")
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_processor_with_no_float16_instructions(tmp_path):
    tests = "property_tests/test_conversions.py", "-k", "16_bit"
    assert "3 passed" in python("-m", "pytest", *tests, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=tmp_path)
