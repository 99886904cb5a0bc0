"""Locks that let only one thread at a time call a user's object, shared by every reader in the process.

A data set that seeks in one open file returns wrong rows if two threads enter it, and a training reader
with a worker is still reading ahead while a validation reader over the same data set runs.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from reader.sources.base import Access
from reader.support.forks import PerProcess

_registry: "PerProcess[tuple[threading.RLock, weakref.WeakValueDictionary[int, threading.RLock]]]" = PerProcess()
_NO_LOCK = nullcontext()


def sole_use(access: Access) -> AbstractContextManager[None]:
    """Holds the lock of each of the user's objects that a source calls."""
    return _locked(access) if access.objects else _NO_LOCK


@contextmanager
def _locked(access: Access) -> Iterator[None]:
    guard, known = _registry.get(lambda: (threading.RLock(), weakref.WeakValueDictionary()))
    with guard:
        # Sorted, so that two readers cannot each hold a lock that the other wants.
        locks = [known.setdefault(key, threading.RLock()) for key in sorted(map(id, access.objects))]
    with ExitStack() as stack:
        for lock in locks:
            stack.enter_context(lock)
        yield
