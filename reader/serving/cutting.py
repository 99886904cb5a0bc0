"""A block's rows as the streams of its minibatches, with no copy but for padding."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.native.segments import copy_runs, offsets_of, rebased
from reader.sources.base import Stream
from reader.sources.ragged import Sequences, Sparse, scipy_sparse
from reader.support.dtypes import Array, DType, Ids
from reader.transforms import Plan
from reader.transforms.base import Unpacking


class Cutter:
    def __init__(self, plans: Mapping[str, Plan]) -> None:
        steps = {name: plan[0] for name, plan in plans.items() if isinstance(plan[0], Unpacking)}
        self._paddings = {name: step.padding for name, step in steps.items() if step.form.sequence}
        self.companions = {name: f"{name}_{'lengths' if pad else 'offsets'}" for name, pad in self._paddings.items()}
        """For each stream of sequences, the one that tells them apart."""
        for taken in set(self.companions.values()) & set(plans):
            raise ArgumentError(f"The name {taken!r} is needed to tell sequences apart. Rename that stream.")
        self.streams = (
            *(plan[-1].output for plan in plans.values()),
            *(Stream(name, (), np.dtype(np.int64)) for name in self.companions.values()),
        )

    def cut(self, block: Mapping[str, Any], shares: list[tuple[int, int]]) -> Iterator[tuple[str, Iterable[Any]]]:
        """Each stream's name and its part of each minibatch. `shares` has, for each run, its steps and their rows."""
        companions, bounds = [], None
        for name, column in block.items():
            if type(column) is not Sparse and type(column) is not Sequences:
                yield name, _views(column, shares)
                continue
            if bounds is None:
                steps, rows = np.array(shares).T
                bounds = offsets_of(rows.repeat(steps))
            if type(column) is Sparse:
                yield name, _matrices(column, bounds)
            elif isinstance(column, Sequences) and (padding := self._paddings[name]):
                yield name, _padded(column, bounds, *padding)
                companions.append((self.companions[name], _slices(column.lengths, bounds)))
            elif isinstance(column, Sequences):
                split = _matrices if type(column.samples) is Sparse else _slices
                yield name, split(column.samples, column.offsets[bounds])
                companions.append((self.companions[name], _own_offsets(column.offsets, bounds, np.int64)))
        yield from companions


def _views(array: Any, shares: list[tuple[int, int]]) -> list[Any]:
    """Iterating over a reshaped array makes them faster than slicing does."""
    views, start = [], 0
    for steps, rows in shares:
        part, start = array[start : start + steps * rows], start + steps * rows
        if steps == 1:
            views.append(part)
        else:
            views.extend(part.reshape(steps, rows, *array.shape[1:]))
    return views


def _slices(array: Any, bounds: Ids) -> list[Any]:
    return [array[start:stop] for start, stop in pairwise(bounds.tolist())]


def _own_offsets(offsets: Ids, bounds: Ids, dtype: Any) -> list[Array]:
    return _slices(rebased(offsets, bounds, dtype), bounds + np.arange(len(bounds)))


@lru_cache(256)
def _blank(rows: int, width: int, dtype: DType) -> tuple[Any, dict[str, Any]]:
    blank = scipy_sparse().csr_array((rows, width), dtype=dtype)
    return type(blank), vars(blank)


def _matrices(column: Any, bounds: Ids) -> list[Any]:
    """Each is a blank with its three arrays replaced, since SciPy's constructor takes longer than the gather."""
    indices = column.indices if len(column.indices) < 2**31 else column.indices.astype(np.int64)
    edges, width, values, matrices = column.offsets[bounds].tolist(), column.width, column.values, []
    dtype = values.dtype
    for (start, stop), indptr in zip(pairwise(edges), _own_offsets(column.offsets, bounds, indices.dtype)):
        kind, blank = _blank(len(indptr) - 1, width, dtype)
        matrix = object.__new__(kind)
        matrix.__dict__ = {**blank, "data": values[start:stop], "indices": indices[start:stop], "indptr": indptr}
        matrices.append(matrix)
    return matrices


def _padded(column: Sequences, bounds: Ids, value: float, multiple: int) -> list[Array]:
    lengths, counts, shape = column.lengths, np.diff(bounds), column.samples.shape[1:]
    times = np.zeros(len(counts), np.int64)
    times[counts > 0] = np.maximum.reduceat(lengths, bounds[:-1][counts > 0])
    times += -times % multiple
    targets = offsets_of(times.repeat(counts))
    out, gaps = np.empty((targets[-1], *shape), column.dtype), np.diff(targets) - lengths
    padding = np.full((gaps.max(initial=0), *shape), value, column.dtype)
    copy_runs(column.samples, column.offsets[:-1], lengths, out, targets)
    copy_runs(padding, np.zeros_like(gaps), gaps, out, targets[:-1] + lengths)
    sizes = zip(_slices(out, targets[bounds]), counts.tolist(), times.tolist())
    return [part.reshape(count, time, *shape) for part, count, time in sizes]
