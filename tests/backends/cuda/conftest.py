import os
import sys

import pytest

from reader.backends import gpus
from tests.backends.cuda import on_host
from tests.backends.cuda.double import Gpu


@pytest.fixture
def double(monkeypatch):
    """Two pretend GPUs in place of CuPy's."""
    on_host.require_compiler()
    gpu = Gpu()
    for module in gpu.modules():
        monkeypatch.setitem(sys.modules, module.__name__, module)
    return gpu


@pytest.fixture
def real_gpu():
    if not gpus.has_gpu():
        (pytest.fail if os.environ.get("REQUIRE_GPU") else pytest.skip)("there is no GPU, or no CuPy")


@pytest.fixture(params=["double", "real_gpu"])
def cupy(request):
    """Each test that uses this runs on the double, and on a real GPU if there is one."""
    gpu = request.getfixturevalue(request.param)
    yield sys.modules["cupy"]
    assert gpu is None or not gpu.races
