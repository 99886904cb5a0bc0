"""What real CuPy, NVRTC, PyTorch and JAX can confirm with no GPU, and the hand-over where there is one."""

import inspect
import re
from operator import attrgetter

import numpy as np
import pytest

from reader import DataReader, DeviceError, sources
from reader.backends import gpus
from reader.backends.cuda import kernel
from reader.backends.cuda.lowering import split
from reader.testing import check
from reader.testing.invariants import stream_safety
from reader.transforms.image.ops import Geometry, Shift
from reader.transforms.plan import plan_streams
from tests.backends.cuda import double as stand_in
from tests.backends.cuda import variants
from tests.support import counting


def compile_with_nvrtc(code, options, architecture):
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        # CuPy adds the second of these to every kernel.
        nvrtc.compileProgram(program, [*options, f"-arch={architecture}", "-ftz=true"])
        assert nvrtc.getCUBIN(program)
        return nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.peers
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("stored", variants.STORED)
def test_nvrtc_compiles_every_variant(stored, architecture):
    options = variants.options_for(stored)
    plans = plan_streams(options["source"].schema, options["transforms"], options["dtype"], options["layout"], 0, None)
    conversions = [split(plan.ops)[1] for plan in plans.values()]
    moved = [fused for fused in conversions if fused.input.name.startswith("moved")]
    conversions += [fused._replace(shift=Shift(fused.input, fused.input, Geometry())) for fused in moved]
    ptx = compile_with_nvrtc(kernel.source_code(conversions), kernel.OPTIONS, architecture)
    assert "div.rn.f" in ptx
    assert not re.findall(r"\S*\.ftz\S*|fma\.\S*", ptx)


@pytest.mark.peers
def test_nvrtc_compiles_the_slow_consumer():
    assert "clock64" in compile_with_nvrtc(stream_safety._DELAY % 1000, (), "sm_80")


def parameters(function):
    """Compiled functions state theirs in the first line of their documentation."""
    try:
        return [name for name in inspect.signature(function).parameters if name != "self"]
    except ValueError:
        listed = re.match(r"\s*[\w.]+\((.*)\)", function.__doc__)[1].split(",")
        return [name for item in listed if item.strip() and (name := item.split("=")[0].split()[-1]) != "self"]


@pytest.mark.peers
def test_the_double_has_cupys_signatures():
    import cupy
    import cupyx.scipy.sparse

    fake, fakex, sparse = stand_in.Gpu().modules()
    names = ["empty", "asarray", "RawKernel", "get_default_memory_pool"]
    names += [f"cuda.{name}" for name in ("Device", "Stream", "Stream.from_external", "Event", "get_current_stream")]
    names += [f"cuda.runtime.{name}" for name, value in vars(fake.cuda.runtime).items() if inspect.isfunction(value)]
    pairs = [(attrgetter(name)(fake), attrgetter(name)(cupy)) for name in names]
    pairs += [(fakex.empty_pinned, cupyx.empty_pinned), (fake.RawKernel("", "delay"), cupy.RawKernel.__call__)]
    # The class itself hands all its arguments on to this base.
    compressed = next(base for base in cupyx.scipy.sparse.csr_matrix.__mro__ if "compressed" in base.__name__)
    pairs.append((sparse.csr_matrix, compressed.__init__))
    methods = {
        "cuda.Stream": "wait_event synchronize",
        "cuda.Event": "record synchronize",
        "cuda.Device": "synchronize use",
    }
    for owner, listed in {**methods, "ndarray": "set get copy"}.items():
        ours, theirs = getattr(stand_in, owner.split(".")[-1]), attrgetter(owner)(cupy)
        pairs += [(getattr(ours, method), getattr(theirs, method)) for method in listed.split()]
    for ours, theirs in pairs:
        # These two are only ever given keywords.
        by_keyword = theirs in (cupy.cuda.Stream, cupy.cuda.Event)
        wanted, found = parameters(ours), parameters(theirs)
        assert set(wanted) <= set(found) if by_keyword else wanted == found[: len(wanted)], theirs
    assert fake.cuda.runtime.memcpyHostToDevice == cupy.cuda.runtime.memcpyHostToDevice
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert cupy.cuda.runtime.CUDARuntimeError(100).args[0].startswith("cudaErrorNoDevice")


@pytest.mark.peers
def test_real_cupy_with_no_driver():
    if gpus.load_cupy().cuda.runtime.driverGetVersion():
        pytest.skip("there is a driver")
    with pytest.raises(DeviceError, match="no NVIDIA driver"):
        DataReader(counting(9), device="cuda")


@pytest.mark.peers
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("output", ["torch", "jax"])
def test_hand_over_on_the_host(output, dtype):
    source = sources.arrays(features=np.arange(12).reshape(6, 2), labels=np.arange(6), names=np.array(list("abcdef")))
    minibatch = list(DataReader(source, 4, shuffle=False, dtype=dtype, output=output))[1]
    features = minibatch["features"]
    assert (type(features).__module__.startswith(output), str(features.dtype).removeprefix("torch.")) == (True, dtype)
    assert (features.tolist(), minibatch["labels"].tolist()) == ([[8, 9], [10, 11]], [4, 5])
    assert minibatch["names"].tolist() == ["e", "f"]


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_pytorch_on_a_side_stream(real_gpu, mode):
    pytest.importorskip("torch")

    def make(features, labels, minibatch_size, shuffle, seed, dtype):
        options = {"shuffle": shuffle, "seed": seed, "dtype": dtype, "gpu_mode": mode, "output": "torch"}
        return DataReader(sources.arrays(features=features, labels=labels), minibatch_size, device="cuda", **options)

    report = check(make, only=["values", "ownership", "stream_safety"], effort="quick", timeout=60)
    assert len(report.passed) == 3, report


@pytest.mark.parametrize("mode", ["resident", "streamed"])
def test_jax_on_a_gpu(real_gpu, mode):
    pytest.importorskip("jax")
    reader = DataReader(counting(5000, 3), 7, device="cuda", gpu_mode=mode, output="jax")
    sums = [(minibatch.ids, minibatch["features"][:, 0] + minibatch["labels"]) for minibatch in reader]
    assert all(found.tolist() == (2 * ids).tolist() for ids, found in sums)
