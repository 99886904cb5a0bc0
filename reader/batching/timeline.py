"""A reader's timeline: its order, and the way that it is cut into minibatches."""

from typing import Any, get_args

import numpy as np

from reader.batching.budgets import BudgetSchedule, Sweeps
from reader.batching.schedule import REQUEST_DATA_SIZE, Mode, Schedule
from reader.errors import ArgumentError
from reader.order import Order
from reader.schema import Count
from reader.sources.base import Medium, Source
from reader.support.arguments import one_of, whole_number
from reader.support.digests import digest
from reader.support.dtypes import Ids


class Timeline:
    """Gives the ids at any positions, and the schedule for any sizes."""

    def __init__(
        self, source: Source, order: Order, mode: Mode, count: Count | None, sort_by_length: bool | int, multiple: int
    ) -> None:
        """`multiple` is what padding rounds the length of a minibatch's sequences up to."""
        self.order, self._mode, self._multiple = order, one_of("minibatch_mode", mode, get_args(Mode)), multiple
        stated = source.schema.count if count is None else one_of("count", count, get_args(Count))
        self._has_sequences = source.schema.has_sequences
        self._count = (stated or "samples") if self._has_sequences else "rows"
        window = order.window or order.samples
        run = window if sort_by_length is True else sort_by_length
        sorted_runs = None if run is False else min(whole_number("sort_by_length", run, 1), window)
        self._sweeps, self._median_length = None, 0.0
        if self._has_sequences and (self._count != "rows" or sorted_runs):
            self._sweeps = Sweeps(order, self._lengths(source), sorted_runs)
            self._median_length = 0.0 if stated else float(np.median(self._sweeps.lengths))
        self.ids = self._sweeps.ids if self._sweeps else order.ids

    def _lengths(self, source: Source) -> Ids:
        if source.access.medium is Medium.USER_CODE:
            raise ArgumentError(
                "A data set's lengths are not known until its items are read, so it takes only count='rows' and no "
                "sort_by_length. Pass its sequences to sources.arrays for those."
            )
        if self._count != "rows" and self._mode != "partial":
            raise ArgumentError(
                f"minibatch_mode={self._mode!r} cannot go with sequences, which seldom fill a minibatch exactly. "
                "Use 'partial', or count='rows'."
            )
        lengths = source.lengths()
        assert lengths is not None
        return lengths

    def schedule(self, minibatch_size: int, epoch_size: int) -> Schedule:
        """How epochs of that size are cut into minibatches of that size."""
        size, sweeps = whole_number("minibatch_size", minibatch_size, 1), self._sweeps
        if sweeps is None or self._count == "rows":
            rows = self.order.samples
            schedule = Schedule(rows, rows if epoch_size == REQUEST_DATA_SIZE else epoch_size, size, self._mode)
            schedule.check_window(self.order.fixed_window)
            return schedule
        if size < self._median_length:
            raise ArgumentError(
                f"minibatch_size={size} counts the steps of sequences, and half of these have {self._median_length:g} "
                f"or more, so most minibatches would be one row. Pass count='rows' for {size} sequences each, "
                "count='samples' to count steps all the same, or count='padded' to count rows times the longest."
            )
        epoch_size = sweeps.samples if epoch_size == REQUEST_DATA_SIZE else epoch_size
        return BudgetSchedule(sweeps, epoch_size, size, self._multiple if self._count == "padded" else 0)

    def state(self) -> dict[str, Any]:
        """The part of a saved state that says what its position means."""
        state = self.order.state()
        if self._sweeps:
            state["lengths"] = digest(self._sweeps.lengths.astype("<i8").tobytes())
        if self._sweeps and self._sweeps.sorted_runs:
            state["sort_by_length"] = self._sweeps.sorted_runs
        if self._has_sequences and self._count == "rows":
            state["count"] = "rows"
        return state
