"""Blocks as NumPy arrays, filled while the consumer works."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from queue import SimpleQueue
from threading import Event
from typing import Any

from reader.devices import board
from reader.devices.crew import Crew, Job
from reader.devices.recipe import Block, Recipe
from reader.native.buffers import BufferPool
from reader.sources.base import Source
from reader.support.dtypes import Ids
from reader.support.machine import cores
from reader.support.workers import Workers, unwanted
from reader.transforms import Plan, RowStep

# Large enough to repay its share of Python, small enough for the blocks in flight to stay in the cache.
_BLOCK_BYTES = 3 << 20
_PART_BYTES = 1 << 17
_ID_BYTES = 16
# More threads than this only queue for memory.
_MOST_THREADS = 3


class Host:
    """Arrays are gathered by compiled code, on a crew that never needs the GIL. Other sources use Python."""

    moved: Collection[str] = ()
    consumer: Callable[[], int] | None = None

    def __init__(
        self,
        source: Source,
        plans: Mapping[str, Plan],
        num_workers: int | None,
        *,
        pools: Mapping[str, BufferPool] | None = None,
        block_bytes: int = _BLOCK_BYTES,
        most_threads: int = _MOST_THREADS,
    ) -> None:
        in_python = [step for plan in plans.values() for step in plan if isinstance(step, RowStep)]
        users_code = bool(source.foreign) or not all(step.thread_safe for step in in_python)
        if num_workers is None:
            num_workers = 1 if users_code else _usual_workers(source, most_threads)
        self._recipe = Recipe(source, plans, take_turns=bool(source.foreign) and num_workers < 2, pools=pools)
        self._gathers = self._recipe.gathers
        self._compiled = not (users_code or in_python or source.varies or source.fetches) and all(
            step.is_compiled for step in self._gathers
        )
        # Other reads all go to the workers, so that a lone worker makes them in order.
        self._makes_first_block = not (users_code or source.varies or source.fetches)
        self._workers = Workers(num_workers)
        self._crew = Crew(self._workers)
        self._called_off = Event()
        if source.varies or any(getattr(step, "shifts", None) for plan in plans.values() for step in plan):
            # Drawing the geometry adds to each block's Python.
            block_bytes = max(block_bytes, 3 * _BLOCK_BYTES)
        # So does each part of a concatenation.
        block_bytes = max(block_bytes, min(len(source.stored) * _PART_BYTES, 8 * _BLOCK_BYTES))
        # Users' code may take any time for a row, so it is asked for one minibatch at a time.
        self.block_rows = (
            0 if users_code or source.decodes else block_bytes // (_ID_BYTES + sum(g.row_bytes for g in self._gathers))
        )
        self.depth = num_workers and num_workers + 2
        if self._compiled:
            self.depth = min(self.depth, board.CAPACITY - 1)

    def start(self, ids: Ids, positions: Ids, *, ahead: bool) -> Callable[[], Block]:
        if not self.depth or (self._makes_first_block and not ahead):
            return partial(self._recipe.build, ids, positions)
        if self._compiled:
            job, block = self._recipe.record(ids, positions)
            self._crew.post(job)
            return partial(self._await_job, job, block)
        answer: SimpleQueue[Block | BaseException] = SimpleQueue()
        self._workers.put(partial(_answer, answer, self._called_off, partial(self._recipe.build, ids, positions)))
        return partial(_await_answer, answer)

    def finish(self, work: Callable[[], Block]) -> Block:
        return work()

    def _await_job(self, job: Job, block: Block) -> Block:
        self._crew.finish(job)
        return block

    def cancel(self) -> None:
        self._crew.cancel()
        self._called_off.set()
        self._called_off = Event()

    def close(self) -> None:
        self.cancel()
        self._workers.close()
        for gather in self._gathers:
            gather.pool.clear()


def _usual_workers(source: Source, most: int) -> int:
    if source.varies:
        return cores()
    # The consumer joins in with compiled jobs only, so other work gets its core too.
    return min(cores() - (not source.forms), most) or source.fetches


def _answer(answer: "SimpleQueue[Block | BaseException]", called_off: Event, build: Callable[[], Block]) -> None:
    try:
        if not called_off.is_set():
            unwanted.set(called_off)
            answer.put(build())
    except BaseException as error:
        answer.put(error)


def _await_answer(answer: "SimpleQueue[Block | BaseException]") -> Block:
    # In a list, so that this frame does not hold the error and with it, in a cycle, the reader's threads.
    outcome: list[Any] = [answer.get()]
    if isinstance(outcome[0], BaseException):
        raise outcome.pop()
    block: Block = outcome[0]
    return block
