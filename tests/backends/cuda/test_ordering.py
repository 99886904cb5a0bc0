"""What only the simulator can show: races, waits, and machines in a bad way."""

import itertools
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from reader import ArgumentError, DataReader, DeviceError, Normalize, sources
from reader.backends import cuda
from reader.backends.cuda import kernel
from reader.backends.cuda.lowering import FusedOps
from reader.backends.cuda_streams import using
from reader.order.simple import Shuffle
from reader.sources import Stream
from tests.backends.cuda import on_host
from tests.support import counting

WAITS = [
    (str(file), number)
    for file in sorted(Path(cuda.__file__).parent.glob("*.py"))
    for number, line in enumerate(file.read_text().splitlines(), 1)
    if re.search(r"\.(synchronize|wait_event)\(", line)
]


def train_without_waiting(cupy, mode):
    """Built on one stream, read on another with each minibatch dropped at once, and then dropped itself."""
    options = {"transforms": {"features": Normalize(0, 1)}, "num_workers": 0, "device": "cuda", "gpu_mode": mode}
    copies = []
    with cupy.cuda.Stream(non_blocking=True):
        # The second reader is given the memory of the first.
        for _ in range(2):
            reader = DataReader(counting(8 * 1024), 2, **options)
            with cupy.cuda.Stream(non_blocking=True) as consumer:
                copies += [(consumer, mb.ids, mb["labels"].copy()) for mb in itertools.islice(reader, 15, None, 16)]
            del reader
    return all(labels.get(stream).tolist() == ids.tolist() for stream, ids, labels in copies)


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_there_is_no_race(machine, mode):
    assert train_without_waiting(sys.modules["cupy"], mode)
    assert not machine.races


@pytest.mark.parametrize("wait", WAITS, ids=lambda wait: f"{Path(wait[0]).name}:{wait[1]}")
def test_every_wait_is_needed(machine, wait):
    machine.ignored_wait = wait
    for mode in ("resident", "streamed"):
        train_without_waiting(sys.modules["cupy"], mode)
    assert machine.races


def test_resident_mode_launches_twice_a_block_and_never_waits(machine):
    reader = DataReader(counting(2048), 2, device="cuda")
    waits = machine.host_waits
    assert sum(1 for _ in range(3) for _ in reader) == 3 * 1024
    assert (reader.gpu_mode, machine.calls["launchKernel"], machine.host_waits) == ("resident", 12, waits)


def test_sparse_rows_and_sequences_never_wait(machine):
    source = sources.arrays(words=[[1, 2], [3]] * 20, bags=scipy.sparse.csr_array(np.eye(40)), labels=range(40))
    reader = DataReader(source, 4, count="rows", device="cuda")
    waits = machine.host_waits
    assert (len(list(reader)), machine.host_waits) == (10, waits)


@pytest.mark.parametrize(("workers", "blocks_copied"), [(0, 1), (2, 2)])
def test_streamed_mode_copies_a_block_ahead_if_it_reads_ahead(machine, workers, blocks_copied):
    reader = DataReader(counting(4096), 2, device="cuda", gpu_mode="streamed", num_workers=workers)
    before = machine.calls["memcpyAsync"]
    reader.GetMinibatch()
    assert machine.calls["memcpyAsync"] - before == blocks_copied * len(reader.streams)


def test_blocks_are_sized_by_free_memory(machine):
    def launches():
        before = machine.calls["launchKernel"]
        assert len(list(DataReader(counting(4096, 256), 64, device="cuda", gpu_mode="resident"))) == 64
        return machine.calls["launchKernel"] - before

    roomy, machine.capacity = launches(), 64 << 20
    assert (roomy, launches() > 8) == (2, True)


def test_pytorch_gets_its_own_memory_filled_on_its_own_stream(machine, monkeypatch):
    """The CPU build of PyTorch has no CUDA, so this has just the calls that we make, as in releases before 2.10."""
    cupy = sys.modules["cupy"]
    theirs, allocated = cupy.cuda.Stream(non_blocking=True), []

    class Tensor(cupy.ndarray):
        def data_ptr(self):
            return self.data.ptr

    def empty(shape, dtype, device):
        with using(cupy, theirs):
            allocated.append(device)
            return Tensor(shape, dtype)

    torch = types.SimpleNamespace(empty=empty, Tensor=Tensor, float32="float32", int64="int64")
    torch.cuda = types.SimpleNamespace(is_available=lambda: True)
    torch._C = types.SimpleNamespace(_cuda_getCurrentRawStream=lambda index: theirs.ptr)
    monkeypatch.setitem(sys.modules, "torch", torch)
    copies = []
    for minibatch in DataReader(counting(3000), 2, device="cuda", output="torch", shuffle=False):
        assert cupy.cuda.get_current_stream().ptr == 0
        with theirs:
            copies.append(minibatch["labels"].copy())
    assert [label for copy in copies for label in copy.get(theirs)] == list(range(3000))
    assert (machine.races, set(allocated)) == ([], {"cuda:0"})


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_close_gives_the_memory_back(machine, mode):
    before = machine.device_memory.total(), machine.pinned_memory.total()
    with DataReader(counting(200_000, 16), 4096, device="cuda", gpu_mode=mode) as reader:
        assert sum(minibatch.size for minibatch in reader) == 200_000
        assert machine.device_memory.total() > before[0] + 10e6
    assert machine.device_memory.total() <= before[0]
    # CuPy lets go of the pinned memory of a finished upload only at its next one.
    assert machine.pinned_memory.total() <= before[1] + (2 << 20)


def test_the_mode_follows_free_memory_and_running_out_is_explained(machine):
    machine.capacity = 1 << 20
    assert DataReader(counting(1000), 4, device="cuda").gpu_mode == "resident"
    assert DataReader(counting(100_000), 4, device="cuda").gpu_mode == "streamed"
    assert DataReader(sources.dataset([(1.0, 2)]), 4, device="cuda").gpu_mode == "streamed"
    with pytest.raises(DeviceError, match=r"out of memory.*gpu_mode='streamed'"):
        DataReader(counting(100_000), 4, device="cuda", gpu_mode="resident")
    with pytest.raises(ArgumentError, match="per-sample"):
        DataReader(counting(9), device="cuda", gpu_mode="resident", transforms={"labels": lambda row, _: row})


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_which_gpu(machine, monkeypatch, mode):
    def gpu_of(device):
        reader = DataReader(counting(9), 4, device=device, gpu_mode=mode)
        labels = reader.GetMinibatch()["labels"]
        assert (reader.device, machine.device, len(labels.get())) == (f"cuda:{labels.device.id}", 0, 4)
        return labels.device.id

    assert [gpu_of("cuda"), gpu_of("auto"), gpu_of("cuda:1")] == [0, 0, 1]
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [gpu_of("cuda"), gpu_of("cuda:0")] == [1, 0]
    monkeypatch.setenv("LOCAL_RANK", "0")
    with sys.modules["cupy"].cuda.Device(1):
        assert DataReader(counting(9), 4, device="cuda", gpu_mode=mode).device == "cuda:1"
    with pytest.raises(DeviceError, match="only 2"):
        gpu_of("cuda:2")
    assert not machine.races


@pytest.mark.parametrize(
    ("driver", "status", "message", "auto_falls_back"),
    [(0, 35, "no NVIDIA driver", True), (13000, 100, "sees no GPU", True), (11000, 35, "Update the driver", False)],
)
def test_no_usable_gpu(machine, driver, status, message, auto_falls_back):
    machine.driver, machine.status = driver, status
    for device in ["cuda"] if auto_falls_back else ["cuda", "auto"]:
        with pytest.raises(DeviceError, match=message):
            DataReader(counting(9), device=device)
    assert not auto_falls_back or DataReader(counting(9), device="auto").device == "cpu"


def test_no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"minibatch-reader\[cuda13\]"):
        DataReader(counting(9), device="cuda")
    assert DataReader(counting(9), device="auto").device == "cpu"


def test_reading_on_the_host_imports_no_cupy_ml_dtypes_or_isal():
    code = "import sys, reader; list(reader.DataReader(reader.sources.arrays(x=[1.0]), 1, dtype='float16'))"
    code += "; sys.exit(any(name in sys.modules for name in ('cupy', 'ml_dtypes', 'isal')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(st.integers(1025, 2**62 - 2) | st.integers(1025, 70_000), st.integers(0, 2**64 - 1), st.integers(0, 2**63 - 999))
def test_the_shuffle_is_the_hosts(samples, seed, start):
    on_host.require_compiler()
    stream = Stream("x", (1,), np.dtype(np.uint8))
    run = on_host.compiled(kernel.source_code([FusedOps(stream, stream)]), kernel.SHUFFLE_NAME)
    ids, positions = np.empty((2, 300), np.int64)
    run(1, 64, [ids.ctypes.data, positions.ctypes.data, 0, 300, start, 7, 3, samples, seed])
    assert positions.tolist() == [start + 7 * step + row for step in range(100) for row in range(3)]
    assert np.array_equal(ids, Shuffle(samples, seed).ids(positions))


def test_offsets_past_32_bits():
    on_host.require_compiler()
    width, stream = 1 << 20, Stream("x", (1 << 20,), np.dtype(np.uint8))
    run = on_host.compiled(kernel.source_code([FusedOps(stream, stream)]), kernel.NAME)
    # Untouched pages cost nothing.
    source, ids = np.zeros((4100, width), np.uint8), np.array([4099, 2049, 1])
    source[ids] = np.random.default_rng(0).integers(0, 256, (3, width), np.uint8)
    out = np.zeros((3, width), np.uint8)
    run(3, 256, [ids.ctypes.data, 3, 0, source.ctypes.data, out.ctypes.data, 0])
    assert np.array_equal(out, source[ids])
    # One thread that strides by 2**27 packs of 16 bytes reaches rows 2048 and 4096 of the output.
    ids = np.full(4100, 4099)
    out = np.zeros((4100, width), np.uint8)
    run(2**19, 256, [ids.ctypes.data, 4100, 0, source.ctypes.data, out.ctypes.data, 0], first_only=True)
    assert np.array_equal(out[[0, 2048, 4096], :16], source[[4099] * 3, :16])
