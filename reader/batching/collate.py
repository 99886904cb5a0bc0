"""Splits a block's columns into those of its minibatches, with no copy but for padding."""

import copy
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from reader.errors import ArgumentError
from reader.native.segments import copy_runs, offsets_of, rebased
from reader.schema import Stream
from reader.sources.ragged import Sequences, Sparse, scipy_sparse
from reader.support.dtypes import Array, DType, Ids
from reader.transforms.ops import Padding
from reader.transforms.plan import StreamPlan

Splitter: TypeAlias = Callable[[Any, int], Iterable[Any]]
"""Cuts an array into so many views with equally many rows."""


class Collator:
    """Serves a stream of sequences as two: its steps, and the offsets or lengths that tell the rows apart."""

    def __init__(self, plans: Mapping[str, StreamPlan], splitters: Mapping[str, Splitter]) -> None:
        """`splitters` are for the dense streams that have a quicker way than `unstacked`."""
        self._plans, self._splitters = plans, splitters
        self._ragged = {name for name, plan in plans.items() if any(plan.served_form)}
        self.companions = {
            name: f"{name}_{'lengths' if plan.padding else 'offsets'}"
            for name, plan in plans.items()
            if plan.served_form.sequence
        }
        for taken in set(self.companions.values()) & set(plans):
            raise ArgumentError(f"The name {taken!r} is needed to tell sequences apart. Rename that stream.")
        self.streams = (
            *(plan.served for plan in plans.values()),
            *(Stream(name, (), np.dtype(np.int64)) for name in self.companions.values()),
        )

    def split(self, block: Mapping[str, Any], shares: Sequence[tuple[int, int]]) -> Iterator[tuple[str, Iterable[Any]]]:
        """Each stream's name, and its part of each minibatch. `shares` are those of the block's context."""
        companions = []
        if self._ragged:
            steps, rows = np.array(shares).T
            bounds = offsets_of(rows.repeat(steps))
        for name, plan in self._plans.items():
            column = block[name]
            if name not in self._ragged:
                yield name, _views(column, shares, self._splitters.get(name, unstacked))
            elif not plan.served_form.sequence:
                yield name, _matrices(column, bounds)
            elif plan.padding:
                yield name, _padded(column, bounds, plan.padding)
                companions.append((self.companions[name], _slices(column.lengths, bounds)))
            else:
                split = _matrices if plan.served_form.sparse else _slices
                yield name, split(column.samples, column.offsets[bounds])
                companions.append((self.companions[name], _own_offsets(column.offsets, bounds, np.int64)))
        yield from companions


def unstacked(array: Any, steps: int) -> Iterable[Any]:
    """Equal parts. Iterating over a reshaped array makes them faster than slicing does."""
    # Counted, since an array's iterator ends by raising an error, which takes as long as ten views do.
    return islice(array.reshape((steps, len(array) // steps, *array.shape[1:])), steps)


def _views(array: Any, shares: Sequence[tuple[int, int]], split: Splitter) -> list[Any]:
    views, start = [], 0
    for steps, rows in shares:
        stop = start + steps * rows
        part, start = array[start:stop], stop
        if steps == 1:
            views.append(part)
        else:
            views.extend(split(part, steps))
    return views


def _slices(array: Any, bounds: Ids) -> list[Any]:
    return [array[start:stop] for start, stop in pairwise(bounds.tolist())]


def _own_offsets(offsets: Ids, bounds: Ids, dtype: Any) -> list[Array]:
    return _slices(rebased(offsets, bounds, dtype), bounds + np.arange(len(bounds)))


@lru_cache(256)
def _pickled_blanks(count: int, rows: int, width: int, dtype: DType) -> bytes:
    blank = scipy_sparse().csr_array((rows, width), dtype=dtype)
    blank.data = blank.indices = blank.indptr = None
    return pickle.dumps([copy.copy(blank) for _ in range(count)])


def _matrices(column: Sparse, bounds: Ids) -> list[Any]:
    """SciPy's constructor takes four times as long as gathering 32 rows, so copies of an empty matrix are filled."""
    indices = column.indices if len(column.indices) < 2**31 else column.indices.astype(np.int64)
    values, matrices = column.values, []
    for rows, alike in groupby(np.diff(bounds).tolist()):
        matrices += pickle.loads(_pickled_blanks(len(list(alike)), rows, column.width, values.dtype))
    edges, offsets = pairwise(column.offsets[bounds].tolist()), _own_offsets(column.offsets, bounds, indices.dtype)
    for matrix, (start, stop), indptr in zip(matrices, edges, offsets):
        matrix.data, matrix.indices, matrix.indptr = values[start:stop], indices[start:stop], indptr
    return matrices


def _padded(column: Sequences, bounds: Ids, padding: Padding) -> list[Array]:
    lengths, counts, shape = column.lengths, np.diff(bounds), column.samples.shape[1:]
    times = np.zeros(len(counts), np.int64)
    times[counts > 0] = np.maximum.reduceat(lengths, bounds[:-1][counts > 0])
    times += -times % padding.multiple
    targets = offsets_of(times.repeat(counts))
    out, gaps = np.empty((targets[-1], *shape), column.dtype), np.diff(targets) - lengths
    filler = np.full((gaps.max(initial=0), *shape), padding.value, column.dtype)
    copy_runs(column.samples, column.offsets[:-1], lengths, out, targets)
    copy_runs(filler, np.zeros_like(gaps), gaps, out, targets[:-1] + lengths)
    sizes = zip(_slices(out, targets[bounds]), counts.tolist(), times.tolist())
    return [part.reshape(count, time, *shape) for part, count, time in sizes]
