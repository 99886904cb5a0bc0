"""The one guard against forks: threads, connections and CUDA contexts do not survive one."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """A value that is made on first use, and made again in a forked or unpickled copy."""

    __slots__ = ("_pid", "_value")

    def __init__(self) -> None:
        self._pid = 0
        self._value: Value | None = None

    def get(self, make: Callable[[], Value]) -> Value:
        value = self.peek()
        if value is None:
            value = self._value = make()
            self._pid = os.getpid()
        return value

    def peek(self) -> Value | None:
        """The value, if this process has made it."""
        return self._value if self._pid == os.getpid() else None

    def pop(self) -> Value | None:
        """As `peek`, and the next `get` makes a new one."""
        value, self._value = self.peek(), None
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, ()
