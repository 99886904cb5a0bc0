"""The GPU against the host, bit for bit: on simulated GPUs, and on a real one where there is one."""

import contextlib
import itertools
import json
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
from typer.testing import CliRunner

from fixtures import sound
from reader import (
    ArgumentError,
    DataError,
    DataReader,
    Flip,
    Matrix,
    Normalize,
    OneHot,
    PaddedCrop,
    RandomCrop,
    Reshape,
    Resize,
    Standardize,
    sources,
)
from reader.cli import app
from reader.testing import check
from tests.backends.cuda import variants
from tests.support import counting

MODES = ["resident", "streamed"]


def assert_same(on_gpu, on_host):
    assert list(on_gpu) == list(on_host)
    assert on_gpu.ids.tolist() == on_host.ids.tolist()
    for name, wanted in on_host.items():
        found = on_gpu[name].get()
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
        # A GPU's arithmetic gives its own NaN.
        with np.errstate(invalid="ignore"):
            nan = wanted != wanted
            assert np.array_equal(found != found, nan), name
        assert found[~nan].tobytes() == wanted[~nan].tobytes(), name


def compare(mode, **options):
    on_gpu, on_host = DataReader(device="cuda", gpu_mode=mode, **options), DataReader(**options)
    assert (on_gpu.gpu_mode, on_gpu.streams) == (mode, on_host.streams)
    for _ in range(2):
        # Held to the end, so that later blocks have every chance to spoil earlier ones.
        for pair in list(zip(on_gpu, on_host, strict=True)):
            assert_same(*pair)


@pytest.mark.parametrize("stored", variants.STORED)
def test_every_kernel_variant(cupy, stored):
    for mode in MODES:
        compare(mode, minibatch_size=16, **variants.options_for(stored))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "options",
    [
        {"minibatch_size": 2, "shard": (0, 3)},
        {"minibatch_size": 3, "epoch_size": 7001, "window": 100, "minibatch_mode": "full", "num_workers": 3},
        {"minibatch_size": 301, "epoch_size": 9001, "shard": (2, 3), "seed": 2**64 - 1},
        {"minibatch_size": 500, "epoch_size": 9001, "minibatch_mode": "full"},
        {"minibatch_size": 500, "epoch_size": 40_001, "minibatch_mode": "drop"},
        {"minibatch_size": 5, "replacement": True, "num_workers": 0},
    ],
    ids=str,
)
def test_orders_and_views(cupy, mode, options):
    compare(mode, source=sources.split(sources.concat(counting(4000), counting(3)), [0.9, 0.1])[0], **options)


def test_a_pickled_minibatch_keeps_its_ids(cupy):
    minibatch = DataReader(counting(2000), 8, device="cuda").GetMinibatch()
    assert pickle.loads(pickle.dumps(minibatch.holding({}))).ids.tolist() == minibatch["labels"].tolist()


def test_a_per_sample_function_runs_on_the_host_first(cupy):
    chain = [lambda row, generator: row + generator.random(), Normalize(1, 3)]
    options = {"source": counting(50), "minibatch_size": 8, "transforms": {"features": chain, "labels": chain[:1]}}
    assert DataReader(device="cuda", **options).gpu_mode == "streamed"
    compare("streamed", **options)


@pytest.mark.parametrize("mode", MODES)
def test_host_streams_matrices_and_state(cupy, mode):
    rows = np.arange(40, dtype=np.float32).reshape(10, 2, 2)
    source = sources.arrays(features=rows, labels=np.arange(10), names=np.array(list("abcdefghij")))
    on_host = DataReader(source, 4, shuffle=False)
    on_host.GetMinibatch()
    reader = DataReader(source, 4, shuffle=False, device="cuda", gpu_mode=mode, host_streams=["labels"])
    reader.load_state_dict(on_host.state_dict())
    features = Matrix()
    minibatch = reader.GetMinibatch(features)
    assert (minibatch["labels"].tolist(), minibatch["names"].tolist()) == ([4, 5, 6, 7], list("efgh"))
    assert (features.shape, features.array.data.ptr) == ((4, 4), minibatch["features"].data.ptr)
    assert np.asarray(features)[:, 0].tolist() == rows[4].ravel().tolist()
    reader.close()
    assert reader.GetMinibatch()["features"].get().tolist() == rows[8:].tolist()


@pytest.mark.parametrize("mode", MODES)
def test_a_bad_label_comes_at_its_minibatch(cupy, mode):
    source, seen = sources.arrays(labels=np.array([0, 1, 2, 0, 1, 3, 0])), []
    reader = DataReader(source, 2, shuffle=False, transforms={"labels": OneHot(3)}, device="cuda", gpu_mode=mode)
    with pytest.raises(DataError, match="Sample 5 has 'labels' = 3"):
        seen.extend(reader)
    assert len(seen) == 2


@pytest.mark.parametrize("mode", MODES)
def test_the_consumer_may_change_streams_at_any_step(cupy, mode):
    reader = DataReader(counting(60), 4, device="cuda", gpu_mode=mode)
    streams = [contextlib.nullcontext(), cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)]
    for wanted, stream in zip(DataReader(counting(60), 4), itertools.cycle([*streams, streams[-1]])):
        with stream:
            assert_same(reader.GetMinibatch(), wanted)


@pytest.mark.parametrize("mode", MODES)
def test_a_stream_that_was_chosen_with_use_stays_current(cupy, mode):
    before, chosen = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    chosen.use()
    try:
        for pair in zip(DataReader(counting(60), 4, device="cuda", gpu_mode=mode), DataReader(counting(60), 4)):
            assert cupy.cuda.get_current_stream().ptr == chosen.ptr
            assert_same(*pair)
    finally:
        before.use()


@pytest.mark.parametrize("mode", MODES)
def test_the_framework_finds_nothing(cupy, mode):
    def make(features, labels, minibatch_size, shuffle, seed, device):
        source = sources.arrays(features=features, labels=labels)
        return DataReader(source, minibatch_size, shuffle=shuffle, seed=seed, device=device, gpu_mode=mode)

    only = ["coverage", "values", "ownership", "stream_safety"]
    report = check(make, fixed={"device": "cuda"}, only=only, effort="quick", timeout=60)
    assert report.passed == only, report


def test_stream_safety_catches_a_copy_that_is_not_waited_for(machine):
    cupy = sys.modules["cupy"]
    side = cupy.cuda.Stream(non_blocking=True)

    def make(features, labels, batch_size):
        for rows, ids in sound.slices(features, labels, batch_size):
            with side:
                minibatch = cupy.asarray(rows), cupy.asarray(ids)
            # As on a real GPU, the copy lands in time for a host that reads back, but not for a kernel.
            if not machine.calls["launchKernel"]:
                side.synchronize()
            yield minibatch

    report = check(make, only=["values", "stream_safety"], effort="quick", timeout=60)
    assert (report.passed, report.failed) == (["values"], ["stream_safety"])
    assert not report["stream_safety"].finding.breakdown


def test_the_sweep(cupy, fixtures):
    axes = ["--epoch-size", "7,all", "--minibatch-size", "4", "--randomize", "auto", "--start-epoch", "1"]
    options = ["--device", "cpu,cuda", "--dtype", "bfloat16,float64", "--json"]
    report = json.loads(
        CliRunner()
        .invoke(app, ["sweep", str(fixtures / "tables/digits.txt"), "--label", "first", *axes, *options])
        .stdout
    )
    assert (report["passed"], report["results"][-1]["device"], report["results"][-1]["dtype"]) == (
        8,
        "cuda:0",
        "float64",
    )


@pytest.mark.parametrize("mode", MODES)
def test_standardize_and_reshape(cupy, mode):
    compare(mode, source=counting(9, 6), minibatch_size=4, transforms={"features": [Standardize(), Reshape(2, 3)]})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", [None, "NHWC"])
def test_padded_crop_and_flip(cupy, mode, layout):
    images = np.random.default_rng(0).integers(1, 256, (40, 3, 6, 8), np.uint8)
    source = sources.arrays(features=images, depth=images[:, 0].astype(np.float32), labels=np.arange(40))
    chains = {"features": [PaddedCrop(2), Flip(), Normalize([1, 2, 3], 7)], "depth": [Flip(), PaddedCrop(9)]}
    compare(mode, source=source, minibatch_size=16, transforms=chains, layout=layout)


@pytest.mark.parametrize(
    "chain",
    [
        [PaddedCrop(3), Flip(0.3), Flip(1)],
        [Flip(0), Flip(0.9), PaddedCrop(40)],
        [RandomCrop((5, 7)), Flip()],
        [Flip(), PaddedCrop(1, (5, 7))],
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [300, 1300], ids=["shuffled on the host", "shuffled on the GPU"])
def test_shifts_are_drawn_as_on_the_host(cupy, chain, rows):
    source = sources.arrays(features=np.random.default_rng(0).integers(1, 256, (rows, 2, 5, 7), np.uint8))
    options = {"transforms": {"features": chain}, "seed": 2**64 - 3, "shard": (1, 2), "epoch_size": 2**50}
    readers = DataReader(source, 256, device="cuda", **options), DataReader(source, 256, **options)
    assert readers[0].gpu_mode == "resident"
    for reader in readers:
        reader.set_epoch(4001)
    for pair in itertools.islice(zip(*readers), 4):
        assert_same(*pair)


def test_a_subclass_that_moves_otherwise_is_not_drawn_as_its_parent(cupy):
    class Always(Flip):
        def move(self, frames, draws):
            super().move(frames, draws * 0)

    source = sources.arrays(features=np.arange(960, dtype=np.uint8).reshape(20, 6, 8))
    compare("streamed", source=source, minibatch_size=8, transforms={"features": Always()})


def test_other_image_transforms_are_streamed(cupy):
    options = {"source": sources.arrays(features=np.arange(240, dtype=np.uint8).reshape(5, 6, 8)), "minibatch_size": 2}
    assert DataReader(device="cuda", transforms={"features": Flip()}, **options).gpu_mode == "resident"
    assert DataReader(device="cuda", transforms={"features": Resize(3)}, **options).gpu_mode == "streamed"
    compare("streamed", transforms={"features": Resize(3)}, **options)


@pytest.mark.parametrize("beside", [{}, {"labels": range(3)}], ids=["alone", "beside dense rows"])
def test_sparse_rows_and_sequences_are_moved(cupy, beside):
    source = sources.arrays(words=[[1, 2], [3], [4, 5, 6]], bags=scipy.sparse.csr_array(np.eye(3)), **beside)
    reader = DataReader(source, 3, device="cuda")
    assert reader.device == "cuda:0"
    for on_gpu, on_host in list(zip(reader, DataReader(source, 3), strict=True)):
        assert type(on_gpu["bags"]) is sys.modules["cupyx.scipy.sparse"].csr_matrix
        assert np.array_equal(on_gpu.pop("bags").get().toarray(), on_host.pop("bags").toarray())
        assert_same(on_gpu, on_host)
    kept = DataReader(source, 3, device="cuda", host_streams=["words"]).GetMinibatch()
    assert type(kept["words"]) is type(kept["words_offsets"]) is np.ndarray
    counts = sources.arrays(bags=scipy.sparse.csr_array(np.eye(3, dtype=int)))
    with pytest.raises(ArgumentError, match="CuPy has no sparse int64"):
        DataReader(counts, 3, device="cuda")
