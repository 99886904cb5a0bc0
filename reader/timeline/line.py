"""A reader's timeline: its order, the lengths of any sequences, and the way that it is cut."""

from typing import Any

from reader.errors import ArgumentError
from reader.support.arguments import whole_number
from reader.support.dtypes import Ids
from reader.timeline.order import Order
from reader.timeline.schedule import REQUEST_DATA_SIZE, Schedule
from reader.timeline.sequences import SequenceSchedule, Sweeps


class Timeline:
    def __init__(self, order: Order, lengths: Ids | None, mode: str, sort_by_length: Any) -> None:
        self.order, self._mode, self.sweeps = order, mode, None
        window = order.window or order.samples
        run = window if sort_by_length is True else sort_by_length
        run = None if run is False else min(whole_number("sort_by_length", run, 1), window)
        if lengths is not None:
            if mode != "partial":
                raise ArgumentError(
                    f"minibatch_mode={mode!r} cannot go with sequences, which seldom fill a minibatch exactly. "
                    "Use 'partial'."
                )
            self.sweeps = Sweeps(order, lengths, run)
        self.ids = self.sweeps.ids if self.sweeps else order.ids

    def schedule(self, minibatch_size: int, epoch_size: int) -> Schedule:
        order, sweeps = self.order, self.sweeps
        if epoch_size == REQUEST_DATA_SIZE:
            epoch_size = (sweeps or order).samples
        if sweeps:
            return SequenceSchedule(sweeps, epoch_size, minibatch_size, self._mode)
        return Schedule(order.samples, epoch_size, minibatch_size, self._mode)
