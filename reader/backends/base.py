"""What the pipeline needs of a backend, and the one that leaves everything on the host."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from reader.batching.schedule import Rank, Run, positions_of, shares_of
from reader.batching.timeline import Timeline
from reader.context import BlockContext
from reader.native.buffers import BufferPool
from reader.transforms.plan import Plans

Block: TypeAlias = dict[str, Any]
"""A column for each stream, with the rows of one or more minibatches."""


class Backend:
    """Says which part of the plans the host carries out, and finishes each block. This one is the host itself."""

    mode: str | None = None
    """How a GPU is fed."""
    device_streams: Collection[str] = ()
    """The streams that `finish` gives on a GPU."""
    # Large enough to repay its share of Python, small enough for the blocks in flight to stay in the cache.
    block_bytes = 3 << 20
    most_rows = 1 << 62
    """The limit on a block. It holds at least one minibatch all the same."""
    most_threads = 3
    """For gathering. More only queue for memory."""
    sends_blocks = False
    """Whether `send` does anything."""

    def __init__(self, plans: Plans) -> None:
        self.host_plans = plans
        self.pools: Mapping[str, BufferPool] = {}
        """Where the host must leave some streams."""

    def context(self, timeline: Timeline, runs: list[Run], rank: Rank) -> BlockContext:
        """This rank's rows of some minibatches."""
        positions = positions_of(runs, rank, timeline.order.lanes)
        return BlockContext(timeline.ids(positions), positions, timeline.order.seed, shares_of(runs, rank))

    def send(self, block: Block) -> Block:
        """Start the copy to the device of the block after the next. Otherwise `finish` does."""
        return block

    def finish(self, context: BlockContext, block: Block) -> Block:
        """The block as it is served, from what the host made. Only the consumer's thread calls it."""
        return block

    def close(self) -> None:
        """Give back spare memory. The backend may be used again."""
