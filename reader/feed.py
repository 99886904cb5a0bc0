"""From the timeline to ready minibatches, a block at a time."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple, TypeAlias

from reader.dtypes import Ids
from reader.minibatch import Minibatch
from reader.pipeline import Pipeline
from reader.timeline import Run, Schedule, Shard, positions_of

# Any more, and making a block's minibatches sets off the garbage collector.
_MOST_STEPS = 512

Blocks: TypeAlias = Generator[tuple[list[Run], list[Minibatch]]]


class _Started(NamedTuple):
    runs: list[Run]
    ids: Ids
    work: Any


class Feed(NamedTuple):
    pipeline: Pipeline
    schedule: Schedule
    shard: Shard

    def blocks(self, epoch: int, position: int) -> Blocks:
        """The rest of an epoch. The device works ahead, but never into the next epoch, whose data may differ."""
        share = -(-self.schedule.minibatch_size // self.shard.ranks)
        steps = max(1, min(self.pipeline.device.block_rows // share, _MOST_STEPS))
        coming = self.schedule.blocks(epoch, position, steps)
        started: deque[_Started] = deque()
        depth = self.pipeline.device.depth
        if self.pipeline.read_ahead is not None:
            self.pipeline.read_ahead.begin(position, self.shard)
        while True:
            for runs in coming:
                started.append(self._start(runs, ahead=bool(started)))
                if len(started) > depth:
                    break
            if not started:
                return
            block = started.popleft()
            try:
                minibatches = self._finish(block)
            except Exception:
                if len(block.runs) > 1 or block.runs[0].steps > 1:
                    yield from self._up_to_fault(block.runs)
                raise
            yield block.runs, minibatches

    def _up_to_fault(self, runs: Iterable[Run]) -> Blocks:
        """A failed block again, step by step, so that the error comes at the minibatch it belongs to."""
        for start, size, steps in runs:
            for step in range(steps):
                single = [Run(start + step * size, size, 1)]
                try:
                    minibatches = self._finish(self._start(single, ahead=False))
                except Exception as error:
                    raise error from None
                yield single, minibatches

    def _start(self, runs: list[Run], *, ahead: bool) -> _Started:
        positions = positions_of(runs, self.shard, self.pipeline.order.lanes or 1)
        if self.pipeline.read_ahead is not None:
            self.pipeline.read_ahead.need(runs[0].start, runs[-1].stop)
        ids = self.pipeline.order.ids(positions)
        return _Started(runs, ids, self.pipeline.device.start(ids, positions, ahead=ahead))

    def _finish(self, block: _Started) -> list[Minibatch]:
        """Views of a block. Iterating over a reshaped array makes them faster than slicing does."""
        arrays = self.pipeline.device.finish(block.work).items()
        if self.pipeline.read_ahead is not None:
            self.pipeline.read_ahead.served(block.runs[-1].stop)
        minibatches: list[Minibatch] = []
        stop = 0
        for run in block.runs:
            _, size, steps = run
            share = size if self.shard.ranks == 1 else len(self.shard.share(size))
            rows = slice(stop, stop + steps * share)
            stop = rows.stop
            shared = block.ids, rows.start, share, size, self.schedule.sweep_ends(run)
            made = []
            for step in range(steps):
                minibatch = Minibatch()
                minibatch._run = shared
                minibatch._step = step
                made.append(minibatch)
            for name, array in arrays:
                if steps == 1:
                    minibatch[name] = array[rows]
                    continue
                for minibatch, view in zip(made, array[rows].reshape(steps, share, *array.shape[1:])):
                    minibatch[name] = view
            minibatches += made
        if export := self.pipeline.export:
            for minibatch in minibatches:
                minibatch.update({name: export(rows) for name, rows in minibatch.items()})
        return minibatches
