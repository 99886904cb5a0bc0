"""The hand-over to PyTorch and JAX, which only a real GPU can show."""

import collections

import numpy as np
import pytest
import scipy.sparse

from fixtures import sound
from reader import DataError, DataReader, Normalize, sources
from reader.testing import check
from tests.support import counting

MODES = ["resident", "streamed"]
SAFETY = ["values", "ownership", "stream_safety"]
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture
def torch(real_gpu):
    return pytest.importorskip("torch")


@pytest.fixture
def jax(real_gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


def ragged_source():
    words = [list(range(row, row + 1 + row % 5)) for row in range(300)]
    return sources.arrays(words=words, bags=scipy.sparse.csr_array(np.eye(300, dtype=np.float32)), labels=range(300))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("output", ["torch", "jax"])
def test_no_consumer_sees_a_race(request, output, mode):
    request.getfixturevalue(output)

    def make(features, labels, minibatch_size, shuffle, seed):
        options = {"shuffle": shuffle, "seed": seed, "gpu_mode": mode, "output": output}
        return DataReader(sources.arrays(features=features, labels=labels), minibatch_size, device="cuda", **options)

    report = check(make, only=SAFETY, effort="quick", timeout=60)
    assert report.passed == SAFETY, report


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_tensors_have_the_hosts_values(torch, dtype):
    options = {"transforms": {"features": Normalize(3, 7)}, "dtype": dtype, "output": "torch"}
    readers = (DataReader(counting(99, 5), 7, device=device, **options) for device in ("cuda", "cpu"))
    for there, here in zip(*readers, strict=True):
        assert there["features"].is_cuda
        assert torch.equal(there["features"].cpu(), here["features"])


@pytest.mark.parametrize("mode", MODES)
def test_sparse_and_sequence_tensors_come_with_no_synchronisation(torch, mode):
    options = {"count": "rows", "output": "torch"}
    reader = DataReader(ragged_source(), 16, device="cuda", gpu_mode=mode, **options)
    torch.cuda.set_sync_debug_mode("error")
    try:
        served = list(reader)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for there, here in zip(served, DataReader(ragged_source(), 16, **options), strict=True):
        assert all(
            there[name].is_cuda and torch.equal(there[name].to_dense().cpu(), here[name].to_dense()) for name in here
        )


def test_record_stream_keeps_a_minibatch_for_another_stream(torch):
    side, copies = torch.cuda.Stream(), []
    for minibatch in DataReader(counting(4096), 2, device="cuda", output="torch", shuffle=False):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000)
            copies.append(minibatch["labels"].clone())
        minibatch["labels"].record_stream(side)
    side.synchronize()
    assert torch.cat(copies).tolist() == list(range(4096))


def test_stream_safety_catches_a_tensor_that_is_not_waited_for(torch):
    side = torch.cuda.Stream()

    def make(features, labels, batch_size):
        for parts in sound.slices(features, labels, batch_size):
            with torch.cuda.stream(side):
                minibatch = tuple(torch.tensor(part).cuda() for part in parts)
            yield minibatch

    report = check(make, only=["values", "stream_safety"], effort="quick", timeout=60)
    assert (report.passed, report.failed) == (["values"], ["stream_safety"]), report


def test_stream_safety_catches_memory_that_jax_does_not_own(jax):
    import cupy

    def make(features, labels, batch_size):
        for rows, ids in sound.slices(features, labels, batch_size):
            yield (
                jax.dlpack.from_dlpack(cupy.asarray(rows, "float32")),
                jax.dlpack.from_dlpack(cupy.asarray(ids, "int32")),
            )

    report = check(make, only=["stream_safety"], effort="quick", timeout=60)
    assert report.failed == ["stream_safety"], report


@pytest.mark.parametrize("mode", MODES)
def test_jax_on_a_gpu(jax, mode):
    reader = DataReader(counting(5000, 3), 7, device="cuda", gpu_mode=mode, output="jax")
    sums = [(minibatch.ids, minibatch["features"][:, 0] + minibatch["labels"]) for minibatch in reader]
    assert all(found.tolist() == (2 * ids).tolist() for ids, found in sums)


def test_jax_refuses_an_integer_that_would_wrap(jax):
    source = sources.arrays(features=np.zeros((2, 3), np.float32), labels=np.array([1, 2**40]))
    with pytest.raises(DataError, match=f"cannot hold {2**40}"):
        list(DataReader(source, 2, device="cuda", output="jax"))


class Nested:
    def __len__(self):
        return 60

    def __getitem__(self, index):
        return {"image": np.full((3, 160, 160), index, np.float32), "pair": Pair(index, 0.5), "name": str(index)}


@pytest.mark.parametrize("workers", [0, 2])
def test_the_data_loader_delivers_nested_batches_to_a_slow_consumer(torch, workers):
    from reader.torch import DataLoader

    seen = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in DataLoader(Nested(), 2, num_workers=workers, device="cuda"):
            torch.cuda._sleep(20_000_000)
            seen.append((batch["image"].mean((1, 2, 3)).round(), batch["pair"].left.clone(), batch["name"]))
        for means, ids, names in seen:
            assert ids.is_cuda
            assert means.tolist() == ids.tolist() == list(map(int, names))
    assert len(seen) == 30


@pytest.mark.parametrize("options", [{}, {"sampler": range(50)}], ids=["in our order", "by a sampler"])
def test_the_data_loader_delivers_a_source(torch, options):
    from reader.torch import DataLoader

    batches = list(DataLoader(counting(50), 8, device="cuda", **options))
    assert all(batch["features"].is_cuda for batch in batches)
    assert torch.cat([batch["labels"] for batch in batches]).tolist() == list(range(50))
