"""The ids of a block that the GPU shuffles for itself. The host works them out only if somebody looks."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from reader.batching.schedule import Rank, Run, positions_of
from reader.order import Order
from reader.support.dtypes import Ids


class ShuffledIds:
    """Stands in for the array, where all that is asked of it is its length or a slice."""

    def __init__(self, order: Order, runs: list[Run], rank: Rank) -> None:
        self.order, self.runs, self.rank = order, runs, rank
        self._count = sum(run.steps * len(rank.share(run.size)) for run in runs)

    @cached_property
    def _ids(self) -> Ids:
        return self.order.ids(positions_of(self.runs, self.rank))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice) -> Ids:
        return self._ids[rows]

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A pickled minibatch holds plain ids."""
        return np.asarray, (self._ids,)
