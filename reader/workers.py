"""Threads that start on first need, and end when their owner is closed or dropped."""

import os
import queue
import threading
import weakref
from collections.abc import Callable
from typing import TypeAlias

_Tasks: TypeAlias = "queue.SimpleQueue[Callable[[], object] | None]"

# The collector can run a finaliser while it holds a lock that a worker needs, so it never waits for ever.
_FINALISER_PATIENCE_S = 2.0


class Workers:
    """A task must not refer to the owner, or it would keep its own threads alive."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pid = 0
        self._finaliser: weakref.finalize[..., Workers] | None = None

    def put(self, task: Callable[[], object]) -> None:
        if self._pid != os.getpid():
            self._start()
        self._tasks.put(task)

    def _start(self) -> None:
        # What a fork or an interrupted start left behind.
        self.close()
        self._tasks: _Tasks = queue.SimpleQueue()
        threads = [
            threading.Thread(target=_serve, args=(self._tasks,), name=f"reader-{index}", daemon=True)
            for index in range(self.count)
        ]
        self._finaliser = weakref.finalize(self, _stop, self._tasks, threads, _FINALISER_PATIENCE_S)
        for thread in threads:
            thread.start()
        self._pid = os.getpid()

    def close(self) -> None:
        self._pid = 0
        if self._finaliser and (pending := self._finaliser.peek()):
            tasks, threads, _ = pending[2]
            _stop(tasks, threads, None)
            self._finaliser.detach()


def _serve(tasks: _Tasks) -> None:
    while task := tasks.get():
        task()
        del task


def _stop(tasks: _Tasks, threads: list[threading.Thread], patience: float | None) -> None:
    for _ in threads:
        tasks.put(None)
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(patience)
