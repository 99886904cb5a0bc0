"""Builds a block on the host: it fetches the rows, and runs each stream's steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from reader.backends.base import Block
from reader.backends.cpu.lowering import counting_to, lower
from reader.backends.cpu.steps import Workload, Workspace
from reader.context import BlockContext
from reader.execution.native import Job
from reader.native.buffers import BufferPool
from reader.sources.base import Access, Medium, Piece, Source, no_rows
from reader.sources.locks import sole_use
from reader.transforms.image.ops import SideOutput
from reader.transforms.ops import RowStep, SequenceStep
from reader.transforms.plan import Plans

_WORKLOADS = {Medium.STORAGE: Workload.STORAGE, Medium.USER_CODE: Workload.USER_CODE}
# Each part of a concatenation adds to a block's Python.
_PART_BYTES, _MOST_PARTS = 1 << 17, 192
_ID_BYTES = 16


class BlockBuilder:
    """Threads share one, so it knows nothing of who owns them."""

    def __init__(
        self,
        source: Source,
        plans: Plans,
        pools: Mapping[str, BufferPool] | None = None,
        locate: Callable[[BlockContext], list[Piece]] | None = None,
    ) -> None:
        """`pools` are where some streams must end up, and `locate` stands in for the source's."""
        self._arguments = source, plans
        self._schema, self._locate, access = source.schema, locate or source.locate, source.access
        # A stream that follows another, or takes what another makes, needs that one to be built first.
        names = sorted(
            plans, key=lambda name: (isinstance(plans[name].ops[0], SideOutput), bool(source.schema.kind(name).follows))
        )
        self._steps = {
            name: lower(
                plans[name], [columns[name] for columns in access.columns if name in columns], (pools or {}).get(name)
            )
            for name in names
        }
        steps = [step for own in self._steps.values() for step in own]
        self.workload = max([_WORKLOADS.get(access.medium, Workload.KERNELS), *(step.workload for step in steps)])
        self.row_bytes = _ID_BYTES * bool(steps) + sum(step.row_bytes for step in steps)
        """The memory that a row of a block takes, on average. It is 0 only if there is nothing to build."""
        parts_bytes = min(len(access.columns), _MOST_PARTS) * _PART_BYTES
        self.least_block_bytes = max([parts_bytes, *(step.least_block_bytes for step in steps)])
        self.threads = 1
        """How many a slow step may share one block among."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process that is not forked lowers the plans again, since a step holds addresses."""
        return BlockBuilder, self._arguments

    def record(self, context: BlockContext) -> tuple[Job, Block]:
        """The block, and the job that is still to fill it."""
        count, job = len(context.ids), Job()
        block: Block = {}
        if not self._steps:  # All is resident on a GPU.
            return job, block
        pieces = self._locate(context) if count else no_rows(self._schema)
        counting = counting_to(count)
        work = Workspace(context, job, counting, self.threads, len(pieces) == 1 and pieces[0].owned)
        for name, steps in self._steps.items():
            parts = [(arrays.get(name), rows, slots) for arrays, rows, slots, _ in pieces]
            for step in steps:
                block[name] = column = step(parts, work)
                parts = [(column, counting, None)]
        return job, block

    def build(self, context: BlockContext) -> Block:
        job, block = self.record(context)
        job.run()
        return block

    def release_memory(self) -> None:
        for steps in self._steps.values():
            for step in steps:
                step.pool.clear()


def calls_users_code(access: Access, plans: Plans) -> bool:
    """Whether a builder for these would have the workload USER_CODE."""
    steps = (op for plan in plans.values() for op in plan.ops if isinstance(op, RowStep | SequenceStep))
    return access.medium is Medium.USER_CODE or not all(step.thread_safe for step in steps)


def first_row(source: Source, seed: int, plans: Plans) -> Mapping[str, Any]:
    """The block that some plans make of the source's first row."""
    with sole_use(source.access):
        return BlockBuilder(source, plans).build(BlockContext.of(np.zeros(1, np.int64), seed))
