"""The stages for `collate=`: a data set's items go to the user's function whole, and its result is served."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from reader.backends.base import Block
from reader.backends.cpu.steps import Workload
from reader.batching.schedule import Run, Schedule
from reader.context import BlockContext
from reader.execution.native import Job
from reader.schema import Stream
from reader.sources.base import Source
from reader.user_code.draws import Purpose, Reseed, SeededDraws
from reader.user_code.items import blame


class ItemBuilder:
    """Builds blocks that hold one column: the function's result for each minibatch."""

    workload, least_block_bytes, threads = Workload.USER_CODE, 0, 1

    def __init__(self, source: Source, collate: Callable[[list[Any]], Any]) -> None:
        self._source, self._collate, self._draws = source, collate, SeededDraws(collate)
        self.row_bytes = 1 + sum(int(np.prod(shape)) * dtype.itemsize for _, shape, dtype in source.streams)

    def build(self, context: BlockContext) -> Block:
        results, positions = [], context.positions
        for start, stop in pairwise(context.bounds):
            own = BlockContext(context.ids[start:stop], positions[start:stop], context.seed, [(1, stop - start)])
            results.append(self._draws.run(partial(self._collated, own), context.seed))
        return {"results": results}

    def _collated(self, context: BlockContext, reseed: Reseed) -> Any:
        """The items are read here, since the function may change them and then have to be run again."""
        items = self._source.items(context) if len(context.ids) else []
        position = int(context.positions[0]) if items else None
        if reseed:
            reseed(Purpose.COLLATE, position or 0)
        try:
            return self._collate(items)
        except Exception as error:
            blame(error, f"the items {np.array2string(context.ids, threshold=8)}, in collate", position)
            raise

    def record(self, context: BlockContext) -> tuple[Job, Block]:
        return Job(), self.build(context)

    def release_memory(self) -> None:
        pass


class ItemAssembler:
    """Serves the results as they are."""

    streams: tuple[Stream, ...] = ()
    at_hand_out: Callable[[Any, int], Any] | None = None
    current_cuda_stream: Callable[[], int] | None = None

    def minibatches(self, schedule: Schedule, runs: list[Run], context: BlockContext, block: Block) -> list[Any]:
        results: list[Any] = block["results"]
        return results
