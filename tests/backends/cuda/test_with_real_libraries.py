"""What real CuPy, NVRTC, PyTorch and JAX can confirm with no GPU."""

import collections
import re
import types
import weakref

import numpy as np
import pytest

from reader import DataReader, DeviceError, Flip, PaddedCrop, sources
from reader.backends import gpus
from reader.backends.cuda import kernel
from reader.backends.cuda.lowering import split
from reader.testing.invariants import stream_safety
from reader.transforms.image.ops import Geometry, Shift
from reader.transforms.plan import plan_streams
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
@pytest.mark.parametrize("stored", variants.STORED)
@pytest.mark.long
def test_nvrtc_compiles_every_variant(stored):
    """For sm_80. `make gpu-sim` compiles them for sm_90."""
    options = variants.options_for(stored)
    plans = plan_streams(options["source"].schema, options["transforms"], options["dtype"], options["layout"], 0, None)
    conversions = [split(plan.ops)[1] for plan in plans.values()]
    moved = [fused for fused in conversions if fused.input.name.startswith("moved")]
    geometry = Geometry(((0, PaddedCrop(2)), (1, Flip())))
    conversions += [fused._replace(shift=Shift(fused.input, fused.input, geometry)) for fused in moved]
    ptx = compile_with_nvrtc(kernel.source_code(conversions), kernel.OPTIONS, "sm_80")
    assert "div.rn.f" in ptx
    assert not re.findall(r"\S*\.ftz\S*|fma\.\S*", ptx)


@pytest.mark.peers
def test_nvrtc_compiles_the_slow_consumer():
    assert "clock64" in compile_with_nvrtc(stream_safety._DELAY % 1000, (), "sm_80")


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


@pytest.mark.peers
def test_a_pytorch_with_no_gpu_is_named(monkeypatch):
    import torch

    from reader.backends.export import TorchExport
    from reader.torch import DataLoader

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for build in (lambda: TorchExport(0), lambda: DataLoader(range(4), device="cuda")):
        with pytest.raises(DeviceError, match="sees no GPU"):
            build()


@pytest.mark.peers
def test_the_data_loader_moves_each_part_of_a_batch_its_own_way(monkeypatch):
    """PyTorch's `meta` device stands in for a GPU."""
    import torch

    from reader.torch import DataLoader, delivery

    class Packed(collections.namedtuple("Packed", "data")):
        def to(self, device):
            return str(device)

    monkeypatch.setattr(delivery, "gpu_of", lambda loader: 1)
    monkeypatch.setattr(delivery, "_upload", lambda gpu: lambda tensor: tensor.to("meta"))
    (batch,) = DataLoader([0], collate_fn=lambda _: {"a": [torch.ones(2), "text"], "b": Packed(torch.ones(1))})
    assert (batch["a"][0].is_meta, batch["a"][1], batch["b"]) == (True, "text", "cuda:1")


@pytest.mark.peers
def test_jax_gets_a_copy_and_the_original_is_held_until_that_is_made():
    import jax

    from reader.backends.jax_hand_over import JaxHandOver

    original = jax.numpy.arange(1000.0)
    hand_over, address, alive = JaxHandOver(jax), original.unsafe_buffer_pointer(), weakref.ref(original)
    own = hand_over(original)
    del original
    assert (own.unsafe_buffer_pointer() != address, own[999], alive() is not None) == (True, 999, True)
    own.delete()
    hand_over(jax.numpy.zeros(3))
    hand_over.wait()
    assert alive() is None


@pytest.mark.peers
def test_jax_finds_its_one_gpu_by_its_hardware_number(monkeypatch):
    import jax

    from reader.backends.export import JaxExport

    own = types.SimpleNamespace(local_hardware_id=3)
    monkeypatch.setattr(jax, "local_devices", lambda backend: [own])
    monkeypatch.setattr(jax, "device_put", lambda rows, device: device)
    assert JaxExport(3).convert(np.zeros(2, np.float32)) is own
    with pytest.raises(DeviceError, match="cuda:3"):
        JaxExport(0)
