"""Makes what users' code draws from the global generators a function of the seed and the position."""

import enum
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar

from reader.execution.cancelling import CancelEvent, cancellation
from reader.user_code import albumentations
from reader.user_code.generators import GlobalGenerator, global_generators, mixed

Result = TypeVar("Result")
Reseed: TypeAlias = Callable[[int, int], None] | None
"""To be called with a purpose and a position before each call of the user's code. None if there is nothing to do."""

# Every generator is seeded for this many calls, and afterwards only those that the code was seen to use.
_WATCHED_CALLS = 32


class Purpose(enum.IntEnum):
    """Keeps apart the draws that different code takes at one position. A later function in a chain adds to its own."""

    ITEM = 7
    COLLATE = 8
    SAMPLE_FUNCTION = 1 << 16
    BATCH_FUNCTION = 1 << 17


class SeededDraws:
    """Runs users' code with the global generators seeded for each sample, and puts them back as they were.

    Seeding takes longer than a light item does. So a generator that has never been used is only checked after each run,
    and if it has moved after all, that run is made again.
    """

    def __init__(self, *users: object, repeatable: bool = True) -> None:
        """`users` are the objects that will be called. Unless they are `repeatable`, all generators are seeded."""
        self._creator, self._repeatable = threading.get_ident(), repeatable
        self._generators, self._has_torch = global_generators(), "torch" in sys.modules
        self._users, self._augmenters = users, albumentations.transforms_in(users)
        self._used: list[GlobalGenerator] = []
        self._calls_to_watch = _WATCHED_CALLS if repeatable else sys.maxsize

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(SeededDraws, repeatable=self._repeatable), self._users

    def follow(self, *users: object) -> None:
        """Look at the user's objects again, which may have been given other transforms."""
        self._users, self._augmenters = users, albumentations.transforms_in(users)

    def run(self, task: Callable[[Reseed], Result], seed: int) -> Result:
        """The task's result. If it is repeatable, it may be called twice."""
        if not self.owns_globals():
            cancelled = cancellation.get()
            return task(partial(_stop_if, cancelled) if cancelled else None)
        if not self._has_torch and "torch" in sys.modules:
            self._generators, self._has_torch = self._generators[:2] + global_generators()[2:], True
        while True:
            before = [generator.saved() for generator in self._generators]
            marks = [mark for mark, _ in before]
            seeding = self._used or self._calls_to_watch
            theirs = self._augmenters and albumentations.lend_globals(self._augmenters)
            try:
                result = task(partial(self._reseed, mixed(0, seed), marks) if seeding else None)
            finally:
                if theirs:
                    albumentations.give_back(self._augmenters, theirs)
                missed = self._restore(before, marks)
            if not missed:
                return result

    def owns_globals(self) -> bool:
        """False on a thread that works beside the training loop, where seeding would disturb that loop's draws."""
        thread = threading.get_ident()
        return thread == self._creator or thread == threading.main_thread().ident

    def _reseed(self, key: int, marks: list[bytes], purpose: int, position: int) -> None:
        """`marks` are what the generators that are not known to be used should still have."""
        seed = mixed(_key_for(key, purpose), position)
        for generator in self._used:
            generator.seed(seed)
        if not self._calls_to_watch:
            return
        for index, generator in enumerate(self._generators):
            if generator not in self._used:
                if generator.mark() != marks[index]:
                    self._used.append(generator)
                generator.seed(seed)
                marks[index] = generator.mark()
        self._calls_to_watch -= 1

    def _restore(self, before: list[tuple[bytes, Any]], marks: list[bytes]) -> bool:
        """Put the caller's states back. Returns whether a generator was used that had not been seeded."""
        missed = False
        for generator, (callers_mark, state), expected in zip(self._generators, before, marks):
            if generator not in self._used:
                mark = generator.mark()
                if mark != expected:
                    self._used.append(generator)
                    missed |= not self._calls_to_watch or expected is callers_mark
                elif mark == callers_mark:
                    continue
            generator.set_state(state)
        return missed


_key_for = lru_cache(maxsize=64)(mixed)


def _stop_if(cancelled: CancelEvent, _purpose: int, _position: int) -> None:
    if cancelled.is_set():
        raise CancelledError
