import gc
import os
import sys

import pytest

from reader.backends import gpus

SIMULATOR = sys.modules.get("tests.backends.cuda.simulator")


def _simulated(schedule):
    cupy, machine = gpus.load_cupy(), SIMULATOR.machine
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    machine.reset(schedule)
    return machine


@pytest.fixture
def machine():
    """Two simulated GPUs, which put off all work until it is waited for."""
    if not SIMULATOR:
        pytest.skip("it needs simulated GPUs, as `make gpu-sim` has")
    return _simulated("late")


@pytest.fixture
def real_gpu():
    if SIMULATOR or not gpus.has_gpu():
        (pytest.fail if os.environ.get("REQUIRE_GPU") else pytest.skip)("there is no GPU, or no CuPy")


def pytest_generate_tests(metafunc):
    """The slowest tests get only the strictest schedule. Races are found under any."""
    if SIMULATOR and "cupy" in metafunc.fixturenames:
        is_slow = metafunc.function.__name__ in ("test_every_kernel_variant", "test_the_framework_finds_nothing")
        metafunc.parametrize("cupy", ["late"] if is_slow else ["late", "eager", "random"], indirect=True)


@pytest.fixture
def cupy(request):
    """A test that uses this runs on a real GPU, or on simulated ones under each schedule."""
    machine = _simulated(request.param) if SIMULATOR else request.getfixturevalue("real_gpu")
    yield gpus.load_cupy()
    assert machine is None or not machine.races
