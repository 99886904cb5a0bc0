"""What every stage of the pipeline is told about the rows in hand."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reader.support.dtypes import Ids


class BlockContext(NamedTuple):
    """The rows of one block, which holds one or more minibatches. A source is asked for rows with it.

    Parameters
    ----------
    ids : numpy.ndarray
        The source's rows, as int64.
    block_positions : numpy.ndarray
        Where each row of the block stands on the timeline.
    seed : int
        The reader's seed. Take any randomness from it and from `positions`, so that resuming changes no draw.
    shares : sequence of (int, int)
        For each run of equally large minibatches, how many there are and how many rows each has.
    slots : numpy.ndarray, optional
        If `ids` are only some of the block's rows, as they are for one part of a `concat`: which, in rising order.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import BlockContext
    >>> BlockContext.of(np.array([7, 2])).bounds
    [0, 2]
    """

    ids: Ids
    block_positions: Ids
    seed: int
    shares: Sequence[tuple[int, int]]
    slots: Ids | None = None

    @classmethod
    def of(cls, ids: Ids, seed: int = 0) -> "BlockContext":
        """The context for rows that are read outside a loop. Their ids stand in for positions."""
        return cls(ids, ids, seed, [(1, len(ids))])

    @property
    def positions(self) -> Ids:
        """Where each of `ids` stands on the timeline."""
        return self.block_positions if self.slots is None else self.block_positions[self.slots]

    @property
    def bounds(self) -> list[int]:
        """Where each minibatch starts in `ids`, and then where the last ends."""
        sizes = itertools.chain.from_iterable(itertools.repeat(rows, steps) for steps, rows in self.shares)
        bounds = list(itertools.accumulate(sizes, initial=0))
        return bounds if self.slots is None else list(np.searchsorted(self.slots, bounds).tolist())

    def part(self, slots: Ids, ids: Ids) -> "BlockContext":
        """The context for the rows at `slots`, which another source knows as `ids`."""
        own = slots if self.slots is None else self.slots[slots]
        return BlockContext(ids, self.block_positions, self.seed, self.shares, own)
