"""Where a reader stands on the timeline, and the rules by which loops, epochs and restored states move it."""

import enum
import time
from collections.abc import Iterator
from typing import NamedTuple

from reader.batching.schedule import REQUEST_DATA_SIZE, Rank, Run, Schedule
from reader.errors import ArgumentError, LoopError, StateError
from reader.launcher import Launcher, RankOption
from reader.minibatch import Minibatch
from reader.serving.pipeline import Epoch, Pipeline, Served
from reader.support.arguments import whole_number
from reader.support.forks import PerProcess


class CursorState(NamedTuple):
    """The first sample that has not been handed out, and the sizes. In full mode `epoch_size` is rounded up."""

    epoch: int
    offset: int
    epoch_size: int | None
    minibatch_size: int | None


class Status(enum.Enum):
    """What has happened in the current epoch."""

    NEW = enum.auto()
    """Nothing has been handed out."""
    RESTORED = enum.auto()
    """As NEW, and starting this epoch keeps the position that was loaded."""
    READING = enum.auto()
    LEFT = enum.auto()
    """A `for` was left early, so the next one starts the next epoch."""
    ENDED = enum.auto()
    """The consumer has been told that there is no more."""


class _NoSize(ArgumentError, TypeError):
    """Also a TypeError, which is how `len` says that there is no length."""


class _Loop:
    """Tells an older `for` how it was ended."""

    cut_short = False


class Cursor:
    """Consumers pop from `ready` and call `refill` when it is false, so a step costs no bookkeeping."""

    def __init__(self, pipeline: Pipeline, minibatch_size: int | None, epoch_size: int, rank: RankOption) -> None:
        self._pipeline, self._launcher = pipeline, Launcher()
        self.epoch_size, self.rank = epoch_size, rank
        """As they were asked for."""
        self._schedule = None if minibatch_size is None else pipeline.timeline.schedule(minibatch_size, epoch_size)
        self.waited = 0.0
        self._coming = PerProcess[Iterator[Served]]()
        self._restored_epoch_size: int | None = None
        self._set(0, 0, Status.NEW)

    def _set(self, epoch: int, offset: int, status: Status) -> None:
        self._epoch, self._offset, self._loop = epoch, offset, _Loop()
        self._reading: Epoch | None = None
        position = self._schedule.position(epoch, offset) if self._schedule else 0
        self._runs: list[Run] = []
        self._paused_at = position
        """The position while there are no `_runs`."""
        self.ready: list[Minibatch] = self._pipeline.new_ready()
        """The last minibatches of `_runs`, in reverse."""
        self._status = status, position

    # Where it stands

    @property
    def position(self) -> int:
        """The first position that has not been handed out."""
        if not self._runs:
            return self._paused_at
        waiting = len(self.ready)
        for start, size, steps, _ in reversed(self._runs):
            if waiting <= steps:
                return start + size * (steps - waiting)
            waiting -= steps
        raise AssertionError("more minibatches are ready than their block holds")

    @property
    def status(self) -> Status:
        """The status that was last set holds until the next minibatch is handed out."""
        status, position = self._status
        return status if position == self.position else Status.READING

    @property
    def schedule(self) -> Schedule:
        if self._schedule is None:
            raise _NoSize("There is no minibatch size yet. Pass minibatch_size, or call StartMinibatchLoop.")
        return self._schedule

    @property
    def epoch(self) -> int:
        """The epoch that the next `for` gives after a `break`, and otherwise that of the next minibatch."""
        return self._epoch + (self.status is Status.LEFT or self._is_finished())

    def state(self) -> CursorState:
        schedule = self._schedule
        sizes = (schedule.epoch_size, schedule.minibatch_size) if schedule else (None, None)
        if schedule is None or self.status in (Status.NEW, Status.RESTORED):
            return CursorState(self._epoch, self._offset, *sizes)
        if self._is_finished():
            return CursorState(self._epoch + 1, 0, *sizes)
        return CursorState(self._epoch, schedule.offset(self._epoch, self.position), *sizes)

    def _is_finished(self) -> bool:
        status = self.status
        if status in (Status.READING, Status.LEFT):
            return not self.schedule.has_more(self._epoch, self.position)
        return status is Status.ENDED

    # Moving it

    def set_epoch(self, epoch: int) -> None:
        self._move(epoch, *self._start_of(epoch))

    def rewind(self, epoch: int) -> None:
        """Move to the start of `epoch`, even if a position in it was loaded."""
        self._move(epoch, 0, Status.NEW)

    def start(self, minibatch_size: int, epoch: int, epoch_size: int | None, rank: RankOption) -> None:
        """As `set_epoch`, with sizes and a rank that stay in force. A refusal changes nothing."""
        epoch = whole_number("epoch", epoch)
        epoch_size = self.epoch_size if epoch_size is None else whole_number("epochSize", epoch_size, 1)
        schedule, (offset, status) = self._pipeline.timeline.schedule(minibatch_size, epoch_size), self._start_of(epoch)
        if status is Status.RESTORED:
            _check_bounds(self._restored_epoch_size, schedule)
        reading = self._checked(schedule, rank, epoch)
        self._end_loop()
        self._schedule, self.epoch_size, self.rank = schedule, epoch_size, rank
        self._set(epoch, offset, status)
        self._reading = reading

    def restore(self, state: CursorState) -> None:
        schedule, epoch_size, timeline = self._schedule, self.epoch_size, self._pipeline.timeline
        if schedule is None and state.minibatch_size and state.epoch_size:
            # This reader leaves its sizes to StartMinibatchLoop, so the saved ones hold until then.
            schedule = timeline.schedule(state.minibatch_size, epoch_size)
            if epoch_size == REQUEST_DATA_SIZE and schedule.epoch_size != state.epoch_size:
                schedule, epoch_size = timeline.schedule(state.minibatch_size, state.epoch_size), state.epoch_size
        _check_bounds(state.epoch_size, schedule)
        self._end_loop()
        self._schedule, self.epoch_size, self._restored_epoch_size = schedule, epoch_size, state.epoch_size
        self._set(state.epoch, state.offset, Status.RESTORED if state.epoch_size else Status.NEW)

    def leave(self) -> None:
        """Note that a `for` was left here."""
        self._status = Status.LEFT, self.position

    def _start_of(self, epoch: int) -> tuple[int, Status]:
        keeps = epoch == self._epoch and self.status is Status.RESTORED
        return (self._offset, Status.RESTORED) if keeps else (0, Status.NEW)

    def _move(self, epoch: int, offset: int, status: Status) -> None:
        self._end_loop()
        self._set(epoch, offset, status)

    def _end_loop(self) -> None:
        if self._status[0] is not Status.ENDED:
            self._loop.cut_short = not self._is_finished()
            self.pause()

    def _checked(self, schedule: Schedule, rank: RankOption, epoch: int) -> Epoch:
        resolved: Rank = self._launcher.resolve(rank)
        schedule.check_epoch(epoch)
        return Epoch(schedule, resolved, epoch)

    # Reading

    def begin_loop(self) -> None:
        """Stand where a `for` starts: in this epoch if nothing of it has been handed out, and otherwise in the next."""
        if self.status not in (Status.NEW, Status.RESTORED):
            self._move(self._epoch + 1, 0, Status.NEW)
        self._reading = self._reading or self._checked(self.schedule, self.rank, self._epoch)

    def iterate(self) -> Iterator[Minibatch]:
        # Here too, since set_epoch or load_state_dict may come between iter() and the first next().
        self.begin_loop()
        loop, ready = self._loop, self.ready
        try:
            while ready or (loop is self._loop and self.refill()):
                yield ready.pop()
        except GeneratorExit:
            if loop is self._loop and self._status[0] is not Status.ENDED:
                self.leave()
                if self._pipeline.stops_with_loop:
                    self.pause()
            raise
        if loop.cut_short:
            raise LoopError(
                "This loop was ended by a newer one, by set_epoch or by load_state_dict. "
                "A reader has one cursor: use a second reader for a loop within a loop."
            )

    def refill(self) -> bool:
        """Fill `ready`, or return False at the epoch's end. After an error, the next call tries the same minibatch."""
        if self._status[0] is Status.ENDED:
            return False
        if len(self.ready):  # The pipeline has withdrawn them.
            self.pause()
        coming, began = self._coming.get(self._serve), time.perf_counter()
        try:
            served = next(coming, None)
            self.waited += time.perf_counter() - began
            if served is None:
                self.pause()
                self._status = Status.ENDED, self._paused_at
                return False
            # No call stands between these two, so Ctrl-C cannot part them.
            self._runs, self.ready[:] = served[0], served[1][::-1]
        except BaseException:
            self.pause()
            raise
        return True

    def _serve(self) -> Iterator[Served]:
        self._reading = self._reading or self._checked(self.schedule, self.rank, self._epoch)
        return self._pipeline.serve(self._reading, self.position)

    def pause(self) -> None:
        """Stop working ahead, and let go of what was prepared. `refill` takes up the same position."""
        self._paused_at, self._runs, self.ready[:] = self.position, [], []
        if self._coming.pop() is not None:
            self._pipeline.cancel()


def _check_bounds(saved_epoch_size: int | None, schedule: Schedule | None) -> None:
    if schedule and saved_epoch_size not in (None, schedule.epoch_size):
        raise StateError(
            f"The state's epochs have other bounds: epoch_size was {saved_epoch_size} and is "
            f"{schedule.epoch_size} (minibatch_mode='full' rounds it up to a multiple of minibatch_size). "
            f"Use epoch_size={saved_epoch_size}, or call StartMinibatchLoop with it before loading."
        )
