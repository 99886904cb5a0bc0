"""How work that runs ahead learns that its result is no longer wanted."""

import threading
from contextlib import suppress
from contextvars import ContextVar


class CancelEvent:
    """Like `threading.Event`, which a Ctrl-C inside `set` can leave locked for ever."""

    def __init__(self) -> None:
        self._is_set, self._gate = False, threading.Lock()
        self._gate.acquire()

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        with suppress(RuntimeError):
            self._gate.release()

    def wait(self, seconds: float) -> bool:
        """Whether it was set within that time."""
        if not self._is_set and self._gate.acquire(timeout=seconds):
            self.set()  # For the next that waits.
        return self._is_set


cancellation: ContextVar[CancelEvent | None] = ContextVar("cancellation", default=None)
"""The event of the task that this thread is running, if it works ahead."""
