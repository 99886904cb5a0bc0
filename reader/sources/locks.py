"""Turns at users' objects, shared by every reader in the process.

A data set that seeks in one open file returns wrong rows if two threads enter it, and a training reader
is still reading ahead while a validation reader over the same data set runs.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from reader.sources.base import Source

_locks: "weakref.WeakValueDictionary[int, threading.RLock]" = weakref.WeakValueDictionary()
_registry = [threading.RLock()]


def _forget_locks() -> None:
    _locks.clear()
    _registry[0] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks)


@contextmanager
def sole_use(source: Source) -> Iterator[None]:
    if not source.foreign:
        yield
        return
    with _registry[0]:
        # Sorted, so that two readers cannot each hold a lock that the other wants.
        locks = [_locks.setdefault(key, threading.RLock()) for key in sorted(map(id, source.foreign))]
    with ExitStack() as stack:
        for lock in locks:
            stack.enter_context(lock)
        yield
