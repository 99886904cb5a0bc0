"""Turns a block into what the consumer is handed: collate, batch ops and export."""

from collections.abc import Callable, Collection
from typing import Any, Protocol

from reader.backends.base import Backend, Block
from reader.backends.export import Export
from reader.batching.collate import Collator
from reader.batching.schedule import Run, Schedule
from reader.context import BlockContext
from reader.minibatch import Minibatch
from reader.schema import Stream
from reader.transforms.batch import BatchTransform
from reader.transforms.plan import Plans


class Assembler(Protocol):
    streams: tuple[Stream, ...]
    at_hand_out: Callable[[Any, int], Any] | None
    """What is still to be done to each minibatch as it is taken, given the position of its first row."""
    current_cuda_stream: Callable[[], int] | None
    """If set, the minibatches of a block may be used only while this gives what it did when the block was made."""

    def minibatches(self, schedule: Schedule, runs: list[Run], context: BlockContext, block: Block) -> list[Any]: ...


class StreamAssembler:
    """Makes a `Minibatch` of views for each step of a block."""

    def __init__(
        self,
        plans: Plans,
        backend: Backend,
        batch_transform: BatchTransform | None,
        export: Export,
        on_host: Collection[str],
    ) -> None:
        self._backend = backend
        self._collator = Collator(plans, {name: export.splitter() for name in backend.device_streams})
        self.streams = self._collator.streams
        owners = {companion: name for name, companion in self._collator.companions.items()}
        exports = {name: export.on_host() for name, _, _ in self.streams if owners.get(name, name) in on_host}
        self._converters = {
            name: exports.get(name, export).converter(dtype, sparse=name in plans and plans[name].served_form.sparse)
            for name, _, dtype in self.streams
            if name not in backend.device_streams and not batch_transform
        }

        def transformed(minibatch: Minibatch, position: int) -> Minibatch:
            assert batch_transform
            result = batch_transform(minibatch, position)
            return result.holding({name: exports.get(name, export).convert(rows) for name, rows in result.items()})

        self.at_hand_out: Callable[[Any, int], Any] | None = transformed if batch_transform else None
        self.current_cuda_stream = None if batch_transform else export.current_cuda_stream

    def minibatches(self, schedule: Schedule, runs: list[Run], context: BlockContext, block: Block) -> list[Any]:
        columns = self._backend.finish(context, block)
        minibatches, first = [], 0
        for run, (steps, rows) in zip(runs, context.shares):
            shared = context.ids, first, rows, run.size, schedule.sweep_ends(run), run.samples or run.size
            first += steps * rows
            for step in range(steps):
                minibatch = Minibatch()
                minibatch._run = shared
                minibatch._step = step
                minibatches.append(minibatch)
        for name, parts in self._collator.split(columns, context.shares):
            converter = self._converters.get(name)
            for minibatch, part in zip(minibatches, map(converter, parts) if converter else parts):
                minibatch[name] = part
        return minibatches
