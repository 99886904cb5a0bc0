"""What sizes count where rows are sequences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reader import ArgumentError, DataReader, Pad, StateError, sources
from tests.support import drain, ids_of


def sequences(lengths):
    return sources.arrays(x=sources.sequences([np.full(length, index) for index, length in enumerate(lengths)]))


LENGTHS = st.lists(st.integers(0, 12), min_size=1, max_size=40)


@given(LENGTHS, st.integers(1, 9), st.sampled_from([{}, {"minibatch_mode": "full"}, {"replacement": True}]))
def test_rows_are_cut_as_dense_rows_are(lengths, size, options):
    reader = DataReader(sequences(lengths), size, count="rows", **options)
    dense = DataReader(sources.arrays(x=lengths), size, **options)
    assert len(reader) == len(dense)
    for minibatch, wanted in zip(reader, dense, strict=True):
        assert minibatch["x"].tolist() == wanted.ids.repeat(wanted["x"]).tolist()
        assert minibatch.global_samples == wanted.size


@given(LENGTHS, st.integers(1, 60), st.sampled_from([1, 4]), st.sampled_from([False, 5]), st.integers(0, 5))
def test_a_padded_minibatch_takes_rows_while_they_fit(lengths, budget, multiple, sort, taken):
    def make(**options):
        return DataReader(
            sequences(lengths),
            budget,
            count="padded",
            sort_by_length=sort,
            transforms={"x": Pad(0, multiple)},
            **options,
        )

    def cost(ids):
        return len(ids) * -(-max(max(lengths[i], 1) for i in ids) // multiple) * multiple

    minibatches = list(make())
    served = ids_of(minibatches)
    assert (sorted(np.concatenate(served)), len(make())) == (list(range(len(lengths))), len(served))
    for minibatch, ids, following in zip(minibatches, served, [*served[1:], None]):
        assert minibatch["x"].size <= minibatch.global_samples == cost(ids)
        assert cost(ids) <= budget or len(ids) == 1
        assert following is None or cost([*ids, following[0]]) > budget
    reader, ranks = make(), [make(shard=(rank, 2)) for rank in range(2)]
    taken = min(taken, len(served) - 1)
    for _ in range(taken):
        reader.GetMinibatch()
    for rank in ranks:
        rank.load_state_dict(reader.state_dict())
    assert [first + second for first, second in zip(*map(drain, ranks))] == served[taken:]


def test_rows_can_be_sorted_by_length():
    reader = DataReader(sequences([5, 1, 4, 2, 6, 3]), 2, count="rows", sort_by_length=True)
    assert ids_of(reader) == [[1, 3], [5, 2], [0, 4]]


def test_a_budget_below_the_median_length_names_the_choices(write):
    data = sequences([20, 20, 19, 20])
    with pytest.raises(ArgumentError, match=r"count='rows'.*count='samples'.*count='padded'"):
        DataReader(data, 16)
    with pytest.raises(ArgumentError, match="count='rows'"):
        DataReader(data).StartMinibatchLoop(16, 0)
    assert [len(DataReader(data, 16, count=count)) for count in ("samples", "rows", "padded")] == [4, 1, 4]
    ctf = sources.ctf(write("0 |x 1\n0 |x 2\n0 |x 3\n1 |x 4\n1 |x 5\n"))
    assert len(DataReader(sources.concat(ctf, ctf), 1)) == 4
    with pytest.raises(ArgumentError, match="count='row' is unknown"):
        DataReader(data, count="row")


def test_a_state_knows_whether_it_counts_rows():
    by = {
        count: DataReader(sequences([2, 3, 4]), 4, epoch_size=3, count=count) for count in ("samples", "rows", "padded")
    }
    by["padded"].load_state_dict(by["samples"].state_dict())
    assert [reader.state_dict()["version"] for reader in by.values()] == [2, 3, 2]
    with pytest.raises(StateError, match="count was 'rows'"):
        by["samples"].load_state_dict(by["rows"].state_dict())
