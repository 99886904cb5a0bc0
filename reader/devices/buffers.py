"""Output memory that is reused only once nobody can see it."""

import math
import weakref
from collections import deque

import numpy as np

from reader.devices.board import address_of
from reader.dtypes import Array, DType

_SMALLEST_POOLED = 1 << 16
_ALIGNMENT = 64
_SPARES = 8


class BufferPool:
    """Fresh memory costs a page fault for every 4 KB, which takes longer than filling it."""

    def __init__(self) -> None:
        self._spares: deque[tuple[memoryview, int]] = deque(maxlen=_SPARES)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        """An array and its address."""
        count = math.prod(shape)
        size = count * dtype.itemsize
        if size < _SMALLEST_POOLED:
            raw = np.empty(size, np.uint8)
            return np.ndarray(shape, dtype, raw), address_of(raw)
        memory, address = spare = self._take(size)
        # Every view of this array, in any framework, keeps it alive, so it dies with the last one.
        lease = np.frombuffer(memory, dtype, count)
        weakref.finalize(lease, self._spares.append, spare).atexit = False
        return lease.reshape(shape), address

    def _take(self, size: int) -> tuple[memoryview, int]:
        try:
            # The latest to come back is the likeliest to be in the cache.
            while len((spare := self._spares.pop())[0]) < size:
                pass
        except IndexError:
            raw = np.empty(size + _ALIGNMENT, np.uint8)
            raw = raw[-address_of(raw) % _ALIGNMENT :][:size]
            return raw.data, address_of(raw)
        return spare

    def clear(self) -> None:
        self._spares.clear()
