import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reader import DataReader
from reader.order import choose_order
from tests.order.test_order import chi_square_excess, specified
from tests.support import counting, ids_of, model_epoch, share, timeline

seeds = st.integers(0, 2**64 - 1)


class Virtual:
    """Ten billion rows that are their own ids."""

    streams = (("features", (), "int64"),)

    def __len__(self):
        return 10**10

    def read(self, ids):
        return {"features": ids}


@pytest.mark.parametrize("samples", [2, 3, 4, 5])
@pytest.mark.parametrize("over", ["sweeps", "seeds"])
def test_every_order_occurs_evenly(samples, over):
    draws = 200 * math.factorial(samples)
    if over == "sweeps":
        reader = DataReader(counting(samples), samples, epoch_size=samples * draws)
        counts = Counter(map(tuple, ids_of(reader)))
    else:
        counts = Counter(tuple(choose_order(samples, seed).ids(np.arange(samples)).tolist()) for seed in range(draws))
    assert len(counts) == math.factorial(samples)
    assert chi_square_excess(list(counts.values())) < 5


@given(seeds, st.integers(0, 10**12), st.sampled_from([None, 1000, 2**32 + 1]))
def test_the_order_at_ten_billion_rows(seed, epoch, window):
    reader = DataReader(Virtual(), epoch_size=100, seed=seed, window=window, num_workers=0)
    reader.StartMinibatchLoop(5, epoch)
    minibatch = reader.GetMinibatch()
    wanted = [specified(10**10, seed, window or 10**10, epoch * 100 + i) for i in range(5)]
    assert minibatch.ids.tolist() == minibatch["features"].tolist() == wanted


def test_ten_billion_rows_are_spread_and_never_repeat():
    (minibatch,) = DataReader(Virtual(), 10**6, epoch_size=10**6)
    # Independent draws would give about 50 repeats here.
    assert len(np.unique(minibatch.ids)) == 10**6
    assert abs(chi_square_excess(np.bincount(minibatch.ids // 10**7, minlength=1000))) < 5


@given(st.integers(1, 6000), st.integers(1, 6000), seeds, st.integers(0, 10**9))
def test_each_window_is_permuted_within_itself(samples, window, seed, sweep):
    ids = choose_order(samples, seed, window=window).ids(np.arange(samples) + sweep * samples)
    assert np.array_equal(ids // window, np.arange(samples) // window)
    assert np.array_equal(np.sort(ids), np.arange(samples))


@given(st.integers(1, 5000), st.none() | st.integers(1, 3000), seeds, st.lists(st.integers(0, 20_000), max_size=50))
def test_an_id_depends_on_its_position_alone(samples, window, seed, positions):
    order = choose_order(samples, seed, window=window)
    assert np.array_equal(order.ids(np.array(positions, np.int64)), order.ids(np.arange(20_001))[positions])


@given(
    samples=st.integers(1, 1500),
    epoch_size=st.integers(1, 2000),
    size=st.integers(1, 70),
    mode=st.sampled_from(["partial", "full"]),
    epoch=st.integers(0, 3),
    ranks=st.integers(1, 5),
    workers=st.integers(0, 3),
    window=st.none() | st.integers(1, 1500),
    seed=seeds,
)
def test_no_option_changes_the_timeline(samples, epoch_size, size, mode, epoch, ranks, workers, window, seed):
    wanted = model_epoch(samples, epoch_size, size, mode, epoch)
    line = timeline(samples, wanted[-1][-1] // samples + 1, window=window, seed=seed)
    options = {"epoch_size": epoch_size, "minibatch_mode": mode, "window": window, "seed": seed}
    for rank in range(ranks):
        reader = DataReader(counting(samples), size, shard=(rank, ranks), num_workers=workers, **options)
        reader.set_epoch(epoch)
        assert ids_of(reader) == [[line[at] for at in share(rows, rank, ranks)] for rows in wanted]
