"""The one guard against forks: threads, connections and CUDA contexts do not survive one."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
_pid = os.getpid()  # Kept, since asking the system costs a small epoch a few percent.


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class PerProcess(Generic[Value]):
    """A value that is made on first use, and made again in a forked or unpickled copy."""

    __slots__ = ("_pid", "_value")

    def __init__(self) -> None:
        self._pid = 0
        self._value: Value | None = None

    def get(self, make: Callable[[], Value]) -> Value:
        value = self._value
        if value is None or self._pid != _pid:
            value = self._value = make()
            self._pid = _pid
        return value

    def peek(self) -> Value | None:
        """The value, if this process has made it."""
        return self._value if self._pid == _pid else None

    def pop(self) -> Value | None:
        """As `peek`, and the next `get` makes a new one."""
        value, self._value = self.peek(), None
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, ()
