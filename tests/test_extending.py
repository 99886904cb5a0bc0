"""An order, a source and transforms written as a user would, with public names only."""

import json
import pickle
from functools import partial

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, Normalize, OneHot, Order, Pad, StateError, sources
from reader.sources import Access, Arrays, Medium, Piece, Schema, Source, Stream
from reader.transforms import GeometricTransform, RowStep, SequenceStep, Transform

INT64 = np.dtype("int64")


class Strided(Order):
    def __init__(self, samples, seed, stride=3):
        super().__init__(samples, seed)
        self.stride = stride

    def ids(self, positions):
        return (positions * self.stride + self.seed) % self.samples

    def options(self):
        return {"stride": self.stride}


class Echo(Source):
    """Tells what it was asked."""

    schema = Schema(tuple(Stream(name, (), INT64) for name in ("id", "position", "size")), feature_names=["x"])

    def __init__(self, medium=Medium.MEMORY):
        self.access = Access(medium)

    def __len__(self):
        return 10

    def locate(self, context):
        sizes = np.diff(context.bounds)
        arrays = {"id": context.ids.copy(), "position": context.positions.copy(), "size": sizes.repeat(sizes)}
        return [Piece(arrays, np.arange(len(context.ids)))]


class Apply(Transform):
    def __init__(self, function, kind=RowStep):
        self.function, self.kind = function, kind

    def bind(self, stream, context):
        return self.kind(stream, self.function, thread_safe=True)


def column(reader, name):
    return [value for minibatch in reader for value in minibatch[name].tolist()]


def test_an_order_of_ones_own_is_served_shared_and_resumed():
    data = sources.arrays(x=range(10))
    reader = DataReader(data, 4, order=Strided, seed=1)
    assert reader.GetMinibatch()["x"].tolist() == [1, 4, 7, 0]
    state = json.loads(json.dumps(reader.state_dict()))
    assert (state["version"], state["order"]) == (3, {"name": "Strided", "stride": 3})
    resumed = DataReader(data, 4, order=Strided, seed=1, shard=(1, 2))
    resumed.load_state_dict(state)
    assert column(resumed, "x") == [9, 2, 8]
    assert column(pickle.loads(pickle.dumps(reader)), "x") == [3, 6, 9, 2, 5, 8]
    for other in (None, partial(Strided, stride=7)):
        with pytest.raises(StateError, match="order was"):
            DataReader(data, 4, order=other, seed=1).load_state_dict(state)


@pytest.mark.parametrize("ids", [lambda p: p + 5, lambda p: p - 1, lambda p: p[:1], lambda p: p / 2])
def test_an_order_that_gives_no_ids_is_refused(ids):
    wrong = type("Wrong", (Order,), {"ids": lambda self, positions: ids(positions)})
    with pytest.raises(DataError, match=r"Wrong\.ids"):
        DataReader(sources.arrays(x=range(6)), 6, order=wrong).GetMinibatch()


@pytest.mark.parametrize("options", [{"shuffle": False}, {"window": 2}, {"order": Strided(5, 0)}, {"order": max}])
def test_an_order_goes_with_no_other(options):
    with pytest.raises(ArgumentError, match="order="):
        DataReader(sources.arrays(x=range(5)), 2, **{"order": Strided, **options})


@pytest.mark.parametrize("medium", Medium)
@pytest.mark.parametrize("workers", [None, 0, 2])
def test_a_source_is_told_positions_and_bounds_through_any_view(medium, workers):
    view = sources.fold(sources.concat(Echo(medium), sources.concat(Echo(), Echo())), 0, 3)[1]
    whole = sources.concat(view, sources.split(Echo(medium), [5, 5])[0])
    reader = DataReader(whole, 4, num_workers=workers)
    assert column(reader, "position") + column(reader, "position") == list(range(30))
    for minibatch in reader:
        first = minibatch.ids < 10
        assert minibatch["id"][first].tolist() == minibatch.ids[first].tolist()
        assert minibatch["size"].tolist() == np.where(first, first.sum(), (~first).sum()).tolist()
    assert whole.feature_names == ["x"]


def test_a_source_whose_rows_contradict_its_schema_is_refused():
    class Wide(Echo):
        schema = Schema((Stream("id", (3,), INT64),))

    with pytest.raises(DataError, match="unlike its schema"):
        DataReader(Wide(), 4).GetMinibatch()


def test_a_format_only_has_to_make_arrays():
    source = Arrays({"features": np.eye(2), "labels": np.array([1, 0])}, ["cat", "dog"], feature_names=["a", "b"])
    reader = DataReader(source, 2, shuffle=False, transforms={"labels": OneHot(2)})
    assert (column(reader, "labels"), reader.GetLabelMapping()) == ([[0, 1], [1, 0]], {0: "cat", 1: "dog"})


def test_a_transform_runs_between_ours():
    chain = [Normalize(0, 2), Apply(lambda rows, ids, positions: rows + positions), Normalize(1, 1)]
    reader = DataReader(sources.arrays(x=[2, 4]), 2, shuffle=False, transforms={"x": chain}, dtype="float16")
    assert [column(reader, "x"), column(reader, "x")] == [[0, 2], [2, 4]]


@pytest.mark.parametrize("function", [lambda rows, *_: rows[:1], lambda rows, *_: rows + 0.5, lambda *_: None])
def test_what_a_transform_returns_is_checked(function):
    with pytest.raises(DataError, match="A transform"):
        DataReader(sources.arrays(x=[2, 4]), 2, transforms={"x": Apply(function)}).GetMinibatch()


def test_a_transform_of_sequences_gets_their_positions():
    data = sources.arrays(x=[[0, 0], [0], [0, 0, 0]])
    chain = Apply(lambda rows, ids, positions: 10 * positions + ids)
    reader = DataReader(data, 9, shuffle=False, transforms={"x": chain})
    assert [column(reader, "x"), column(reader, "x")] == [[0, 0, 11, 22, 22, 22], [30, 30, 41, 52, 52, 52]]


def test_a_transform_of_whole_sequences():
    reverse = Apply(lambda rows, ids, positions: sources.sequences([row[::-1] for row in rows]), SequenceStep)
    reader = DataReader(sources.arrays(x=[[1, 2], [3]]), 9, shuffle=False, transforms={"x": [reverse, Pad()]})
    assert column(reader, "x") == [[2, 1], [3, 0]]
    with pytest.raises(ArgumentError, match="for sequences"):
        DataReader(sources.arrays(x=[1]), 1, transforms={"x": reverse})


def test_a_geometry_of_ones_own_takes_the_mask_along():
    class TopHalf(GeometricTransform):
        def move(self, frames, draws):
            frames.window(0.0, frames.size // [1, 2], frames.size // [1, 2])

    pixels = np.arange(48, dtype="uint8").reshape(1, 6, 8)
    data = sources.declare(sources.arrays(features=pixels, parts=pixels), parts="mask")
    minibatch = DataReader(data, 1, transforms={"features": TopHalf()}).GetMinibatch()
    assert minibatch["features"].tolist() == minibatch["parts"].tolist() == pixels[:, :3].tolist()
