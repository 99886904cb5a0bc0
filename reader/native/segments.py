"""Runs of varying length within flat arrays."""

from typing import Any

import numpy as np

from reader.native.addresses import address_of, move, prefetch_run
from reader.native.jit import kernel
from reader.support.dtypes import Array, Ids

_AHEAD, _PREFETCHED_BYTES = 12, 1024


def offsets_of(lengths: Array) -> Ids:
    """Where each run starts if they are packed, and then where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def runs_at(offsets: Ids, rows: Ids) -> tuple[Ids, Ids]:
    """The starts and the lengths of some packed runs."""
    starts, lengths = np.empty((2, len(rows)), np.int64)
    _runs_at(offsets, rows, starts, lengths)
    return starts, lengths


@kernel
def _runs_at(offsets: Ids, rows: Ids, starts: Ids, lengths: Ids) -> None:
    for i in range(len(rows)):
        starts[i], lengths[i] = offsets[rows[i]], offsets[rows[i] + 1] - offsets[rows[i]]


def count_from(firsts: Ids, lengths: Ids) -> Ids:
    """Every index of each run."""
    out = np.empty(lengths.sum(), np.int64)
    _count_from(firsts, lengths, out)
    return out


@kernel
def _count_from(firsts: Ids, lengths: Ids, out: Ids) -> None:
    at = 0
    for run in range(len(firsts)):
        part = out[at : at + lengths[run]]
        for i in range(len(part)):
            part[i] = firsts[run] + i
        at += len(part)


def copy_runs(source: Array, starts: Ids, lengths: Ids, out: Array, targets: Ids) -> None:
    """Along the first axis of two contiguous arrays of one type."""
    if out.size and source.size:
        origin, target = (address_of(array.reshape(-1).view(np.uint8)) for array in (source, out))
        _copy_runs(origin, target, out.nbytes // len(out), starts, lengths, targets)


@kernel
def _copy_runs(source: Any, out: Any, unit: int, starts: Ids, lengths: Ids, targets: Ids) -> None:
    for run in range(len(starts)):
        later = min(run + _AHEAD, len(starts) - 1)
        prefetch_run(np.int64(source) + starts[later] * unit, min(lengths[later] * unit, _PREFETCHED_BYTES))
        move(np.int64(out) + targets[run] * unit, np.int64(source) + starts[run] * unit, lengths[run] * unit)


def rebased(offsets: Ids, bounds: Ids, dtype: Any) -> Array:
    """The offsets of each group of runs, counted from 0. Group g's are at `bounds[g] + g`, and end with its total."""
    out = np.empty(bounds[-1] + len(bounds) - 1, dtype)
    _rebase(offsets, bounds, out)
    return out


@kernel
def _rebase(offsets: Ids, bounds: Ids, out: Array) -> None:
    for group in range(len(bounds) - 1):
        origin = offsets[bounds[group]]
        for run in range(bounds[group], bounds[group + 1] + 1):
            out[run + group] = offsets[run] - origin


@kernel
def scatter(offsets: Ids, columns: Array, values: Array, out: Array) -> None:
    """Sparse rows into a matrix. A row is cleared just before it is filled, while that keeps it in the cache."""
    for row in range(len(out)):
        dense = out[row]
        for column in range(len(dense)):
            dense[column] = 0
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            dense[np.uint64(columns[at])] = values[at]
