"""Threads that start on first need, and end with their owner or their call."""

import itertools
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeAlias

from reader.execution.base import Request, Result
from reader.execution.cancelling import CancelEvent, cancellation
from reader.support.forks import PerProcess

_Tasks: TypeAlias = "queue.SimpleQueue[Callable[[], object] | None]"

# The collector can run a finaliser while it holds a lock that a worker needs, so it never waits for ever.
_FINALISER_PATIENCE_S = 2.0
_POLL_S, _HANGING_S = 0.02, 1.0


class ThreadPool:
    """Runs functions in the order given. None may refer to the pool's owner, or it would keep the threads alive."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.cancelled = [CancelEvent()]
        """The event that tasks may watch, which is set when the threads are to end. Its owner may replace it."""
        self._tasks = PerProcess[_Tasks]()
        self._finaliser: weakref.finalize[..., ThreadPool] | None = None

    def start(self) -> None:
        self._tasks.get(self._start)

    def put(self, task: Callable[[], object]) -> None:
        self._tasks.get(self._start).put(task)

    def _start(self) -> _Tasks:
        self.close()  # What a fork or an interrupted start left behind.
        tasks: _Tasks = queue.SimpleQueue()
        threads = [
            threading.Thread(target=_serve, args=(tasks,), name=f"reader-{index}", daemon=True)
            for index in range(self.count)
        ]
        self._finaliser = weakref.finalize(self, _stop, tasks, threads, self.cancelled, _FINALISER_PATIENCE_S)
        for thread in threads:
            thread.start()
        return tasks

    def close(self) -> None:
        self._tasks.pop()
        if self._finaliser and (pending := self._finaliser.peek()):
            tasks, threads, cancelled, _ = pending[2]
            _stop(tasks, threads, cancelled, None)
            self._finaliser.detach()


def _serve(tasks: _Tasks) -> None:
    while task := tasks.get():
        task()
        del task


def _cancel(cancelled: list[CancelEvent]) -> None:
    cancelled[0].set()
    cancelled[0] = CancelEvent()


def _stop(tasks: _Tasks, threads: list[threading.Thread], cancelled: list[CancelEvent], patience: float | None) -> None:
    _cancel(cancelled)
    for _ in threads:
        tasks.put(None)
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(patience)


class ThreadExecutor(Generic[Request, Result]):
    """Runs the task on a pool of Python threads."""

    def __init__(self, task: Callable[[Request], Result], workers: int) -> None:
        self._task, self._pool = task, ThreadPool(workers)

    def submit(self, request: Request) -> Callable[[], Result]:
        answer: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()
        self._pool.start()
        self._pool.put(partial(_answer, answer, self._pool.cancelled[0], partial(self._task, request)))
        return partial(_await_answer, answer)

    def cancel(self) -> None:
        _cancel(self._pool.cancelled)

    def close(self) -> None:
        self.cancel()
        self._pool.close()


def _answer(answer: "queue.SimpleQueue[Any]", cancelled: CancelEvent, task: Callable[[], object]) -> None:
    try:
        if not cancelled.is_set():
            cancellation.set(cancelled)
            answer.put(task())
    except BaseException as error:
        answer.put(error)


def _await_answer(answer: "queue.SimpleQueue[Result | BaseException]") -> Result:
    # In a list, so that this frame does not hold the error and with it, in a cycle, the reader's threads.
    outcome: list[Any] = []
    while not outcome:
        with suppress(queue.Empty):  # An untimed wait can miss a Ctrl-C that comes just before it.
            outcome.append(answer.get(timeout=_HANGING_S))
    if isinstance(outcome[0], BaseException):
        raise outcome.pop()
    result: Result = outcome[0]
    return result


def run_parallel(calls: Sequence[Callable[[], None]], threads: int) -> None:
    """Make slow calls at once, and wait for them. The first error ends the rest, and so does `cancellation`."""
    cancelled, over, coming = cancellation.get() or CancelEvent(), CancelEvent(), iter(calls)
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        cancellation.set(over)
        try:
            for call in itertools.takewhile(lambda _: not over.is_set(), coming):
                call()
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    workers = [threading.Thread(target=work, name="reader-fetch", daemon=True) for _ in range(min(threads, len(calls)))]
    try:
        for thread in workers:
            thread.start()
        for _ in workers:
            # In a list, so that this frame and the error make no cycle.
            outcome: list[Any] = []
            while not outcome:
                if cancelled.is_set():
                    raise CancelledError
                with suppress(queue.Empty):
                    outcome.append(outcomes.get(timeout=_POLL_S))
            if outcome[0]:
                raise outcome.pop()
    finally:
        over.set()
        # A call that hangs on a server cannot be interrupted, and is left to its time-out.
        deadline = time.monotonic() + _HANGING_S
        for thread in filter(threading.Thread.is_alive, workers):
            thread.join(max(0, deadline - time.monotonic()))
