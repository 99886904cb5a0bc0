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

    def put(self, task: Callable[[], object]) -> None:
        if self._pid != os.getpid():
            self._start()
        self._tasks.put(task)

    def _start(self) -> None:
        self._pid = os.getpid()
        self._tasks: _Tasks = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._finaliser = weakref.finalize(self, _stop, self._tasks, self._threads, _FINALISER_PATIENCE_S)
        for index in range(self.count):
            thread = threading.Thread(target=_serve, args=(self._tasks,), name=f"reader-{index}", daemon=True)
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        if self._pid:
            self._pid = 0
            self._finaliser.detach()
            _stop(self._tasks, self._threads, None)


def _serve(tasks: _Tasks) -> None:
    while task := tasks.get():
        task()
        del task


def _stop(tasks: _Tasks, threads: list[threading.Thread], patience: float | None) -> None:
    for _ in threads:
        tasks.put(None)
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(patience)
