"""A copy of a reader goes on as the original would."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest

from reader import DataError, DataReader, Normalize, OneHot, RandomResizedCrop, sources
from tests.support import counting, drain, ids_of


def again(value):
    return pickle.loads(pickle.dumps(value))


def noisy(row, generator):
    return row + generator.random(dtype=np.float32)


def contents(minibatches):
    return [{name: rows.tolist() for name, rows in minibatch.items()} for minibatch in minibatches]


READERS = {
    "table": lambda f: DataReader(
        sources.table(f / "tables/flowers.csv", label="kind"),
        2,
        transforms={"features": [Normalize(1, 2), noisy], "labels": OneHot(3)},
    ),
    "views": lambda f: DataReader(
        sources.concat(*sources.split(counting(9), [5, 4])), 2, dtype="bfloat16", shard=(1, 2)
    ),
    "data set": lambda f: DataReader(sources.dataset([(i, i) for i in range(9)]), 2, minibatch_mode="full"),
    "images": lambda f: DataReader(
        sources.images(sorted((f / "shapes").rglob("*.png"))[:5], cache_bytes=10**6),
        2,
        transforms={"features": RandomResizedCrop(4)},
    ),
    "shards": lambda f: DataReader(sources.shards(f / "stored/shards_v1"), 2),
    "config": lambda f: DataReader.from_config("labelPosition=Last", file=f / "tables/flowers.csv", minibatch_size=2),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_copy_goes_on_in_mid_epoch(fixtures, kind):
    reader = READERS[kind](fixtures)
    reader.set_epoch(2)
    reader.GetMinibatch()
    copies = again(reader), copy.deepcopy(reader)
    assert [other.state_dict() for other in copies] == [reader.state_dict()] * 2
    rest = contents(iter(reader.GetMinibatch, None)), contents(reader)
    assert [(contents(other), contents(other)) for other in copies] == [rest] * 2


def test_a_copy_keeps_the_loops_sizes_and_share():
    reader = DataReader(counting(10))
    assert again(reader).state_dict() == reader.state_dict()
    reader.StartDistributedMinibatchLoop(4, 3, 1, 2, 7)
    other = again(reader.tuples("labels"))
    assert [rows.tolist() for (rows,) in other] == drain(reader)


def test_after_a_peek_a_copy_also_gives_a_whole_epoch():
    reader = DataReader(counting(10), 4)
    next(iter(reader))
    other, third = again(again(reader)), again(reader)
    assert (other.epoch, other.state_dict()) == (1, reader.state_dict())
    assert drain(third) == drain(reader)
    assert ids_of(other) == ids_of(reader)


def test_a_memory_map_is_pickled_as_its_path(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10**6).reshape(-1, 4))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    parts = sources.npy(tmp_path / "x.npy", mmap=True), sources.arrays(features=mapped[::-7])
    reader = DataReader(sources.fold(sources.concat(*parts), 0, 2)[0], 9, epoch_size=90)
    saved = pickle.dumps(reader)
    assert len(saved) < 5000
    assert contents(pickle.loads(saved)) == contents(reader)
    (tmp_path / "x.npy").unlink()
    with pytest.raises(DataError, match=r"x\.npy"):
        pickle.loads(saved)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_reader_is_sent_to_a_pool(method):
    reader = DataReader(counting(100_000, 20), 10_000)
    reader.GetMinibatch()
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(drain, (reader,)) == drain(reader)


def test_waiting_is_counted_and_working_is_not(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def slow(row, generator):
        clock[0] += 1
        return row

    reader = DataReader(counting(10), 4, transforms={"features": slow}, num_workers=0)
    for _ in range(2):
        for _ in reader:
            clock[0] += 100
    assert reader.wait_seconds == 20
