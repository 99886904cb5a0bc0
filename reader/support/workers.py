"""Threads that start on first need, and end with their owner or their call."""

import itertools
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeAlias

_Tasks: TypeAlias = "queue.SimpleQueue[Callable[[], object] | None]"

# The collector can run a finaliser while it holds a lock that a worker needs, so it never waits for ever.
_FINALISER_PATIENCE_S = 2.0
_POLL_S, _HANGING_S = 0.02, 1.0

unwanted: ContextVar[threading.Event | None] = ContextVar("unwanted", default=None)
"""A task that works ahead puts an event here, which is set if its result is no longer wanted."""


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


def share_out(calls: Sequence[Callable[[], None]], threads: int) -> None:
    """Make slow calls at once. The first error ends the rest, and so does `unwanted`."""
    called_off, over, coming = unwanted.get() or threading.Event(), threading.Event(), iter(calls)
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        unwanted.set(over)
        try:
            for call in itertools.takewhile(lambda _: not over.is_set(), coming):
                call()
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    crew = [threading.Thread(target=work, name="reader-fetch", daemon=True) for _ in range(min(threads, len(calls)))]
    try:
        for thread in crew:
            thread.start()
        for _ in crew:
            # In a list, so that this frame and the error make no cycle.
            outcome: list[Any] = []
            while not outcome:
                if called_off.is_set():
                    raise CancelledError
                with suppress(queue.Empty):
                    outcome.append(outcomes.get(timeout=_POLL_S))
            if outcome[0]:
                raise outcome.pop()
    finally:
        over.set()
        # A call that hangs on a server cannot be interrupted, and is left to its time-out.
        deadline = time.monotonic() + _HANGING_S
        for thread in filter(threading.Thread.is_alive, crew):
            thread.join(max(0, deadline - time.monotonic()))
