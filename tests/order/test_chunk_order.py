"""The chunked order: a stored format, which mixes well and keeps each rank to its own rows."""

import hashlib
import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reader import ArgumentError, DataReader, StateError
from reader.batching.schedule import Rank, Run, positions_of
from reader.order import choose_order
from tests.order.test_order import absorb, chi_square_excess, permuted
from tests.support import counting, drain, ids_of, model_epoch, share


def residues(lanes):
    prime = next((p for p in range(2, lanes + 1) if lanes % p == 0), None)
    return (
        [0] if prime is None else [digit + prime * rest for digit in range(prime) for rest in residues(lanes // prime)]
    )


def specified_sweep(samples, seed, chunk, window, lanes, sweep):
    """docs/stored-formats.md, with plain lists."""

    def key(purpose):
        return absorb(absorb(absorb(0, seed), purpose), sweep)

    whole = samples // chunk
    chunks = [range(c * chunk, (c + 1) * chunk) for c in (permuted(i, whole, key(4)) for i in range(whole))]
    if samples % chunk:
        chunks.insert(key(5) % (whole + 1), range(whole * chunk, samples))
    count = -(-len(chunks) // window)
    ids, coming = [], iter(chunks)
    for index in range(count):
        rows = [
            row
            for part in itertools.islice(coming, len(chunks) // count + (index < len(chunks) % count))
            for row in part
        ]
        own, longest, served = absorb(key(6), len(ids)), -(-len(rows) // lanes), [None] * len(rows)
        for residue in residues(lanes):
            lead = (residue - sweep * samples - len(ids)) % lanes
            length = len(served[lead::lanes])
            run, rows = rows[:length], rows[length:]
            for i in range(length):
                at = permuted((i + absorb(absorb(own, lanes), lead)) % length, longest, absorb(own, 0))
                served[lead + i * lanes] = run[at if at < length else permuted(at, longest, absorb(own, 0))]
        ids += served
    return ids


@pytest.mark.parametrize(
    "case",
    [(1, 1, 1, 1), (50, 7, 3, 1), (50, 3, 5, 6), (96, 4, 8, 8), (61, 1, 2, 12), (2500, 2, 2000, 2), (200, 3, 64, 64)],
)
def test_the_kernels_follow_the_specification(case):
    samples, chunk, window, lanes = case
    order = choose_order(samples, 7, window=window * chunk, chunk=chunk, lanes=lanes)
    for sweep in (0, 3, 2**40):
        positions = np.random.default_rng(0).permutation(samples)
        wanted = np.array(specified_sweep(samples, 7, chunk, window, lanes, sweep))
        assert order.ids(positions + sweep * samples).tolist() == wanted[positions].tolist()


def test_golden_orders(fixtures):
    for entry in json.loads((fixtures / "stored" / "chunk_orders_v1.json").read_text()):
        reader = DataReader(counting(entry["samples"]), 100, epoch_size=3 * entry["samples"], **entry["options"])
        assert hashlib.sha256(json.dumps(ids_of(reader)).encode()).hexdigest() == entry["sha256"]


@given(st.data(), st.integers(1, 120), st.sampled_from(["partial", "full"]), st.integers(1, 5))
def test_minibatches_hold_their_positions_lane_by_lane_on_any_ranks(data, samples, mode, ranks):
    chunk, window, lanes, size, epoch_size, epoch = (
        data.draw(st.integers(1, most)) for most in (30, 150, 12, 40, 200, 3)
    )
    options = {"chunk": chunk, "window": window, "lanes": lanes}
    order, lane = choose_order(samples, 0, **options), residues(lanes).index
    assert sorted(order.ids(np.arange(samples) + epoch * samples)) == list(range(samples))
    laid_out = [
        sorted(step, key=lambda p: lane(p % lanes)) for step in model_epoch(samples, epoch_size, size, mode, epoch)
    ]
    for rank in range(ranks):
        reader = DataReader(counting(samples), minibatch_mode=mode, num_workers=0, **options)
        reader.StartDistributedMinibatchLoop(size, epoch, rank, ranks, epoch_size)
        assert drain(reader) == [share(order.ids(np.array(step)).tolist(), rank, ranks) for step in laid_out]


def test_a_window_holds_whole_chunks():
    ids = choose_order(1200, 0, chunk=10, window=30).ids(np.arange(2400)).reshape(-1, 30)
    assert {len(set(window // 10)) for window in ids} == {3}


def test_the_order_costs_nothing_on_a_huge_source():
    order = choose_order(2**60 + 1, 0, chunk=1000, lanes=64)
    window = order.window_at(2**62)
    ids = order.ids(np.arange(window.start, window.stop))
    assert len(set(ids.tolist())) == len(window) > 250_000
    assert len(set((ids // 1000).tolist())) <= 256


def test_a_class_sorted_file_is_well_mixed():
    order = choose_order(10**6, 1, chunk=500, lanes=64)
    shares = (order.ids(np.arange(10**6 - 64)).reshape(-1, 256, 1) // 10**5 == np.arange(10)).mean(axis=1)
    # A full shuffle gives 0.019.
    assert np.sqrt(((shares - 0.1) ** 2).mean()) < 0.025


def test_every_row_is_as_likely_at_every_position():
    ids = choose_order(24, 0, chunk=3, window=12, lanes=2).ids(np.arange(24 * 20_000))
    assert abs(chi_square_excess(np.bincount(ids * 24 + np.arange(len(ids)) % 24))) < 6


def test_rows_of_different_chunks_meet_at_random():
    ids = choose_order(64, 0, chunk=16, lanes=4).ids(np.arange(64 * 5000)).reshape(-1, 4) % 16
    assert abs(chi_square_excess(np.bincount(ids[:, 0] * 16 + ids[:, 1]))) < 6


@pytest.mark.parametrize("ranks", [2, 8, 64])
def test_even_shares_lie_in_a_ranks_own_lanes(ranks):
    order = choose_order(100_003, 0, chunk=50, lanes=64)
    window = order.window_at(250_000)
    owned = [
        order.own_indices(window, rank, ranks, positions_of([Run(3, ranks, 64)], Rank(rank, ranks), 64))
        for rank in range(ranks)
    ]
    assert [place for places in owned for place in places] == list(window)
    for rank, size in itertools.product(range(ranks), (ranks, 3 * ranks, 25 * ranks)):
        positions = positions_of([Run(window.start + 5, size, 6)], Rank(rank, ranks), 64)
        assert set(order.indices(positions).tolist()) <= set(owned[rank])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 4}, "needs chunk"),
        ({"chunk": 0}, "chunk=0"),
        ({"chunk": True}, "chunk=True"),
        ({"chunk": 2, "shuffle": False}, "shuffle=False"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ArgumentError, match=message):
        DataReader(counting(10), 2, **options)


def test_states_name_their_chunks(fixtures):
    stored = json.loads((fixtures / "stored" / "state_v2.json").read_text())
    reader = DataReader(counting(100), **stored["options"])
    reader.load_state_dict(stored["state"])
    assert (reader.state_dict(), ids_of(reader)) == (stored["state"], stored["then"])
    plain = DataReader(counting(100), 8)
    assert (plain.state_dict()["version"], stored["state"]["version"]) == (1, 2)
    with pytest.raises(StateError, match="chunk was 5 and is None"):
        plain.load_state_dict(stored["state"])
    with pytest.raises(StateError, match="lanes was None and is 4"):
        reader.load_state_dict(plain.state_dict())
