"""The one way from positions to minibatches: order, fetch, sample ops, collate, batch ops, export."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from reader.backends.base import Backend, Block
from reader.backends.cpu.builder import BlockBuilder
from reader.backends.export import Export
from reader.batching.collate import Collator
from reader.batching.schedule import Rank, Run, Schedule, positions_of, single_steps
from reader.batching.timeline import Timeline
from reader.context import BlockContext
from reader.errors import Unavailable
from reader.execution.base import prefetched
from reader.minibatch import Minibatch
from reader.serving.fetch import open_fetcher
from reader.serving.prefetch import Prefetcher
from reader.sources.base import Source
from reader.transforms.batch import BatchTransform
from reader.transforms.plan import Plans

Served: TypeAlias = tuple[list[Run], list[Minibatch]]
"""Some adjacent minibatches, and their positions."""

# Of a file that workers may read only while the consumer waits, this many blocks are made in one go.
_BURST_BLOCKS = 8


class Epoch(NamedTuple):
    """What one loop reads."""

    schedule: Schedule
    rank: Rank
    number: int


class _Started(NamedTuple):
    runs: list[Run]
    context: BlockContext
    result: Callable[[], Block]


class Pipeline:
    """Holds the stages that a reader builds once, and runs them for the rest of an epoch."""

    def __init__(
        self,
        source: Source,
        timeline: Timeline,
        plans: Plans,
        backend: Backend,
        batch_transform: BatchTransform | None,
        export: Export,
        on_host: Collection[str],
        num_workers: int | None,
    ) -> None:
        self.timeline, self.backend, self.collator = timeline, backend, Collator(plans)
        self._fetcher = open_fetcher(source, timeline.order, works_ahead=num_workers != 0)
        builder = BlockBuilder(source, backend.host_plans, backend.pools, self._fetcher.locate)
        self._prefetcher = Prefetcher(builder, source.access, backend, num_workers)
        self._batch_transform, self._export = batch_transform, export
        owners = {companion: name for name, companion in self.collator.companions.items()}
        self._staying = {
            name: type(export)(None) for name, *_ in self.collator.streams if owners.get(name, name) in on_host
        }
        self._converters = {
            name: self._staying.get(name, export).converter(
                dtype, sparse=name in plans and plans[name].served_form.sparse
            )
            for name, _, dtype in self.collator.streams
            if name not in backend.device_streams and not batch_transform
        }

    def serve(self, epoch: Epoch, position: int) -> Iterator[Served]:
        """The rest of an epoch. Nothing is read ahead into the next, whose data may differ."""
        if self._batch_transform:
            return self._transformed(self._batch_transform, epoch, position)
        if self._export.gpu is not None:
            return self._on_current_cuda_stream(epoch, position)
        return self._blocks(epoch, position)

    def cancel(self) -> None:
        """Give up what `serve` has started."""
        self._prefetcher.cancel()

    def close(self) -> None:
        """Stop the workers and give back spare memory."""
        self.cancel()
        self._fetcher.close()
        self.backend.close()
        self._prefetcher.close()

    # Blocks of many minibatches

    def _blocks(self, epoch: Epoch, position: int) -> Iterator[Served]:
        schedule, rank, number = epoch
        steps, depth = self._prefetcher.pace(-(-schedule.usual_rows // rank.total))
        self._fetcher.begin(Run(position, schedule.usual_rows, 1), rank)
        blocks = schedule.blocks(number, position, steps)
        if self._prefetcher.only_while_waiting:
            return self._in_bursts(epoch, blocks, depth)
        return self._in_order(epoch, blocks, depth)

    def _in_order(self, epoch: Epoch, blocks: Iterable[list[Run]], depth: int) -> Iterator[Served]:
        starting = (self._start(epoch, runs, ahead=index > 0) for index, runs in enumerate(blocks))
        for block in prefetched(starting, depth):
            try:
                minibatches = self._finish(epoch, block)
            except Unavailable:  # Every minibatch would wait as long for the same server.
                raise
            except Exception:
                if len(block.runs) > 1 or block.runs[0].steps > 1:
                    yield from self._up_to_fault(epoch, block.runs)
                raise
            yield block.runs, minibatches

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

    def _up_to_fault(self, epoch: Epoch, runs: list[Run]) -> Iterator[Served]:
        """A failed block again, step by step, so that the error comes at the minibatch it belongs to."""
        for run in single_steps(runs):
            try:
                minibatches = self._finish(epoch, self._start(epoch, [run], ahead=False))
            except Exception as error:
                raise error from None
            yield [run], minibatches

    def _start(self, epoch: Epoch, runs: list[Run], *, ahead: bool) -> _Started:
        order, rank = self.timeline.order, epoch.rank
        positions = positions_of(runs, rank, order.lanes)
        shares = [(steps, size if rank.total == 1 else len(rank.share(size))) for _, size, steps, _ in runs]
        context = BlockContext(self.timeline.ids(positions), positions, order.seed, shares)
        self._fetcher.need(runs[0].start, runs[-1].stop)
        return _Started(runs, context, self._prefetcher.start(context, ahead=ahead))

    def _finish(self, epoch: Epoch, block: _Started) -> list[Minibatch]:
        runs, context, result = block
        columns = self.backend.finish(context, result())
        self._fetcher.served(runs[-1].stop)
        minibatches, first = [], 0
        for run, (steps, rows) in zip(runs, context.shares):
            shared = context.ids, first, rows, run.size, epoch.schedule.sweep_ends(run), run.samples or run.size
            first += steps * rows
            for step in range(steps):
                minibatch = Minibatch()
                minibatch._run = shared
                minibatch._step = step
                minibatches.append(minibatch)
        for name, parts in self.collator.split(columns, context.shares):
            converter = self._converters.get(name)
            for minibatch, part in zip(minibatches, map(converter, parts) if converter else parts):
                minibatch[name] = part
        return minibatches

    # What must happen just as a minibatch is handed out

    def _one_by_one(self, epoch: Epoch, position: int) -> Iterator[tuple[Run, Minibatch]]:
        for runs, minibatches in self._blocks(epoch, position):
            yield from zip(single_steps(runs), minibatches)

    def _transformed(self, transform: BatchTransform, epoch: Epoch, position: int) -> Iterator[Served]:
        for run, minibatch in self._one_by_one(epoch, position):
            result = transform(minibatch, run.start + epoch.rank.share(run.size).start)
            streams: dict[str, Any] = {
                name: self._staying.get(name, self._export).convert(rows) for name, rows in result.items()
            }
            yield [run], [result.holding(streams)]

    def _on_current_cuda_stream(self, epoch: Epoch, position: int) -> Iterator[Served]:
        """A block is safe only on the CUDA stream that wrote it, so after a change the rest is made again."""
        while True:
            cuda_stream = self._export.current_cuda_stream()
            for run, minibatch in self._one_by_one(epoch, position):
                if self._export.current_cuda_stream() != cuda_stream:
                    position = run.start
                    self.cancel()
                    break
                yield [run], [minibatch]
            else:
                return
