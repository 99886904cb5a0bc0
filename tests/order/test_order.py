"""The sample order: a stored format, and a fair shuffle."""

import hashlib
import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest

from reader import DataReader, sources
from reader.order import choose_order
from tests.support import counting, everything, ids_of

MASK = 2**64 - 1


def absorb(key, value):
    z = (key + (value + 1) * 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def scramble(half, key):
    z = (half ^ key) * 0x9E3779B1 % 2**32
    return (z ^ z >> 15) * 0x85EBCA6B % 2**32


def specified(samples, seed, window, position):
    """docs/stored-formats.md, in Python's integers."""
    sweep, offset = divmod(position, samples)
    first = offset - offset % window
    size, offset = min(window, samples - first), offset - first
    return first + permuted(offset, size, absorb(absorb(absorb(absorb(0, seed), 1), sweep), first))


def permuted(offset, size, key):
    if size <= 1024:
        table = []
        for i in range(size):
            other = (absorb(key, i) >> 32) * (i + 1) >> 32
            table.append(i)
            table[i], table[other] = table[other], i
        return table[offset]
    width = next(2**bits for bits in itertools.count(1) if 4**bits >= size)
    height = -(-size // width)
    while True:
        high, low = divmod(offset, width)
        for pair in range(4):
            mixed = scramble(high, absorb(key, pair) % 2**32)
            low = (low + (mixed ^ mixed >> 16)) % width
            high = (high + (scramble(low, absorb(key, pair) >> 32) * height >> 32)) % height
        offset = high * width + low
        if offset < size:
            return offset


def chi_square_excess(counts):
    """In standard deviations above what equal cells give."""
    counts = np.ravel(counts)
    freedom = len(counts) - 1
    return (((counts - counts.mean()) ** 2 / counts.mean()).sum() - freedom) / math.sqrt(2 * freedom)


@pytest.mark.parametrize("samples", [1, 7, 1024, 1025, 60_000, 2**32 + 5, 10**10, 2**62 - 2])
@pytest.mark.parametrize("window", [None, 3, 1500])
def test_the_kernels_follow_the_specification(samples, window):
    positions = np.random.default_rng(0).integers(0, 2**63 - 100, 20).repeat(3) + np.tile([0, 1, 2], 20)
    for seed in (0, 7, MASK):
        wanted = [specified(samples, seed, window or samples, at) for at in positions.tolist()]
        assert choose_order(samples, seed, window=window).ids(positions).tolist() == wanted
        drawn = [absorb(absorb(absorb(0, seed), 2), absorb(0, at)) % samples for at in positions.tolist()]
        assert choose_order(samples, seed, replacement=True).ids(positions).tolist() == drawn


def test_golden_orders(fixtures):
    golden = json.loads((fixtures / "stored" / "orders_v1.json").read_text())
    for entry in golden["readers"]:
        reader = DataReader(counting(entry["samples"]), 100, epoch_size=3 * entry["samples"], **entry["options"])
        ids = [sample for rows in ids_of(reader) for sample in rows]
        assert ids[:12] == entry["first"]
        assert hashlib.sha256(json.dumps(ids).encode()).hexdigest() == entry["sha256"]
    for entry in golden["splits"]:
        held = sources.split(counting(entry["samples"]), entry["fractions"], entry["seed"])[1]
        assert everything(held)["labels"].tolist()[:12] == entry["first_of_second"]


@pytest.mark.parametrize("samples", [1025, 1026, 4096, 4097, 65_537, 300_007])
def test_a_sweep_is_a_permutation(samples):
    ids = choose_order(samples, 3).ids(np.arange(samples, 2 * samples))
    assert np.array_equal(np.sort(ids), np.arange(samples))


@pytest.mark.parametrize("samples", [1025, 10_007])
def test_large_shuffles_show_no_pattern(samples):
    sweeps = 4_000_000 // samples
    ids = choose_order(samples, 0).ids(np.arange(samples * sweeps)).reshape(sweeps, samples)
    assert abs(chi_square_excess(np.bincount(((ids - np.arange(samples)) % samples).ravel()))) < 5
    # 64 and 128 are the widths of these networks' grids, where a weak one keeps differences.
    for lag in (1, 2, 64, 128):
        assert abs(chi_square_excess(np.bincount(((ids[:, lag:] - ids[:, :-lag]) % samples).ravel())[1:])) < 5


def test_seed_and_sweep_are_not_added():
    orders = {
        tuple(choose_order(50, seed).ids(np.arange(50) + 50 * sweep)) for seed in range(30) for sweep in range(30)
    }
    assert len(orders) == 900


def test_draws_with_replacement_are_even_and_independent():
    ids = choose_order(7, 0, replacement=True).ids(np.arange(200_000))
    assert abs(chi_square_excess(np.bincount(ids[::2] * 7 + ids[1::2]))) < 5


def test_windows_are_shuffled_independently():
    ids = choose_order(4000, 0, window=4).ids(np.arange(24_000)).reshape(-1, 4) % 4
    counts = Counter(map(tuple, ids.tolist()))
    assert len(counts) == 24
    assert chi_square_excess(list(counts.values())) < 5
