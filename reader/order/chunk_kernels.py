"""The integer arithmetic of the chunked order. A stored format, specified in docs/stored-formats.md.

1. A sweep shuffles the chunks. A row's *index* is where that puts it on the timeline.
2. The shuffled chunks are cut into windows.
3. Position p belongs to one of the lanes, by p mod lanes. Each lane gets one run of its window's indices.
4. A lane serves its run in shuffled order.

So the rows that adjacent lanes need of a window are one run of indices, and a few runs of the file.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from reader.native.jit import inline, kernel
from reader.order.shuffles import absorb, offsets_in_window, shuffle
from reader.support.dtypes import Array, Ids

_CHUNKS, _SHORT_CHUNK, _LANES = uint64(4), uint64(5), uint64(6)


class Chunking(NamedTuple):
    samples: int
    chunk: int
    window: int
    """The most chunks in one."""


@functools.cache
def lane_residues(lanes: int) -> Ids:
    """Each lane's value of p mod lanes.

    The digits are reversed, so that any run of positions falls evenly on the halves, quarters, ... of the lanes.
    """
    residues, weight = np.zeros(1, np.int64), 1
    while weight < lanes:
        prime = next(factor for factor in range(2, lanes + 1) if lanes // weight % factor == 0)
        residues, weight = (residues[:, None] + weight * np.arange(prime)).ravel(), weight * prime
    return residues


@inline
def _sweep_key(seed: Any, purpose: Any, sweep: int) -> Any:
    return absorb(absorb(absorb(0, seed), purpose), sweep)


@inline
def _short_slot(chunking: Chunking, seed: Any, sweep: int) -> Any:
    """How many whole chunks come before the short one."""
    return int64(_sweep_key(seed, _SHORT_CHUNK, sweep) % uint64(chunking.samples // chunking.chunk + 1))


@inline
def _window(position: int, chunking: Chunking, seed: Any) -> tuple[int, int]:
    samples, chunk, window = chunking
    sweep, offset = divmod(position, samples)
    short, lack = _short_slot(chunking, seed, sweep), -samples % chunk
    slot = (offset + lack if offset >= (short + 1) * chunk - lack else offset) // chunk
    chunks = (samples + lack) // chunk
    # Windows are of even sizes, since a small last one would be poorly mixed.
    size, larger = divmod(chunks, (chunks - 1) // window + 1)
    boundary = larger * (size + 1)
    first = slot - slot % (size + 1) if slot < boundary else slot - (slot - boundary) % size
    stop = first + size + (slot < boundary)
    start = first * chunk - lack * (first > short)
    return sweep * samples + start, stop * chunk - lack * (stop > short) - start


@kernel
def window_at(position: int, chunking: Chunking, seed: Any) -> tuple[int, int]:
    """The first position and the size of the window that holds `position`."""
    return _window(position, chunking, seed)


@inline
def _deal_lanes(runs: Array, residues: Ids, origin: int, size: int, key: Any) -> None:
    """For the lane of each of a window's first positions: its first index, its length, and a random turn."""
    lanes, index = len(residues), origin
    for residue in residues:
        lead = (residue - origin) % lanes
        length = size // lanes + (lead < size % lanes)
        runs[lead, 0], runs[lead, 1] = index, length
        runs[lead, 2] = absorb(absorb(key, lanes), lead) % uint64(max(length, 1))
        index += length


@kernel
def find_indices(
    positions: Ids, indices: Ids, chunking: Chunking, residues: Ids, seed: Any, scratch: Array, spare: Ids, runs: Array
) -> None:
    """`scratch` is uint32, 2 x LARGEST_TABLE. `spare` is LARGEST_TABLE + 1 long, and `runs` is lanes x 3."""
    lanes, start, dealt = len(residues), 0, -1
    while start < len(positions):
        origin, size = _window(positions[start], chunking, seed)
        key = absorb(_sweep_key(seed, _LANES, origin // chunking.samples), origin % chunking.samples)
        if origin != dealt:
            _deal_lanes(runs, residues, origin, size, key)
            dealt = origin
        count = offsets_in_window(positions[start:], indices[start:], origin, size)
        offsets, leads, longest = indices[start : start + count], spare[1:], (size - 1) // lanes + 1
        for i in range(count):
            step, leads[i] = divmod(uint64(offsets[i]), uint64(lanes))
            turned, length = int64(step) + runs[leads[i], 2], runs[leads[i], 1]
            offsets[i] = turned - length * (turned >= length)
        # All lanes share one permutation, so that it vectorises. One that is a row shorter takes a second step.
        spare[0] = longest - 1
        shuffle(spare[:1], longest, absorb(key, 0), scratch)
        shuffle(offsets, longest, absorb(key, 0), scratch)
        for i in range(count):
            offsets[i] = runs[leads[i], 0] + (offsets[i] if offsets[i] < runs[leads[i], 1] else spare[0])
        start += count


@kernel
def rows_at(indices: Ids, ids: Ids, chunking: Chunking, seed: Any, scratch: Array, spare: Ids) -> None:
    samples, chunk, _ = chunking
    whole, rest = divmod(samples, chunk)
    start = 0
    while start < len(indices):
        sweep = indices[start] // samples
        short = _short_slot(chunking, seed, sweep) * chunk
        count = offsets_in_window(indices[start:], ids[start:], sweep * samples, samples)
        slots = ids[start : start + count]
        for i in range(count):
            offset = slots[i]
            if short <= offset < short + rest:
                slots[i], spare[i] = 0, ~(offset - short)
            else:
                slots[i], spare[i] = divmod(uint64(offset - rest * (offset >= short)), uint64(chunk))
        shuffle(slots, whole, _sweep_key(seed, _CHUNKS, sweep), scratch)
        for i in range(count):
            slots[i] = slots[i] * chunk + spare[i] if spare[i] >= 0 else whole * chunk + ~spare[i]
        start += count


@kernel
def lay_out(start: int, size: int, steps: int, first: int, residues: Ids, positions: Ids) -> None:
    """Of `steps` minibatches laid out lane by lane, as many rows from row `first` as fill `positions`."""
    lanes, share = len(residues), len(positions) // steps
    each, longer = divmod(size, lanes)
    # The pattern repeats as soon as a minibatch starts in the same lane again.
    period = min(steps, lanes // math.gcd(size, lanes))
    for step in range(period):
        origin = start + step * size
        phase, row = origin % lanes, -first
        for residue in residues:
            lead = residue - phase + lanes * (residue < phase)
            length = each + (lead < longer)
            for index in range(max(0, -row), min(length, share - row)):
                positions[step * share + row + index] = origin + lead + index * lanes
            row += length
    for i in range(period * share, len(positions)):
        positions[i] = positions[i - period * share] + period * size
