"""The Python side of the board: it keeps alive the memory that compiled code knows only by address."""

import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from reader.devices import board
from reader.support.dtypes import Array
from reader.support.workers import Workers

_NAP_S = 1e-4


class Job:
    """Kernel calls to be made in order, by any thread."""

    __slots__ = ("_refusals", "_words", "held", "table")
    table: Array

    def __init__(self) -> None:
        self._words = [0, 0, -1, -1]  # The header: not pending, no calls, nothing refused.
        self._refusals: list[Callable[[int], Exception]] = []
        self.held: list[object] = []

    def add(self, call: tuple[int, ...], refusal: Callable[[int], Exception]) -> None:
        """`refusal` makes the error for a row that the kernel refuses."""
        self._words += call
        self._refusals.append(refusal)

    def seal(self) -> Array:
        self._words[board.CALLS] = len(self._refusals)
        self.table = np.array(self._words, np.int64)
        return self.table

    def run(self) -> None:
        """Make the calls so far, here and now."""
        if self._refusals:
            board.run(self.seal())
            self.check()
            del self._words[board.HEADER_SIZE :], self._refusals[:]

    def check(self) -> None:
        if (call := self.table[board.REFUSED_CALL]) >= 0:
            raise self._refusals[call](self.table[board.REFUSED_ROW])


class Crew:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._pid = 0
        self._posted: deque[Job] = deque()

    def post(self, job: Job) -> None:
        if self._pid != os.getpid():
            self._pid, self._board, self._posted = os.getpid(), np.zeros(board.BOARD_SIZE, np.int64), deque()
        table = job.seal()
        self._posted.append(job)
        if board.post(self._board, table, self._workers.count):
            self._workers.put(partial(_serve, self._board, self._posted))

    def finish(self, job: Job) -> None:
        self._wait(job)
        job.check()

    def cancel(self) -> None:
        # A forked child has the jobs, but not the threads that were running them.
        if self._posted and self._pid == os.getpid():
            board.withdraw(self._board)
            while self._posted:
                self._wait(self._posted[0])

    def _wait(self, job: Job) -> None:
        while not board.help_until_done(self._board, job.table):
            time.sleep(_NAP_S)
        self._posted.remove(job)


def _serve(shared: Array, _kept_alive: deque[Job]) -> None:
    board.serve(shared)
