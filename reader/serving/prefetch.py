"""Decides where blocks are built, how large they are, and how many are started ahead of the consumer."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from reader.backends.base import Backend, Block
from reader.backends.cpu.builder import BlockBuilder
from reader.backends.cpu.steps import Workload
from reader.context import BlockContext
from reader.execution import job_queue
from reader.execution.base import Executor, Inline
from reader.execution.native import NativeExecutor
from reader.execution.threads import ThreadExecutor
from reader.sources.base import Access, Medium
from reader.sources.locks import sole_use
from reader.support.machine import cores

READ_AHEAD_BYTES = 256 << 20
# Any more, and making a block's minibatches sets off the garbage collector.
_MOST_STEPS = 512


class Pace(NamedTuple):
    """How one loop is read."""

    steps: Iterator[int]
    """The number of minibatches in each block."""
    depth: int
    """How many blocks are started beyond the one that is needed."""


class Prefetcher:
    """Starts blocks on the executor that suits their workload."""

    def __init__(self, builder: BlockBuilder, access: Access, backend: Backend, num_workers: int | None) -> None:
        self._builder, self._most_rows, workload = builder, backend.most_rows, builder.workload
        self._block_bytes = max(backend.block_bytes, builder.least_block_bytes)
        workers = _usual_workers(workload, backend.most_threads) if num_workers is None else num_workers
        self._workers = workers = workers if backend.host_plans else 0
        self.only_while_waiting = access.medium is Medium.MAPPED_FILE and num_workers is None and workers > 0
        """Whether workers must be idle while the consumer runs, since it could save over a file that they read."""
        # Two workers or more declare the user's objects to be thread-safe.
        build = partial(_in_turn, access, builder.build) if access.objects and workers < 2 else builder.build
        self._executor: Executor[BlockContext, Block] = Inline(build)
        # The first block has nothing to overlap with. Slow reads all go to the workers, which keeps them in order.
        self._first: Executor[BlockContext, Block] = self._executor
        if workers and workload is Workload.KERNELS:
            self._executor = NativeExecutor(builder.record, workers)
        elif workers:
            self._executor = ThreadExecutor(build, workers)
        if workload > Workload.NUMPY:
            self._first = self._executor

    def pace(self, rows: int) -> Pace:
        """The pace for minibatches that have about so many rows on this rank."""
        builder, minibatch_bytes = self._builder, rows * self._builder.row_bytes
        steps = max(1, min(self._block_bytes // minibatch_bytes, self._most_rows // rows, _MOST_STEPS))
        # A file or the user's code may take any time for a row, so it is asked for one minibatch at a time.
        steps = 1 if builder.workload >= Workload.DECODING else steps
        depth = self._workers and min(self._workers + 2, max(1, READ_AHEAD_BYTES // (steps * minibatch_bytes)))
        if builder.workload is Workload.KERNELS:
            depth = min(depth, job_queue.CAPACITY - 1)
        # Where the cap on memory leaves threads without a block, they share the rows of the others.
        builder.threads = max(1, self._workers // (depth + 1))
        return Pace(itertools.repeat(steps), depth)

    def start(self, context: BlockContext, *, ahead: bool) -> Callable[[], Block]:
        """Begin a block. Unless it is `ahead`, it will be the next to be waited for."""
        return (self._executor if ahead else self._first).submit(context)

    def cancel(self) -> None:
        self._executor.cancel()

    def close(self) -> None:
        self._executor.close()
        self._builder.release_memory()


def _usual_workers(workload: Workload, most_threads: int) -> int:
    match workload:
        case Workload.KERNELS:  # The consumer joins in while it waits.
            return min(cores() - 1, most_threads)
        case Workload.NUMPY:
            return min(cores(), most_threads)
        case Workload.STORAGE:
            return max(1, min(cores() - 1, most_threads))
        case Workload.RESAMPLING | Workload.DECODING:
            return cores()
    return 1


def _in_turn(access: Access, build: Callable[[BlockContext], Block], context: BlockContext) -> Block:
    with sole_use(access):
        return build(context)
