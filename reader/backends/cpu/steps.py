"""What the host's steps share. A step is one or more operations, made ready to run on a block."""

import enum
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from reader.context import BlockContext
from reader.execution.native import Job
from reader.execution.threads import run_parallel
from reader.native.buffers import BufferPool
from reader.schema import Stream
from reader.sources.conforming import conform
from reader.sources.ragged import Selection
from reader.support.dtypes import Array, Ids
from reader.transforms.ops import RowStep


class Workload(enum.IntEnum):
    """What making a block involves, which decides where it is made. The heaviest part counts."""

    KERNELS = 0
    """Only compiled calls, which need no GIL."""
    NUMPY = 1
    STORAGE = 2
    RESAMPLING = 3
    DECODING = 4
    USER_CODE = 5


class Workspace:
    """What the steps of one block share."""

    __slots__ = ("context", "counting", "image_sizes", "job", "owns_rows", "side_outputs", "threads")

    def __init__(self, context: BlockContext, job: Job, counting: Ids, threads: int, owns_rows: bool) -> None:
        self.context, self.job = context, job
        self.counting = counting
        """0, 1, 2, ..., one for each row."""
        self.threads = threads
        """How many a slow step may share its rows among."""
        self.owns_rows = owns_rows
        """Whether the source's arrays hold just these rows, and are nobody else's."""
        self.image_sizes: dict[str, Array] = {}
        self.side_outputs: dict[str, Array] = {}

    def in_parallel(self, function: Callable[[slice], None], rows: int, most_at_once: int) -> None:
        """Call a function with slices that cover so many rows."""
        step = max(1, min(most_at_once, -(-rows // self.threads)))
        calls = [partial(function, slice(start, start + step)) for start in range(0, rows, step)]
        if self.threads > 1:
            run_parallel(calls, self.threads)
        else:
            for call in calls:
                call()


class Step:
    """Makes a stream's column from the rows that the source, or the step before it, points to."""

    workload = Workload.NUMPY
    least_block_bytes = 0
    """For a step whose Python takes long however few rows there are."""

    def __init__(self, output: Stream, pool: BufferPool | None = None) -> None:
        self.output, self.pool = output, pool or BufferPool()
        self.row_bytes = math.prod(output.shape) * output.dtype.itemsize

    def __call__(self, parts: list[Selection], work: Workspace) -> Any:
        """The column. It may be filled only once `work.job` has run."""
        raise NotImplementedError

    def empty(self, rows: int) -> Array:
        return self.pool.empty((rows, *self.output.shape), self.output.dtype)[0]


def filled(parts: list[Selection], work: Workspace) -> Any:
    """The column of the step before, once its kernels have run. A step may write to it."""
    work.job.run()
    return parts[0][0]


class CallRows(Step):
    """Runs a `RowStep`, and checks its result before any kernel reads it."""

    def __init__(self, op: RowStep) -> None:
        super().__init__(op.output)
        self._apply, self.workload = op.apply, Workload.NUMPY if op.thread_safe else Workload.USER_CODE
        self.row_bytes = 0

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        ids = work.context.ids
        rows = self._apply(filled(parts, work), ids, work.context.positions)
        if isinstance(rows, np.ndarray) and rows.dtype.kind == self.output.dtype.kind == "f":
            rows = rows.astype(self.output.dtype, copy=False)
        return conform(rows, self.output, len(ids), "A transform")
