"""The integer arithmetic of the sample order.

This is a stored format: checkpoints depend on every constant here. docs/stored-formats.md specifies it.
Numba widens to 64 bits at each step, so the casts are what keeps the network in 32-bit vector lanes.
"""

from typing import Any

import numpy as np
from numpy import int64, uint32, uint64

from reader.native.jit import inline, kernel
from reader.support.dtypes import Array, Ids

# A Feistel network with tiny halves is measurably biased, so small windows are dealt from a table.
LARGEST_TABLE = 1024
_ROUND_PAIRS = 4
_GOLDEN = uint64(0x9E3779B97F4A7C15)
_PERMUTE, _DRAW, _AUGMENT = uint64(1), uint64(2), uint64(3)


@inline
def absorb(key: Any, value: Any) -> Any:
    """Output number `value` of the SplitMix64 sequence that starts at `key`."""
    mixed = uint64(key) + (uint64(value) + uint64(1)) * _GOLDEN
    mixed = (mixed ^ (mixed >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> uint64(27))) * uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> uint64(31))


@inline
def _scramble(half: Any, key: Any) -> Any:
    mixed = uint32(uint32(half ^ uint32(key)) * uint32(0x9E3779B1))
    return uint32(uint32(mixed ^ (mixed >> uint32(15))) * uint32(0x85EBCA6B))


@inline
def _round_pair(low: Any, high: Any, mask: Any, height: Any, key: Any) -> Any:
    """Two Feistel rounds over the grid (mask + 1) x height."""
    mixed = _scramble(high, key)
    low = uint32(uint32(low + uint32(mixed ^ (mixed >> uint32(16)))) & mask)
    step = uint32((uint64(_scramble(low, key >> uint64(32))) * uint64(height)) >> uint64(32))
    high = uint32(high + step)
    return low, min(high, uint32(high - height))


@inline
def _feistel(offsets: Ids, bits: Any, height: Any, key: Any, scratch: Array) -> Any:
    """Permute `offsets` in place within [0, height * 2**bits). Returns the largest result."""
    mask = uint32((1 << bits) - 1)
    lows, highs = scratch[0], scratch[1]
    for i in range(len(offsets)):
        lows[i], highs[i] = offsets[i] & mask, offsets[i] >> bits
    # A loop for each pair of rounds keeps the chains of dependent multiplications short.
    for pair in range(_ROUND_PAIRS):
        pair_key = absorb(key, pair)
        for i in range(len(offsets)):
            lows[i], highs[i] = _round_pair(lows[i], highs[i], mask, height, pair_key)
    largest = 0
    for i in range(len(offsets)):
        offsets[i] = (int64(highs[i]) << bits) | int64(lows[i])
        largest = max(largest, offsets[i])
    return largest


@inline
def _permute_large(offsets: Ids, size: int, key: Any, scratch: Array) -> None:
    bits = 1
    while 1 << (2 * bits) < size:
        bits += 1
    height = uint32(((size - 1) >> bits) + 1)
    if _feistel(offsets, bits, height, key, scratch) >= size:
        # The grid is a little larger than the window: walk on until back inside it.
        for i in range(len(offsets)):
            while offsets[i] >= size:
                _feistel(offsets[i : i + 1], bits, height, key, scratch)


@inline
def _deal(table: Array, size: int, key: Any) -> None:
    """Shuffle with the inside-out form of Fisher-Yates."""
    for i in range(size):
        other = ((absorb(key, i) >> uint64(32)) * uint64(i + 1)) >> uint64(32)
        table[i] = table[other]
        table[other] = i


@inline
def shuffle(offsets: Ids, size: int, key: Any, scratch: Array) -> None:
    """Permute up to LARGEST_TABLE `offsets` in place, within [0, size)."""
    if size > LARGEST_TABLE:
        _permute_large(offsets, size, key, scratch)
    else:
        _deal(scratch[0], size, key)
        for i in range(len(offsets)):
            offsets[i] = scratch[0, offsets[i]]


@inline
def offsets_in_window(positions: Ids, offsets: Ids, origin: int, size: int) -> int:
    """Make the leading positions that lie in one window relative to it, and count them."""
    count = min(len(positions), size, LARGEST_TABLE)
    farthest = uint64(0)
    for i in range(count):
        offsets[i] = positions[i] - origin
        farthest = max(farthest, uint64(offsets[i]))
    if farthest >= uint64(size):
        count = 1
        while uint64(offsets[count]) < uint64(size):
            count += 1
    return count


@kernel
def permute(positions: Ids, ids: Ids, samples: int, window: int, seed: Any, scratch: Array) -> None:
    """Write the shuffled id at each position into `ids`. `scratch` is uint32, 2 x LARGEST_TABLE."""
    seed_key = absorb(absorb(0, seed), _PERMUTE)
    start = 0
    while start < len(positions):
        sweep, offset = divmod(positions[start], samples)
        first_id = offset - offset % window
        size = min(window, samples - first_id)
        count = offsets_in_window(positions[start:], ids[start:], sweep * samples + first_id, size)
        offsets = ids[start : start + count]
        shuffle(offsets, size, absorb(absorb(seed_key, sweep), first_id), scratch)
        for i in range(count):
            offsets[i] += first_id
        start += count


@kernel
def draw(positions: Ids, ids: Ids, samples: int, seed: Any) -> None:
    key = absorb(absorb(0, seed), _DRAW)
    for i in range(len(positions)):
        ids[i] = absorb(key, absorb(0, positions[i])) % uint64(samples)


@kernel
def keep(positions: Ids, ids: Ids, samples: int) -> None:
    origin = 0
    for i in range(len(positions)):
        if uint64(positions[i] - origin) >= uint64(samples):
            origin = positions[i] - positions[i] % samples
        ids[i] = positions[i] - origin


@kernel
def uniform(positions: Ids, draws: Array, seed: Any, turn: int) -> None:
    """For each position, a row of numbers in [0, 1) for the transform that is number `turn` in its chain."""
    key = absorb(absorb(absorb(0, seed), _AUGMENT), turn)
    for i in range(len(positions)):
        own = absorb(key, absorb(0, positions[i]))
        for j in range(draws.shape[1]):
            draws[i, j] = (absorb(own, j) >> uint64(11)) / 2.0**53


def new_scratch() -> Array:
    """The working memory that `shuffle` needs."""
    return np.empty((2, LARGEST_TABLE), np.uint32)
