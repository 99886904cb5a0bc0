"""Memory that is reused only once nobody can see it."""

import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from reader.native.addresses import address_of
from reader.support.dtypes import Array, DType

_SMALLEST_POOLED = 1 << 16
_ALIGNMENT = 64
_REMEMBERED = 10


class BufferPool:
    """Fresh memory costs a page fault for every 4 KB, which takes longer than filling it."""

    def __init__(
        self, allocate: Callable[[int, Any], Array] | None = None, remembered: int = _REMEMBERED, slack: int = 0
    ) -> None:
        """With `allocate`, which is like `numpy.empty`, even the smallest arrays are in its memory.

        `slack` is the percentage to add, so that a buffer also suits a slightly larger array.
        """
        self._slack = slack
        self._allocate: Callable[[int, Any], Array] = allocate or np.empty
        self._smallest = 1 if allocate else _SMALLEST_POOLED
        # Polled, since a finaliser in Python would swallow a Ctrl-C that landed in it.
        self._lent: deque[tuple[weakref.ref[Array], memoryview, int]] = deque(maxlen=remembered)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        """An array and its address."""
        count = math.prod(shape)
        size = count * dtype.itemsize
        if size < self._smallest:
            raw = np.empty(size, np.uint8)
            return np.ndarray(shape, dtype, raw), address_of(raw)
        memory, address = self._take(size)
        # Every view of this array, in any framework, keeps it alive, so it dies with the last one.
        lease = np.frombuffer(memory, dtype, count)
        self._lent.append((weakref.ref(lease), memory, address))
        return lease.reshape(shape), address

    def _take(self, size: int) -> tuple[memoryview, int]:
        with suppress(IndexError):  # Another thread took the last one.
            for _ in range(len(self._lent)):
                lease, memory, address = entry = self._lent.popleft()
                if lease() is not None:
                    self._lent.append(entry)
                elif len(memory) >= size:
                    return memory, address
        size += size * self._slack // 100
        raw = self._allocate(size + _ALIGNMENT, np.uint8)
        raw = raw[-address_of(raw) % _ALIGNMENT :][:size]
        return raw.data, address_of(raw)

    def clear(self) -> None:
        self._lent.clear()
