"""Keeps minibatches from a consumer that has left the CUDA stream which wrote them."""

from collections.abc import Callable
from typing import Any


class StreamGuard:
    """`current` gives the handle of the consumer's CUDA stream."""

    def __init__(self, current: Callable[[], int]) -> None:
        self.current, self.written_on = current, current()

    def follow(self) -> bool:
        """Note that blocks are now written on the current CUDA stream, and say whether that is a change."""
        before, self.written_on = self.written_on, self.current()
        return before != self.written_on


class GuardedList(list[Any]):
    """Minibatches that count as none while the consumer is on another CUDA stream."""

    __slots__ = ("guard",)

    def __init__(self, guard: StreamGuard) -> None:
        self.guard = guard

    def __bool__(self) -> bool:
        guard = self.guard
        return len(self) > 0 and guard.current() == guard.written_on
