"""Items that are nested, of unequal length, or joined by the user."""

from collections import namedtuple

import numpy as np
import pytest

from fixtures.datasets import Numbered
from reader import DataReader, sources
from reader.errors import ArgumentError, DataError

pytestmark = pytest.mark.filterwarnings("ignore:This process.*multi-threaded")
WORKERS = pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "workers": "process"}])
TEXTS = [{"input_ids": list(range(index % 7)), "label": index} for index in range(40)]


@WORKERS
def test_items_of_unequal_length_are_sequences(options):
    train = DataReader(sources.dataset(TEXTS), 16, **options)
    assert [minibatch.size for minibatch in train] == [16, 16, 8]
    for minibatch in train:
        rows = np.split(minibatch["input_ids"], minibatch["input_ids_offsets"][1:-1])
        assert [row.tolist() for row in rows] == [TEXTS[label]["input_ids"] for label in minibatch["label"]]


def test_a_rare_other_length_names_the_ways_out():
    items = [{"words": [1, 2, 3][: 2 + (index == 501)]} for index in range(1000)]
    with pytest.raises(DataError, match=r"Item 501.*sequences=\['words'\].*collate="):
        list(DataReader(sources.dataset(items), 100))
    assert sum(len(m["words"]) for m in DataReader(sources.dataset(items, sequences=["words"]), 100)) == 2001


@WORKERS
def test_nested_items_get_dotted_names(options):
    Box = namedtuple("Box", "corner name")
    items = [(np.full(2, i), {"id": i, "box": Box(np.full(4, i / 2), f"n{i}")}) for i in range(9)]
    for minibatch in DataReader(sources.dataset(items), 4, **options):
        assert list(minibatch) == ["features", "labels.id", "labels.box.corner", "labels.box.name"]
        assert minibatch["labels.box.name"].tolist() == [f"n{i}" for i in minibatch.ids]
        assert (minibatch["labels.id"] == minibatch["labels.box.corner"].T * 2).all()


@WORKERS
def test_collate_gets_whole_items_in_the_readers_order_and_resumes(options):
    def make():
        return DataReader(sources.dataset(TEXTS), 16, seed=3, collate=list, **options)

    expected = [[TEXTS[i] for i in m.ids] for m in DataReader(sources.arrays(x=np.zeros(40)), 16, seed=3)]
    first, second = make(), make()
    assert first.GetMinibatch() == expected[0]
    second.load_state_dict(first.state_dict())
    assert list(second) == expected[1:]


def test_collate_takes_the_rows_of_any_source():
    train = DataReader(sources.arrays(x=np.arange(5)), 3, shuffle=False, collate=lambda rows: [r["x"] for r in rows])
    assert list(train) == [[0, 1, 2], [3, 4]]


def test_collate_refuses_options_that_it_would_ignore():
    with pytest.raises(ArgumentError, match="cannot go with dtype="):
        DataReader(sources.dataset(Numbered(4)), 2, collate=list, dtype="float16")


@pytest.mark.parametrize(
    ("option", "equivalent"),
    [("batch_size", "minibatch_size"), ("drop_last", "'drop'"), ("collate_fn", "is collate"), ("sampler", "shard=")],
)
def test_pytorchs_options_name_their_equivalent(option, equivalent):
    with pytest.raises(ArgumentError, match=f"{equivalent}.*reader.torch.DataLoader"):
        DataReader(sources.dataset(Numbered(4)), **{option: 1})
