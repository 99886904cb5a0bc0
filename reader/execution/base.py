"""What the pipeline needs of an executor, and the one that runs everything in the caller."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Generic, Never, Protocol, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")
Request_contra = TypeVar("Request_contra", contravariant=True)
Result_co = TypeVar("Result_co", covariant=True)


class Executor(Protocol[Request_contra, Result_co]):
    """Runs one task on many requests. Only the consumer's thread calls it."""

    def submit(self, request: Request_contra) -> Callable[[], Result_co]:
        """Start the task without waiting. The function returned waits for its result, or raises its error."""

    def cancel(self) -> None:
        """Give up every request that is not finished."""

    def close(self) -> None:
        """Stop the workers. The next request starts them again."""


class Inline(Generic[Request, Result]):
    """Runs the task in the caller's thread, once its result is asked for."""

    def __init__(self, task: Callable[[Request], Result]) -> None:
        self._task = task

    def submit(self, request: Request) -> Callable[[], Result]:
        return partial(self._task, request)

    def cancel(self) -> None:
        pass

    def close(self) -> None:
        pass


def deferred(task: Callable[[], Result]) -> Callable[[], Result]:
    """Run the task now. The function returned gives its result, or raises its error."""
    try:
        result = task()
    except Exception as error:
        return failure(error)
    return lambda: result


def failure(error: Exception) -> Callable[[], Never]:
    """A function that raises the error, and then no longer holds it."""
    return partial(_raise, [error])


def _raise(error: list[Exception]) -> Never:
    raise error.pop()


def prefetched(submitted: Iterable[Result], depth: Callable[[], int]) -> Iterator[Result]:
    """The same items, each given only after `depth()` later ones have been taken from a lazy iterable."""
    waiting: deque[Result] = deque()
    for item in submitted:
        waiting.append(item)
        del item  # It may hold a result, whose memory is reused only once nobody refers to it.
        while len(waiting) > depth():
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()
