"""Tensors whose memory moves, and data frames and lists of mixed types."""

import gc
import pickle
import threading

import numpy as np
import pytest

from reader import ArgumentError, DataReader, sources
from tests.support import everything

ROWS = 20_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tensor(torch):
    """Large enough to be unmapped when it is freed. It starts a row into its storage."""
    return torch.arange(-1, ROWS).float()[:, None].repeat(1, 500)[1:]


def check_epoch(minibatches, added=0):
    for minibatch in minibatches:
        rows = getattr(minibatch["features"], "samples", minibatch["features"])
        assert np.array_equal(rows.reshape(len(rows), -1)[:, -1], minibatch.ids + added)


OPENERS = {
    "tensor": lambda torch, x: sources.arrays(features=x),
    "numpy": lambda torch, x: sources.arrays(features=x.numpy()[:, ::-2]),
    "windows": lambda torch, x: sources.arrays(features=np.lib.stride_tricks.sliding_window_view(x.numpy(), 499, 1)),
    "dataset": lambda torch, x: sources.dataset(torch.utils.data.TensorDataset(x)),
    "sequences": lambda torch, x: sources.arrays(features=sources.sequences(x, offsets=torch.arange(ROWS + 1))),
    "view": lambda torch, x: sources.fold(sources.arrays(features=x), 1, 2)[0],
}


@pytest.mark.peers
@pytest.mark.parametrize("opener", OPENERS)
def test_a_tensor_that_moves_in_mid_epoch(torch, tensor, opener):
    reader = DataReader(source := OPENERS[opener](torch, tensor), 100, num_workers=2)
    minibatches = iter(reader)
    check_epoch([next(minibatches)])
    mover = threading.Thread(target=tensor[5:].share_memory_)
    mover.start()
    check_epoch(minibatches)
    mover.join()
    tensor += 1
    check_epoch(DataReader(pickle.loads(pickle.dumps(source)), 100), 1)
    check_epoch(reader, 1)


@pytest.mark.peers
def test_a_tensor_is_not_copied_and_outlives_its_source(tensor):
    address = tensor.data_ptr()
    for _ in range(3):
        assert sources.arrays(features=tensor).access.columns[0]["features"].ctypes.data == address
    gc.collect()
    assert (tensor.data_ptr(), tensor[-1, -1], tensor.is_shared()) == (address, ROWS - 1, False)


@pytest.mark.peers
def test_an_array_whose_tensor_has_already_moved(tensor):
    array = tensor.numpy()[:, 3:]
    tensor.share_memory_()
    check_epoch(DataReader(sources.arrays(features=array), 100))
    assert tensor.is_shared()


@pytest.mark.peers
def test_a_change_of_sharing_strategy(torch, tensor):
    reader = DataReader(source := sources.arrays(features=tensor.share_memory_()), 100)
    try:
        for added, strategy in enumerate(["file_system", "file_descriptor"], 1):
            before = source.access.columns[0]["features"]
            torch.multiprocessing.set_sharing_strategy(strategy)
            tensor.share_memory_().add_(1)
            assert before[-1, -1] == ROWS - 2 + added
            check_epoch(reader, added)
    finally:
        torch.multiprocessing.set_sharing_strategy("file_descriptor")


@pytest.mark.peers
def test_a_copy_follows_the_tensor_where_pytorch_cannot_swap(tensor, monkeypatch):
    monkeypatch.setattr("reader.sources.tensors._can_swap", lambda _: False)
    reader = DataReader(sources.arrays(features=tensor), 100)
    tensor += 1
    check_epoch(reader, 1)
    tensor.numpy()[:] += 1
    check_epoch(reader, 2)
    tensor.share_memory_().add_(1)
    check_epoch(reader, 3)


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([[0.5, 2**53 + 1]], "column 1"),
        ([2**63 + 1, -1], "features"),
        ([np.array([0.5]), np.array([-(2**60) - 1])], "column 0"),
        ([[0.5], [1, 2**53 + 1]], "sequence 1"),
    ],
)
def test_a_list_whose_integers_would_be_rounded(rows, place):
    with pytest.raises(ArgumentError, match=f"{place}: .*rounded"):
        sources.arrays(features=rows)


def test_large_numbers_that_are_kept():
    rows = [[6e24, 2**60], [np.inf, 3]]
    assert everything(sources.arrays(features=rows))["features"].tolist() == rows


@pytest.mark.peers
def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"age": [0.5, 6e24], "user": [1, 2**53 + 1]})
    for table in (frame, frame.astype({"user": "uint64"}), pytest.importorskip("pyarrow").table(frame)):
        with pytest.raises(ArgumentError, match="column 'user'"):
            sources.arrays(features=table)
    with pytest.raises(ArgumentError, match="rounded"):
        sources.arrays(features=pandas.Series([2**53 + 1, None], dtype="Int64"))
    assert sources.arrays(features=frame[:1]).feature_names == ["age", "user"]
    assert not sources.arrays(features=pandas.DataFrame([[1, 2]]), other=frame[:1]).feature_names
