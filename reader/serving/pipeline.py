"""The one way from positions to minibatches: order, fetch, sample ops, collate, batch ops, export."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from reader.backends.base import Backend, Block
from reader.batching.schedule import Rank, Run, Schedule, single_steps
from reader.batching.timeline import Timeline
from reader.context import BlockContext
from reader.errors import Unavailable
from reader.execution.base import deferred, prefetched
from reader.serving.assembly import Assembler
from reader.serving.fetch import Fetcher
from reader.serving.prefetch import Prefetcher
from reader.serving.stream_guard import GuardedList, StreamGuard
from reader.support.dtypes import Ids
from reader.user_code.items import blamed_position

Served: TypeAlias = tuple[list[Run], list[Any]]
"""Some adjacent minibatches, and their positions."""

# Of a file that workers may read only while the consumer waits, this many blocks are made in one go.
_BURST_BLOCKS = 8
# A consumer that has changed its CUDA stream may soon do so again, which wastes the rest of a block.
_GROWING_STEPS = 1, 4, 16, 64


class Epoch(NamedTuple):
    """What one loop reads."""

    schedule: Schedule
    rank: Rank
    number: int


_Started: TypeAlias = tuple[list[Run], BlockContext, Callable[[], Block]]


class Pipeline:
    """Holds the stages that a reader builds once, and runs them for the rest of an epoch."""

    def __init__(
        self, timeline: Timeline, fetcher: Fetcher, prefetcher: Prefetcher, backend: Backend, assembler: Assembler
    ) -> None:
        self.timeline, self.backend, self.assembler = timeline, backend, assembler
        self._fetcher, self._prefetcher = fetcher, prefetcher
        self.stops_with_loop = prefetcher.stops_with_loop
        self._guard = StreamGuard(assembler.current_cuda_stream) if assembler.current_cuda_stream else None

    def new_ready(self) -> list[Any]:
        """A list for what `serve` gives. While it is false, the rest of the epoch must be served anew."""
        return GuardedList(self._guard) if self._guard else []

    def serve(self, epoch: Epoch, position: int) -> Iterator[Served]:
        """The rest of an epoch. Nothing is read ahead into the next, whose data may differ."""
        if self.assembler.at_hand_out:
            return self._finished_one_by_one(self.assembler.at_hand_out, epoch, position)
        if self._guard:
            return self._on_current_cuda_stream(self._guard, epoch, position)
        return self._blocks(epoch, position)

    def minibatch_of(self, schedule: Schedule, ids: Ids, positions: Ids, seed: int) -> Any:
        """One minibatch of rows that the caller has chosen, in place of the order."""
        context = BlockContext(ids, positions, seed, [(1, len(ids))])
        block = self._prefetcher.start(context, ahead=False)()
        return self.assembler.minibatches(schedule, [Run(0, len(ids), 1)], context, block)[0]

    def cancel(self) -> None:
        """Give up what `serve` has started."""
        self._prefetcher.end_loop()

    def close(self) -> None:
        """Stop the workers and give back spare memory."""
        self.cancel()
        self._fetcher.close()
        self.backend.close()
        self._prefetcher.close()

    # Blocks of many minibatches

    def _blocks(self, epoch: Epoch, position: int, most_steps: Iterable[int] = ()) -> Iterator[Served]:
        """`most_steps` limits the first blocks."""
        schedule, rank, number = epoch
        steps, depth = self._prefetcher.pace(-(-schedule.usual_rows // rank.total))
        self._fetcher.begin(position, schedule.usual_rows, rank)
        blocks = schedule.blocks(number, position, itertools.chain(map(min, most_steps, steps), steps))
        if self._prefetcher.only_while_waiting:
            return self._in_bursts(epoch, blocks, depth)
        return self._in_order(epoch, blocks, depth)

    def _in_order(self, epoch: Epoch, blocks: Iterable[list[Run]], depth: int) -> Iterator[Served]:
        starting = map(self._start, itertools.repeat(epoch), blocks, itertools.count())
        started = prefetched(starting, lambda: depth)
        if depth and self.backend.sends_blocks:
            started = prefetched(map(self._send, started), lambda: 1)
        for block in started:
            runs = block[0]
            try:
                minibatches = self._finish(epoch, block)
            except Unavailable:  # Every minibatch would wait as long for the same server.
                raise
            except Exception as error:
                if len(runs) > 1 or runs[0].steps > 1:
                    yield from self._up_to_fault(epoch, runs, blamed_position(error))
                raise
            yield runs, minibatches

    def _in_bursts(self, epoch: Epoch, blocks: Iterator[list[Run]], depth: int) -> Iterator[Served]:
        """Leaves no work running between two calls of the consumer."""
        while burst := list(itertools.islice(blocks, _BURST_BLOCKS)):
            done: list[Served] = []
            try:
                done.extend(self._in_order(epoch, burst, depth))
            except Exception:
                self.cancel()
                yield from done
                raise
            done.reverse()
            while done:
                yield done.pop()

    def _up_to_fault(self, epoch: Epoch, runs: list[Run], position: int | None) -> Iterator[Served]:
        """A failed block again, step by step, so that the error comes at the minibatch it belongs to."""
        for run in itertools.takewhile(lambda run: position is None or run.stop <= position, single_steps(runs)):
            try:
                minibatches = self._finish(epoch, self._start(epoch, [run], 0))
            except Exception as error:
                raise error from None
            yield [run], minibatches

    def _start(self, epoch: Epoch, runs: list[Run], earlier_blocks: int) -> _Started:
        context = self.backend.context(self.timeline, runs, epoch.rank)
        self._fetcher.need(runs[0].start, runs[-1].stop)
        return runs, context, self._prefetcher.start(context, ahead=earlier_blocks > 0)

    def _send(self, block: _Started) -> _Started:
        runs, context, result = block
        return runs, context, deferred(lambda: self.backend.send(result()))

    def _finish(self, epoch: Epoch, block: _Started) -> list[Any]:
        runs, context, result = block
        minibatches = self.assembler.minibatches(epoch.schedule, runs, context, result())
        self._fetcher.served(runs[-1].stop)
        return minibatches

    # What must happen just as a minibatch is handed out

    def _finished_one_by_one(self, finish: Callable[[Any, int], Any], epoch: Epoch, position: int) -> Iterator[Served]:
        for runs, minibatches in self._blocks(epoch, position):
            for run, minibatch in zip(single_steps(runs), minibatches):
                yield [run], [finish(minibatch, run.start + epoch.rank.share(run.size).start)]

    def _on_current_cuda_stream(self, guard: StreamGuard, epoch: Epoch, position: int) -> Iterator[Served]:
        """A block is safe only on the CUDA stream that wrote it, so after a change the rest is made again."""
        while True:
            for served in self._blocks(epoch, position, _GROWING_STEPS if guard.follow() else ()):
                if guard.current() != guard.written_on:
                    position = served[0][0].start
                    self.cancel()
                    break
                yield served
            else:
                return
