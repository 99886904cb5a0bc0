"""From the timeline to ready minibatches, a block at a time."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple, TypeAlias

from reader.minibatch import Minibatch
from reader.serving.pipeline import Pipeline
from reader.sources.sharded.storage import Unavailable
from reader.support.dtypes import Ids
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
        share = -(-self.schedule.usual_rows // self.shard.ranks)
        steps = max(1, min(self.pipeline.device.block_rows // share, _MOST_STEPS))
        coming = self.schedule.blocks(epoch, position, steps)
        started: deque[_Started] = deque()
        depth = self.pipeline.device.depth
        if self.pipeline.read_ahead is not None:
            self.pipeline.read_ahead.begin(position, self.schedule.usual_rows, self.shard)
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
            except Unavailable:
                raise
            except Exception:
                if len(block.runs) > 1 or block.runs[0].steps > 1:
                    yield from self._up_to_fault(block.runs)
                raise
            yield block.runs, minibatches

    def _up_to_fault(self, runs: Iterable[Run]) -> Blocks:
        """A failed block again, step by step, so that the error comes at the minibatch it belongs to."""
        for run in runs:
            for step in range(run.steps):
                single = [run._replace(start=run.start + step * run.size, steps=1)]
                try:
                    minibatches = self._finish(self._start(single, ahead=False))
                except Exception as error:
                    raise error from None
                yield single, minibatches

    def _start(self, runs: list[Run], *, ahead: bool) -> _Started:
        positions = positions_of(runs, self.shard, self.pipeline.timeline.order.lanes or 1)
        if self.pipeline.read_ahead is not None:
            self.pipeline.read_ahead.need(runs[0].start, runs[-1].stop)
        ids = self.pipeline.timeline.ids(positions)
        return _Started(runs, ids, self.pipeline.device.start(ids, positions, ahead=ahead))

    def _finish(self, block: _Started) -> list[Minibatch]:
        pipeline, shard = self.pipeline, self.shard
        columns = pipeline.device.finish(block.work)
        if pipeline.read_ahead is not None:
            pipeline.read_ahead.served(block.runs[-1].stop)
        minibatches, shares, first = [], [], 0
        for run in block.runs:
            _, size, steps, samples = run
            share = size if shard.ranks == 1 else len(shard.share(size))
            shared = block.ids, first, share, size, self.schedule.sweep_ends(run), samples or size
            shares.append((steps, share))
            first += steps * share
            for step in range(steps):
                minibatch = Minibatch()
                minibatch._run = shared
                minibatch._step = step
                minibatches.append(minibatch)
        for name, parts in pipeline.cutter.cut(columns, shares):
            export = pipeline.exports.get(name)
            for minibatch, part in zip(minibatches, map(export, parts) if export else parts):
                minibatch[name] = part
        return minibatches
