"""Cuts sequences into minibatches by a budget. Positions count sequences, but the sizes count their steps."""

import itertools
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from reader.batching.schedule import Run, Schedule
from reader.errors import ArgumentError
from reader.native.jit import kernel
from reader.native.segments import offsets_of
from reader.order import Order
from reader.support.dtypes import Array, Ids

_CUTS_AT_ONCE = 1024


class Sweeps:
    """Each sweep's order and where its sequences start. A sweep costs a pass over the lengths, so the last are kept."""

    def __init__(self, order: Order, lengths: Ids, sorted_runs: int | None) -> None:
        if not order.permutes:
            raise ArgumentError(
                "An order that repeats rows, such as replacement=True, cannot go with sequences whose lengths count: "
                "seeking would have to replay every draw. Pass count='rows', and no sort_by_length."
            )
        # An empty sequence counts as one sample, so that each starts at a sample of its own.
        self.lengths = np.maximum(lengths, 1).astype(np.min_scalar_type(int(lengths.max())))
        self.count, self.samples = len(lengths), int(self.lengths.sum(dtype=np.int64))
        self._order, self.sorted_runs = order, sorted_runs
        self._sweep = lru_cache(2)(partial(_lay_out, order, self.lengths, sorted_runs))

    def starts(self, sweep: int) -> Ids:
        return self._sweep(sweep * self._order.reshuffles)[1]

    def ids(self, positions: Ids) -> Ids:
        if not self.sorted_runs or not len(positions):
            return self._order.ids(positions)
        sweeps, ids = np.divmod(positions, self.count)
        for sweep in range(sweeps.min(), sweeps.max() + 1):
            ids[sweeps == sweep] = self._sweep(sweep * self._order.reshuffles)[0][ids[sweeps == sweep]]
        return ids


def _lay_out(order: Order, lengths: Array, sorted_runs: int | None, sweep: int) -> tuple[Ids, Ids]:
    ids = order.ids(np.arange(sweep * len(lengths), (sweep + 1) * len(lengths), dtype=np.int64))
    if not sorted_runs:
        return ids[:0].copy(), offsets_of(lengths[ids])
    index, window = np.arange(len(ids)), order.window or len(ids)
    # A run is a row of a matrix. One that its window cuts short is filled up with 0, which sorts last either way.
    cells = index + index // window * (-window % sorted_runs)
    keys = np.zeros((cells[-1] // sorted_runs + 1, sorted_runs), lengths.dtype)
    keys.ravel()[cells] = lengths[ids]
    # Every other run descends, or else a minibatch that spans two would pad the shortest to the longest.
    keys[::2], keys[1::2] = keys[::2] - 1, ~keys[1::2]
    ids = ids[index + (np.argsort(keys, kind="stable") - np.arange(sorted_runs)).ravel()[cells]]
    return ids, offsets_of(lengths[ids])


@kernel
def _cut(starts: Ids, first: int, stop: int, budget: int, multiple: int, bounds: Ids, costs: Ids) -> int:
    """Write where minibatches begin and end and what they cost, as far as there is room, and count them."""
    count, bounds[0] = 0, first
    while first < stop and count + 1 < len(bounds):
        last, longest = first, 0
        while last < stop:
            cost = starts[last + 1] - starts[first]
            if multiple:
                longest = max(longest, starts[last + 1] - starts[last])
                cost = (last + 1 - first) * (longest + -longest % multiple)
            if cost > budget and last > first:
                break
            costs[count], last = cost, last + 1
        count, first = count + 1, last
        bounds[count] = last
    return count


class BudgetSchedule(Schedule):
    """A minibatch takes sequences while they fit. One that is too long goes alone."""

    def __init__(self, sweeps: Sweeps, epoch_size: int, minibatch_size: int, multiple: int) -> None:
        """Unless `multiple` is 0, padding counts: each row costs the longest length, rounded up to a multiple of it."""
        super().__init__(sweeps.count, epoch_size, minibatch_size, "partial")
        self._sweeps, self._multiple = sweeps, multiple
        self.usual_rows = max(1, minibatch_size * sweeps.count // sweeps.samples)
        self._end = self._steps = -1, 0

    def position(self, epoch: int, offset: int) -> int:
        """Of the first sequence that starts there or later."""
        sweep, sample = divmod(epoch * self.epoch_size + offset, self._sweeps.samples)
        return sweep * self.samples + (sample and int(self._sweeps.starts(sweep).searchsorted(sample)))

    def offset(self, epoch: int, position: int) -> int:
        sweep, index = divmod(position, self.samples)
        within = index and int(self._sweeps.starts(sweep)[index])
        return sweep * self._sweeps.samples + within - epoch * self.epoch_size

    def has_more(self, epoch: int, position: int) -> bool:
        return position < self._stop(epoch)

    def steps(self, epoch: int) -> int:
        if self._steps[0] != epoch:
            self._steps = epoch, sum(len(bounds) - 1 for _, bounds, _ in self._cuts(epoch, self.position(epoch, 0)))
        return self._steps[1]

    def runs(self, epoch: int, position: int) -> Iterator[Run]:
        for origin, bounds, costs in self._cuts(epoch, position):
            columns = (bounds[:-1] + origin).tolist(), np.diff(bounds).tolist(), costs.tolist()
            yield from map(Run, *columns[:2], itertools.repeat(1), columns[2])

    def blocks(self, epoch: int, position: int, sizes: Iterator[int]) -> Iterator[list[Run]]:
        runs = self.runs(epoch, position)
        return iter(lambda: list(itertools.islice(runs, next(sizes))), [])

    def _stop(self, epoch: int) -> int:
        if self._end[0] != epoch:
            self._end = epoch, self.position(epoch + 1, 0)
        return self._end[1]

    def _cuts(self, epoch: int, position: int) -> Iterator[tuple[int, Ids, Ids]]:
        """A sweep's first position, some minibatches' bounds within it, and their costs."""
        stop = self._stop(epoch)
        while position < stop:
            sweep, first = divmod(position, self.samples)
            origin, (bounds, costs) = position - first, np.empty((2, _CUTS_AT_ONCE), np.int64)
            starts, last = self._sweeps.starts(sweep), min(stop - origin, self.samples)
            count = _cut(starts, first, last, self.minibatch_size, self._multiple, bounds, costs)
            yield origin, bounds[: count + 1], costs[:count]
            position = origin + int(bounds[count])
