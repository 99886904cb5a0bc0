"""Blocks that the host has gathered into pinned memory, copied on a side stream through a ring on the GPU.

CuPy gives freed memory straight back to the stream that allocated it, whoever still reads it. So the ring stays
private, and what is handed out is written afresh on the consumer's stream.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.devices.cuda.kernel import Kernel
from reader.support.dtypes import Array, Ids
from reader.transforms import Conversion
from reader.transforms.one_hot import bad_label, bad_rows

SLOTS = 3


@functools.cache
def _copy_stream(cupy: Any, _device: int) -> Any:
    """One for each GPU, because the memory pool of a stream that has died lingers."""
    return cupy.cuda.Stream(non_blocking=True)


class _Slot:
    def __init__(self, cupy: Any) -> None:
        self.pinned: Sequence[Array] = ()
        self.buffers: list[Any] = []
        self.copied, self.consumed = (cupy.cuda.Event(disable_timing=True) for _ in range(2))


class Streamed:
    def __init__(self, cupy: Any, device: int, conversions: Sequence[Conversion]) -> None:
        self._cupy, self._conversions = cupy, conversions
        self._kernel = Kernel(cupy, conversions)
        self._copier = _copy_stream(cupy, device)
        self._slots, self._turn = [_Slot(cupy) for _ in range(SLOTS)], 0
        # Afterwards any stream may read the kernel's constants.
        cupy.cuda.get_current_stream().synchronize()

    def serve(self, ids: Ids, positions: Ids, staged: Sequence[Array]) -> list[Any]:
        for conversion, rows in zip(self._conversions, staged):
            if conversion.one_hot is not None and (bad := bad_rows(conversion, rows)).any():
                raise bad_label(conversion.output, ids[bad.argmax()], rows[bad.argmax()])
        if not len(ids):
            return self._kernel.launch([], None, positions)
        cuda, copier = self._cupy.cuda, self._copier
        slot, consumer = self._slots[self._turn % SLOTS], cuda.get_current_stream()
        self._turn += 1
        # Letting go of the last pinned rows lets the host refill them.
        slot.copied.synchronize()
        slot.pinned = staged
        copier.wait_event(slot.consumed)
        if not slot.buffers or slot.buffers[0].nbytes < staged[0].nbytes:
            with copier:
                slot.buffers = [self._cupy.empty(rows.nbytes, np.uint8) for rows in staged]
        for buffer, rows in zip(slot.buffers, staged):
            cuda.runtime.memcpyAsync(
                buffer.data.ptr, rows.ctypes.data, rows.nbytes, cuda.runtime.memcpyHostToDevice, copier.ptr
            )
        slot.copied.record(copier)
        consumer.wait_event(slot.copied)
        try:
            return self._kernel.launch(slot.buffers, None, positions)
        finally:
            slot.consumed.record(consumer)
