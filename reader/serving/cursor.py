"""Where a reader stands on the timeline, and the rules by which loops, epochs and restored states move it."""

from typing import Any

from reader.errors import ArgumentError, StateError
from reader.launcher import Launcher
from reader.minibatch import Minibatch
from reader.serving.checkpoint import Place
from reader.serving.feed import Feed
from reader.serving.loop import Loop
from reader.serving.pipeline import Pipeline
from reader.support.arguments import whole_number
from reader.timeline import REQUEST_DATA_SIZE, Schedule, Shard


class _NoSize(ArgumentError, TypeError):
    """Also a TypeError, which is how `len` says that there is no length."""


class Cursor:
    def __init__(
        self, pipeline: Pipeline, minibatch_size: int | None, epoch_size: int, shard: Shard | str | None
    ) -> None:
        self._pipeline, self._epoch_size, self._shard = pipeline, epoch_size, shard
        self._schedule = None if minibatch_size is None else self._plan(minibatch_size, epoch_size)
        self._launcher = Launcher()
        # Where the next loop starts. While there is a loop, it knows better.
        self._epoch = self._offset = 0
        self._restored_epoch_size: int | None = None
        self._left = False
        """Whether this is the copy of a cursor whose `for` had been left early."""
        self._loop: Loop | None = None
        self._waited = 0.0
        self.ready: list[Minibatch] = []

    @property
    def schedule(self) -> Schedule:
        if self._schedule is None:
            raise _NoSize("There is no minibatch size yet. Pass minibatch_size, or call StartMinibatchLoop.")
        return self._schedule

    @property
    def epoch(self) -> int:
        if self._was_left:
            return (self._loop.epoch if self._loop else self._epoch) + 1
        return self._next()[0]

    @property
    def waited(self) -> float:
        return self._waited + (self._loop.waited if self._loop else 0.0)

    @property
    def place(self) -> Place:
        schedule = self._schedule
        sizes = (schedule.epoch_size, schedule.minibatch_size) if schedule else (None, None)
        return Place(*self._next(), *sizes)

    def set_epoch(self, epoch: int) -> None:
        restoring = self._keeps_restored(epoch)
        self._move(epoch, self._offset if restoring else 0, restoring=restoring)

    def start(self, minibatch_size: int, epoch: int, epoch_size: int | None, shard: Shard | str | None) -> None:
        epoch = whole_number("epoch", epoch)
        epoch_size = self._epoch_size if epoch_size is None else whole_number("epochSize", epoch_size, 1)
        schedule = self._plan(minibatch_size, epoch_size)
        if restoring := self._keeps_restored(epoch):
            _check_bounds(self._restored_epoch_size, schedule)
        offset = self._offset if restoring else 0
        # Built before anything changes, since it may refuse.
        loop = Loop(Feed(self._pipeline, schedule, self._launcher.resolve(shard)), epoch, offset)
        self._move(epoch, offset, restoring=restoring)
        self._schedule, self._epoch_size, self._shard = schedule, epoch_size, shard
        self._loop, self.ready = loop, loop.ready

    def restore(self, place: Place) -> None:
        schedule, epoch_size = self._schedule, self._epoch_size
        if schedule is None and place.minibatch_size and place.epoch_size:
            # This reader leaves its sizes to StartMinibatchLoop, so the saved ones hold until then.
            sweep = self._pipeline.timeline.schedule(place.minibatch_size, REQUEST_DATA_SIZE)
            if epoch_size == REQUEST_DATA_SIZE and sweep.epoch_size != place.epoch_size:
                epoch_size = place.epoch_size
            schedule = self._plan(place.minibatch_size, epoch_size)
        _check_bounds(place.epoch_size, schedule)
        self._move(place.epoch, place.offset, restoring=False)
        self._schedule, self._epoch_size, self._restored_epoch_size = schedule, epoch_size, place.epoch_size

    def current_loop(self) -> Loop:
        if self._loop is None:
            feed = Feed(self._pipeline, self.schedule, self._launcher.resolve(self._shard))
            self._loop = Loop(feed, self._epoch, self._offset)
            self.ready, self._left = self._loop.ready, False
        return self._loop

    def fresh_loop(self) -> Loop:
        """One that has handed out nothing."""
        if self._left or (self._loop and self._loop.touched):
            self._move((self._loop.epoch if self._loop else self._epoch) + 1, 0, restoring=False)
        return self.current_loop()

    def pause(self) -> None:
        if self._loop:
            self._loop.pause()

    def snapshot(self) -> tuple[Any, ...]:
        """What a copy in another process needs, to `adopt`."""
        place = self.place
        return place, self._epoch_size, self._shard, self._was_left and self.epoch != place.epoch

    def adopt(self, snapshot: tuple[Any, ...]) -> None:
        place, self._epoch_size, self._shard, left = snapshot
        self._schedule = place.minibatch_size and self._plan(place.minibatch_size, self._epoch_size)
        self._epoch, self._offset, self._left = place.epoch, place.offset, left
        self._restored_epoch_size = place.epoch_size if place.offset and not left else None

    @property
    def _was_left(self) -> bool:
        return self._loop.left_at == self._loop.position if self._loop else self._left

    def _plan(self, minibatch_size: int, epoch_size: int) -> Schedule:
        timeline = self._pipeline.timeline
        schedule = timeline.schedule(whole_number("minibatch_size", minibatch_size, 1), epoch_size)
        # Chunks move between windows, so none of their rows can be dropped every time.
        schedule.check_window(None if timeline.order.chunk else timeline.order.window)
        return schedule

    def _next(self) -> tuple[int, int]:
        """The epoch and offset of the first position that has not been handed out."""
        loop = self._loop
        if loop is None or not loop.touched:
            return self._epoch, self._offset
        if loop.finished:
            return loop.epoch + 1, 0
        return loop.epoch, loop.schedule.offset(loop.epoch, loop.position)

    def _keeps_restored(self, epoch: int) -> bool:
        restored = self._restored_epoch_size is not None and epoch == self._epoch
        return restored and not (self._loop and self._loop.touched)

    def _move(self, epoch: int, offset: int, *, restoring: bool) -> None:
        if self._loop:
            self._loop.replace()
            self._waited += self._loop.waited
        self._loop, self.ready, self._epoch, self._offset, self._left = None, [], epoch, offset, False
        if not restoring:
            self._restored_epoch_size = None


def _check_bounds(saved_epoch_size: int | None, schedule: Schedule | None) -> None:
    if schedule and saved_epoch_size not in (None, schedule.epoch_size):
        raise StateError(
            f"The state's epochs have other bounds: epoch_size was {saved_epoch_size} and is "
            f"{schedule.epoch_size} (minibatch_mode='full' rounds it up to a multiple of minibatch_size). "
            f"Use epoch_size={saved_epoch_size}, or call StartMinibatchLoop with it before loading."
        )
