"""One pass over an epoch, which always knows the first position that it has not handed out."""

import os
import time
from collections.abc import Callable

from reader.errors import LoopError
from reader.minibatch import Minibatch
from reader.serving.feed import Blocks, Feed
from reader.timeline import Run


class _ReadyFor(list[Minibatch]):
    """Looks empty once the caller has moved to another CUDA stream, so that the rest is made again on that one."""

    def __init__(self, consumer: Callable[[], int]) -> None:
        self._consumer, self._bound = consumer, 0

    def bind(self) -> None:
        self._bound = self._consumer()

    def __bool__(self) -> bool:
        return len(self) > 0 and self._consumer() == self._bound


class Loop:
    """Consumers pop from `ready` and call `refill` when it is empty, so a step costs no bookkeeping."""

    def __init__(self, feed: Feed, epoch: int, offset: int) -> None:
        schedule = feed.schedule
        schedule.check_epoch(epoch)
        self.schedule, self.epoch = schedule, epoch
        consumer = feed.pipeline.device.consumer
        self.ready: list[Minibatch] = _ReadyFor(consumer) if consumer else []
        self.left_at: int | None = None
        """Where a `for` was left early."""
        self.waited = 0.0
        self._feed = feed
        self._start = schedule.position(epoch, offset)
        self._runs = [Run(self._start, 0, 0)]
        self._blocks: Blocks | None = None
        self._pid = 0
        self._over = self._replaced = False

    @property
    def position(self) -> int:
        waiting = len(self.ready)
        for start, size, steps, _ in reversed(self._runs):
            if waiting <= steps:
                return start + size * (steps - waiting)
            waiting -= steps
        raise AssertionError("more minibatches are ready than their block holds")

    @property
    def touched(self) -> bool:
        return self._over or self.position != self._start

    @property
    def finished(self) -> bool:
        return self._over or not self.schedule.has_more(self.epoch, self.position)

    def refill(self) -> bool:
        """False at the epoch's end. After an error, the next call tries the same minibatch again."""
        if self._replaced:
            raise LoopError(
                "This loop was ended by a newer one, by set_epoch or by load_state_dict. "
                "A reader has one cursor: use a second reader for a loop within a loop."
            )
        if self._over:
            return False
        if isinstance(self.ready, _ReadyFor):
            if len(self.ready):
                self.pause()
            self.ready.bind()
        # A forked child has none of the threads that were working on the parent's blocks.
        if self._blocks is None or self._pid != os.getpid():
            self._pid = os.getpid()
            self._blocks = self._feed.blocks(self.epoch, self.position)
        began = time.perf_counter()
        try:
            block = next(self._blocks, None)
            self.waited += time.perf_counter() - began
            if block is None:
                self._over, self._blocks = True, None
                return False
            # No call stands between these two, so Ctrl-C cannot part them.
            self._runs, self.ready[:] = block[0], block[1][::-1]
        except BaseException:
            self.pause()
            raise
        return True

    def pause(self) -> None:
        """Stop working ahead, and let go of what was prepared. `refill` takes up the same position."""
        self._runs, self.ready[:] = [Run(self.position, 0, 0)], []
        if self._blocks is not None:
            self._blocks = None
            self._feed.pipeline.device.cancel()

    def replace(self) -> None:
        if not self._over:
            self._over = self.finished
            self._replaced = not self._over
            self.pause()
