"""The executor for tasks that are only kernel calls. Its threads take them from a queue without the GIL."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from reader.execution import job_queue
from reader.execution.base import Request, Result, failure
from reader.execution.threads import ThreadPool
from reader.support.dtypes import Array
from reader.support.forks import PerProcess

_NAP_S = 1e-4
# A consumer adds little to more workers, and while it fills a later block it cannot pass on those that are done.
_MOST_HELPED = 3


class Job:
    """Kernel calls to be made in order, by any thread. `held` keeps alive what they know only by address."""

    __slots__ = ("_errors", "_words", "held", "table")
    table: Array

    def __init__(self) -> None:
        self._words = [0, 0, -1, -1]  # The header: not pending, no calls, nothing refused.
        self._errors: list[Callable[[int], Exception]] = []
        self.held: list[object] = []

    def add(self, call: tuple[int, ...], error: Callable[[int], Exception]) -> None:
        """`error` makes the exception for a row that the kernel refuses."""
        self._words += call
        self._errors.append(error)

    def seal(self) -> Array:
        self._words[job_queue.CALLS] = len(self._errors)
        self.table = np.array(self._words, np.int64)
        return self.table

    def run(self) -> None:
        """Make the calls so far, here and now."""
        if self._errors:
            job_queue.run(self.seal())
            self.check()
            del self._words[job_queue.HEADER_SIZE :], self._errors[:]

    def check(self) -> None:
        if (call := self.table[job_queue.REFUSED_CALL]) >= 0:
            raise self._errors[call](self.table[job_queue.REFUSED_ROW])


class _Queue(NamedTuple):
    words: Array
    posted: deque[Job]
    consumer_helps: bool


def _new_queue(workers: int) -> _Queue:
    return _Queue(np.zeros(job_queue.QUEUE_SIZE, np.int64), deque(), workers <= _MOST_HELPED)


class NativeExecutor(Generic[Request, Result]):
    """`record` runs in the caller, and gives a result and the job that is still to fill it."""

    def __init__(self, record: Callable[[Request], tuple[Job, Result]], workers: int) -> None:
        self._record, self._pool, self._queue = record, ThreadPool(workers), PerProcess[_Queue]()
        self._new_queue = partial(_new_queue, workers)

    def submit(self, request: Request) -> Callable[[], Result]:
        queue = self._queue.get(self._new_queue)
        try:
            job, result = self._record(request)
        except Exception as error:  # It belongs to this request's turn, and not to the one being served.
            return failure(error)
        table = job.seal()
        queue.posted.append(job)
        if job_queue.post(queue.words, table, self._pool.count):
            self._pool.put(partial(_serve, queue))
        return partial(_finish, queue, job, result)

    def cancel(self) -> None:
        if (queue := self._queue.peek()) and queue.posted:
            job_queue.withdraw(queue.words)
            while queue.posted:
                _wait(queue, queue.posted[0])

    def close(self) -> None:
        self.cancel()
        self._pool.close()


def _serve(queue: _Queue) -> None:
    job_queue.serve(queue.words)


def _wait(queue: _Queue, job: Job) -> None:
    while not job_queue.help_until_done(queue.words, job.table, queue.consumer_helps):
        time.sleep(_NAP_S)
    queue.posted.remove(job)


def _finish(queue: _Queue, job: Job, result: Result) -> Result:
    _wait(queue, job)
    job.check()
    return result
