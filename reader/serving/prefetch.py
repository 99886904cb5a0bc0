"""Decides where blocks are built, how large they are, and how many are started ahead of the consumer."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

from reader.backends.base import Backend, Block
from reader.backends.cpu.steps import Workload
from reader.context import BlockContext
from reader.errors import ArgumentError
from reader.execution import job_queue
from reader.execution.base import Executor, Inline
from reader.execution.native import Job, NativeExecutor
from reader.execution.threads import ThreadExecutor
from reader.sources.base import Access, Medium
from reader.sources.locks import sole_use
from reader.support.arguments import flag, one_of, whole_number
from reader.support.machine import cores

WorkerKind: TypeAlias = Literal["thread", "process"]

READ_AHEAD_BYTES = 256 << 20
# Any more, and making a block's minibatches sets off the garbage collector.
_MOST_STEPS = 512
_MOST_WORKERS = 1024
# Users' code that is quicker than this is asked for several minibatches at once, which shares the cost of a block.
_USER_BLOCK_S = 0.002


class Builder(Protocol):
    """Makes blocks. `BlockBuilder` describes the members."""

    workload: Workload
    row_bytes: int
    least_block_bytes: int
    threads: int

    def record(self, context: BlockContext) -> tuple[Job, Block]: ...

    def build(self, context: BlockContext) -> Block: ...

    def release_memory(self) -> None: ...


class Workers(NamedTuple):
    """What the user asked for. None leaves the choice to the workload."""

    number: int | None
    kind: WorkerKind | None
    persistent: bool

    @classmethod
    def checked(cls, number: int | None, kind: WorkerKind | None, persistent: bool) -> "Workers":
        if kind is not None:
            one_of("workers", kind, get_args(WorkerKind))
        if flag("persistent_workers", persistent) and kind != "process":
            raise ArgumentError("persistent_workers=True keeps worker processes, so it needs workers='process'.")
        return cls(None if number is None else whole_number("num_workers", number, 0, _MOST_WORKERS), kind, persistent)


class Pace(NamedTuple):
    """How one loop is read."""

    steps: Iterator[int]
    """The number of minibatches in each block."""
    depth: int
    """How many blocks are started beyond the one that is needed."""


class Prefetcher:
    """Starts blocks on the executor that suits their workload."""

    def __init__(self, builder: Builder, access: Access, backend: Backend, asked: Workers) -> None:
        self._builder, self._most_rows, workload = builder, backend.most_rows, builder.workload
        self._block_bytes = min(max(backend.block_bytes, builder.least_block_bytes), READ_AHEAD_BYTES // 2)
        by_default = asked.number is None and asked.kind is None
        # Only users' code gains from processes, since ours lets go of the GIL.
        in_processes = asked.kind == "process" and workload is Workload.USER_CODE
        workers = asked.number
        if workers is None:
            workers = cores() if in_processes else max(_usual_workers(workload, backend.most_threads), not by_default)
        self._workers = workers = workers if builder.row_bytes else 0
        self.only_while_waiting = access.medium is Medium.MAPPED_FILE and by_default and workers > 0
        """Whether workers must be idle while the consumer runs, since it could save over a file that they read."""
        self.stops_with_loop = in_processes and not asked.persistent
        """Whether the workers end with each loop, since they would not see later changes to the data set."""
        # Two threads or more declare the user's objects to be thread-safe.
        build = partial(_in_turn, access, builder.build) if access.objects and workers < 2 else builder.build
        self._timer = _Timer(build) if by_default and workload is Workload.USER_CODE else None
        self._first: Executor[BlockContext, Block] = Inline(self._timer or build)
        self._executor: Executor[BlockContext, Block] = self._first
        if workers and in_processes:
            from reader.execution.processes import ProcessExecutor

            self._executor = ProcessExecutor(builder.build, workers, groups=False)
        elif workers and workload is Workload.KERNELS:
            self._executor = NativeExecutor(builder.record, workers)
        elif workers:
            self._executor = ThreadExecutor(build, workers)
        # A light first block is quickest made here. Slow reads all go to the workers, which keeps them in order.
        if workload > Workload.NUMPY:
            self._first = self._executor
        self._in_processes = in_processes
        self._last_pace: tuple[int, Pace] | None = None

    def pace(self, rows: int) -> Pace:
        """The pace for minibatches that have about so many rows on this rank."""
        if self._last_pace is None or self._last_pace[0] != rows:
            self._last_pace = rows, self._choose_pace(rows)
        return self._last_pace[1]

    def _choose_pace(self, rows: int) -> Pace:
        builder, minibatch_bytes = self._builder, max(1, rows * self._builder.row_bytes)
        steps = max(1, min(self._block_bytes // minibatch_bytes, self._most_rows // rows, _MOST_STEPS))
        if self._timer:
            builder.threads = cores()
            return Pace(self._timer.steps(steps), 0)
        # A file or the user's code may take any time for a row, so it is asked for one minibatch at a time.
        steps = 1 if builder.workload >= Workload.DECODING else steps
        fitting = max(1, READ_AHEAD_BYTES // (steps * minibatch_bytes))
        if self._in_processes:  # They cannot share a block, so each is given at least one.
            return Pace(itertools.repeat(steps), min(2 * self._workers, max(self._workers, fitting)))
        depth = self._workers and min(self._workers + 2, fitting)
        if builder.workload is Workload.KERNELS:
            depth = min(depth, job_queue.CAPACITY - 1)
        # Where the cap on memory leaves threads without a block, they share the rows of the others.
        builder.threads = max(1, self._workers // (depth + 1))
        return Pace(itertools.repeat(steps), depth)

    def start(self, context: BlockContext, *, ahead: bool) -> Callable[[], Block]:
        """Begin a block. Unless it is `ahead`, it will be the next to be waited for."""
        return (self._executor if ahead else self._first).submit(context)

    def end_loop(self) -> None:
        """Give up the blocks that are not finished."""
        if self.stops_with_loop:
            self._executor.close()
        else:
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
    return 0


def _in_turn(access: Access, build: Callable[[BlockContext], Block], context: BlockContext) -> Block:
    with sole_use(access):
        return build(context)


class _Timer:
    """Sizes the blocks of users' code by how long the last one took."""

    def __init__(self, build: Callable[[BlockContext], Block]) -> None:
        self._build, self._steps = build, 1

    def __call__(self, context: BlockContext) -> Any:
        began = time.perf_counter()
        block = self._build(context)
        steps = sum(steps for steps, _ in context.shares)
        self._steps = min(
            4 * self._steps, _MOST_STEPS, max(1, int(steps * _USER_BLOCK_S / (time.perf_counter() - began)))
        )
        return block

    def steps(self, most: int) -> Iterator[int]:
        return iter(lambda: min(self._steps, most), 0)
