"""Sparse rows and sequences against plain lists."""

import json
import pickle

import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from reader import DataReader, Dense, Normalize, OneHot, Pad, sources
from tests.support import drain, ids_of, share, timeline

LENGTHS = st.lists(st.integers(0, 9), min_size=1, max_size=14)
ORDERS = st.sampled_from([{"shuffle": False}, {}, {"seed": 3}, {"window": 4}, {"chunk": 2}])


def tokens(lengths):
    return [100 * sequence + np.arange(length) for sequence, length in enumerate(lengths)]


def modelled(lengths, order, sort, size, epoch_size, epochs):
    """Each epoch's minibatches, walked one sequence at a time."""
    counted, count = [max(length, 1) for length in lengths], len(lengths)
    epoch_size = epoch_size or sum(counted)
    ids = timeline(count, epochs * epoch_size // sum(counted) + 1, **order)
    found, position, room = [[] for _ in range(epochs)], 0, 0
    for start in range(0, len(ids), count):
        sweep = ids[start : start + count]
        window = order.get("window") or count
        windows = [sweep[at : at + window] for at in range(0, count, window)]
        runs = [part[at : at + (sort or 1)] for part in windows for at in range(0, len(part), sort or 1)]
        runs = [sorted(run, key=counted.__getitem__, reverse=turn % 2) for turn, run in enumerate(runs)]
        for index, sequence in enumerate(sequence for run in runs for sequence in run):
            if position // epoch_size >= epochs:
                return found
            epoch = found[position // epoch_size]
            if not index or not epoch or counted[sequence] > room:
                epoch.append([])
                room = size
            epoch[-1].append(sequence)
            position, room = position + counted[sequence], room - counted[sequence]
    return found


@given(
    LENGTHS,
    ORDERS,
    st.just(False) | st.integers(1, 20),
    st.integers(1, 20),
    st.none() | st.integers(1, 90),
    st.integers(1, 4),
)
def test_any_epoch_on_any_ranks(lengths, order, sort, size, epoch_size, ranks):
    source, wanted = (
        sources.arrays(x=sources.sequences(tokens(lengths))),
        modelled(lengths, order, sort, size, epoch_size, 4),
    )
    for rank in range(ranks):
        reader = DataReader(
            source,
            size,
            count="samples",
            epoch_size=epoch_size,
            sort_by_length=sort,
            shard=(rank, ranks),
            num_workers=0,
            **order,
        )
        reader.set_epoch(rank % 3)
        for epoch in wanted[rank % 3 :]:
            assert len(reader) == len(epoch)
            served = list(reader)
            assert ids_of(served) == [share(ids, rank, ranks) for ids in epoch]
            assert [mb.global_samples for mb in served] == [sum(max(lengths[i], 1) for i in ids) for ids in epoch]


@given(LENGTHS, ORDERS, st.booleans(), st.integers(1, 20), st.integers(1, 60), st.integers(0, 12))
def test_a_state_from_three_ranks_resumes_on_two(lengths, order, sort, size, epoch_size, calls):
    source = sources.arrays(x=sources.sequences(tokens(lengths)))
    first, whole, *later = (
        DataReader(
            source,
            size,
            epoch_size=epoch_size,
            count="samples",
            sort_by_length=sort,
            shard=shard,
            num_workers=0,
            **order,
        )
        for shard in ((2, 3), (0, 1), (0, 2), (1, 2))
    )
    for reader in (first, whole):
        for _ in range(calls):
            reader.GetMinibatch() or reader.set_epoch(reader.epoch)
    for reader in later:
        reader.load_state_dict(json.loads(json.dumps(first.state_dict())))
    copy = pickle.loads(pickle.dumps(whole))
    for epoch in range(whole.epoch, whole.epoch + 3):
        if whole.state_dict()["offset"] == 0:
            whole.set_epoch(epoch)
        wanted = drain(whole)
        assert [left + right for left, right in zip(*map(ids_of, later), strict=True)] == wanted == ids_of(copy)


@given(
    st.data(),
    LENGTHS,
    st.integers(1, 25),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, "float64"]),
    st.integers(0, 2),
)
def test_every_form_holds_its_rows(data, lengths, size, dense, pad, dtype, workers):
    random = np.random.default_rng(len(lengths))
    frames = [random.random((length, 2, 3), "f4") * (random.random((length, 2, 3)) < 0.4) for length in lengths]
    classes, rows = (
        [random.integers(0, 4, length // 2) for length in lengths],
        random.integers(0, 2, (len(lengths), 5)) * 1.5,
    )
    whole = sources.arrays(
        frames=sources.sequences(frames),
        classes=sources.sequences(classes),
        bags=[scipy.sparse.csr_array(part.reshape(-1, 6)) for part in frames],
        rows=scipy.sparse.coo_array(rows),
        number=range(len(lengths)),
    )
    source = data.draw(
        st.sampled_from(
            [whole, sources.concat(whole, whole), sources.split(sources.concat(whole, whole), [0.5, 0.5])[1]]
        )
    )
    padding = [Pad(-1, 2)] * pad
    transforms = {
        "frames": [Normalize(1, 2), *padding],
        "classes": [OneHot(4), *padding],
        "bags": [Dense(), *padding] * dense,
        "rows": [Dense()] * dense,
    }
    reader = DataReader(
        source,
        size,
        count="samples",
        transforms=transforms,
        dtype=dtype,
        shard=(data.draw(st.integers(0, 1)), 2),
        num_workers=workers,
    )
    for minibatch in list(reader):
        assert list(minibatch) == [stream.name for stream in reader.streams]
        found = {name: part.toarray() if scipy.sparse.issparse(part) else part for name, part in minibatch.items()}
        assert [part.dtype for part in found.values()] == [stream.dtype for stream in reader.streams]
        ids = found["number"]
        assert np.array_equal(found["rows"], rows[ids]) and scipy.sparse.issparse(minibatch["rows"]) != dense
        wanted = {
            "frames": [(frames[i] - 1) / 2 for i in ids],
            "classes": [np.eye(4)[classes[i]] for i in ids],
            "bags": [frames[i].reshape(-1, 6) for i in ids],
        }
        for name, sequences in wanted.items():
            own = list(map(len, sequences))
            if f"{name}_lengths" in found:
                assert (found[f"{name}_lengths"].tolist(), found[name].shape[:2]) == (
                    own,
                    (len(ids), -(-max(own, default=0) // 2) * 2),
                )
                assert all((part[length:] == -1).all() for part, length in zip(found[name], own))
                parts = [part[:length] for part, length in zip(found[name], own)]
            else:
                assert found[f"{name}_offsets"].tolist() == np.cumsum([0, *own]).tolist()
                parts = np.split(found[name], np.cumsum(own))
            assert all(np.allclose(part, sequence) for part, sequence in zip(parts, sequences))
