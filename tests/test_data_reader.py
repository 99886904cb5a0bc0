"""The two styles, and what a minibatch promises."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from reader import REQUEST_DATA_SIZE, ArgumentError, DataReader, LoopError, Matrix, ReaderError, sources
from tests.support import counting, drain, ids_of


def in_order(samples=10, size=4, **options):
    return DataReader(counting(samples), size, shuffle=False, **options)


def test_matrices_are_column_major_views():
    images = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
    reader = DataReader(sources.arrays(features=images, labels=np.arange(5)), shuffle=False)
    features, labels, spare = Matrix(), Matrix(), Matrix()
    reader.StartMinibatchLoop(3, 0, REQUEST_DATA_SIZE)
    minibatch = reader.GetMinibatch(features, labels, spare)
    assert (features.GetNumRows(), features.GetNumCols()) == (12, 3)
    assert (labels.shape, spare.shape) == ((1, 3), (0, 0))
    assert features[5, 2] == images[2, 1, 1]
    assert np.asarray(features).flags.f_contiguous
    assert np.shares_memory(np.asarray(features), minibatch["features"])
    assert reader.GetMinibatch(features, labels)
    assert labels[0, :].tolist() == [3, 4]
    assert reader.GetMinibatch(features, labels) is None
    assert reader.GetMinibatch() is None


def test_a_wrong_matrix_loses_no_minibatch():
    reader = in_order()
    with pytest.raises(ArgumentError, match="Matrix objects"):
        reader.GetMinibatch(np.zeros(3), Matrix())
    assert drain(reader)[0] == [0, 1, 2, 3]


def test_an_empty_share_is_a_true_minibatch():
    reader, features = in_order(size=2, shard=(0, 3)), Matrix()
    minibatch = reader.GetMinibatch(features)
    assert minibatch
    assert (minibatch.size, minibatch.global_size, minibatch["features"].shape) == (0, 2, (0, 2))
    assert features.shape == features.array.shape == (2, 0)


def test_each_for_is_the_next_whole_epoch():
    reader = in_order(epoch_size=7, size=3)
    iter(reader)
    assert next(iter(reader)).ids.tolist() == [0, 1, 2]
    assert ids_of(reader) == [[7, 8, 9], [0, 1, 2], [3]]
    assert reader.epoch == 2


def test_len_is_of_the_epoch_that_for_will_give():
    reader = in_order(epoch_size=8)
    lengths = [len(reader) for _ in reader]
    assert lengths[0] == 2
    assert len(reader) == 3
    reader.set_epoch(0)
    next(iter(reader))
    assert len(reader) == len(list(reader)) == 3


def test_sizes_stay_in_force_but_a_distributed_share_does_not():
    reader = in_order()
    reader.StartDistributedMinibatchLoop(2, 0, 1, 2, 4)
    assert [ids_of(reader), ids_of(reader)] == [[[1], [3]], [[5], [7]]]
    reader.StartMinibatchLoop(3, 0)
    assert drain(reader) == [[0, 1, 2], [3]]


def test_a_loop_within_a_loop_is_an_error():
    reader = in_order()
    with pytest.raises(LoopError, match="second reader"):
        [ids_of(reader) for _ in reader]


def test_tuples():
    pairs = in_order().tuples("labels", "features")
    assert len(pairs) == 3
    assert [[y.tolist() for y, _ in pairs] for _ in range(2)] == [[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]] * 2
    assert [len(x) for (x,) in in_order().tuples("features")] == [4, 4, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_held_minibatches_stay_and_writes_go_nowhere(workers):
    source = counting(6000, 1000)
    reader = DataReader(source, 50, num_workers=workers)
    # Only a bare view is kept, so the buffers around it are free to be reused.
    held = [(mb.ids.copy(), mb["features"][:, 0]) for step, mb in enumerate(reader) if step % 40 == 0]
    for minibatch in reader:
        assert np.array_equal(minibatch["features"][:, 0], minibatch.ids)
        minibatch["features"][:] = minibatch["labels"][:] = minibatch.ids[:] = -1
    assert all(np.array_equal(ids, column) for ids, column in held)
    assert source.read(range(6000))["features"].min() == 0


def test_data_changed_between_epochs_is_seen():
    labels = np.zeros(5000, np.int64)
    reader = DataReader(sources.arrays(labels=labels), 2, num_workers=1)
    for epoch in range(3):
        labels[:] = epoch
        assert {label for minibatch in reader for label in minibatch["labels"].tolist()} == {epoch}


def test_a_minibatch_can_be_pickled():
    copy = pickle.loads(pickle.dumps(list(in_order())[-1]))
    assert (copy.ids.tolist(), copy["labels"].tolist(), copy.sweep_end) == ([8, 9], [8, 9], True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minibatch_size": 0}, "minibatch_size=0"),
        ({"minibatch_size": 2.5}, "whole number"),
        ({"epoch_size": -1}, "epoch_size=-1"),
        ({"window": 0}, "window=0"),
        ({"window": 4, "shuffle": False}, "shuffle=False"),
        ({"window": 4, "replacement": True}, "replacement=True"),
        ({"shuffle": "no"}, "True or False"),
        ({"minibatch_mode": "parital"}, "Did you mean 'partial'"),
        ({"minibatch_size": 11, "minibatch_mode": "drop"}, "every epoch empty"),
        ({"seed": -1}, "seed=-1"),
        ({"dtype": "int8"}, "'bfloat16'"),
        ({"dtype": {"lables": "float32"}}, "Did you mean 'labels'"),
        ({"transforms": {"features": 3}}, "Normalize"),
        ({"device": "tpu"}, "'cuda'"),
        ({"shard": (2, 2)}, "rank=2"),
        ({"shard": "all"}, "'auto'"),
        ({"num_workers": -1}, "num_workers=-1"),
        ({"source": np.zeros(3)}, "sources.arrays"),
        ({"source": sources.arrays(features=np.zeros(0))}, r"len\(source\)=0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ReaderError, match=message):
        DataReader(**{"source": counting(10), "minibatch_size": 4, **options})


def test_no_size_and_the_timelines_end():
    reader = DataReader(counting(10))
    for use in (len, list, DataReader.GetMinibatch):
        with pytest.raises(ArgumentError, match="StartMinibatchLoop"):
            use(reader)
    with pytest.raises(ArgumentError, match="end of the timeline"):
        reader.StartMinibatchLoop(4, 2**62)


def test_under_a_launcher_the_shard_must_be_chosen(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for start in (list, lambda reader: reader.StartMinibatchLoop(4, 0)):
        with pytest.raises(ArgumentError, match=r"shard='auto'.*total over all ranks.*shard=\(0, 1\)"):
            start(in_order())
    assert ids_of(in_order(shard="auto")) == [[2, 3], [6, 7], [9]]
    assert ids_of(in_order(shard=(0, 1)))[0] == [0, 1, 2, 3]


def test_help_and_the_framework_do_not_load_numba():
    code = "import sys, reader.cli, reader.testing; assert 'numba' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
