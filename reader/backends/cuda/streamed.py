"""Blocks that the host has gathered into pinned memory, copied on a side CUDA stream through a ring on the GPU.

CuPy gives freed memory straight back to the CUDA stream that allocated it, whoever still reads it. So the ring stays
private, and what is handed out is written afresh on the consumer's CUDA stream.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.backends.base import Block
from reader.backends.cuda.kernel import Kernel
from reader.backends.cuda.lowering import FusedOps
from reader.backends.cuda_streams import using
from reader.context import BlockContext
from reader.support.dtypes import Array

SLOTS = 4


@functools.cache
def _copying_cuda_stream(cupy: Any, _device: int) -> Any:
    """One for each GPU, because the memory pool of a CUDA stream that has died lingers."""
    return cupy.cuda.Stream(non_blocking=True)


class _Slot:
    def __init__(self, cupy: Any) -> None:
        self.pinned: Sequence[Array] = ()
        self.buffers: list[Any] = []
        self.copied, self.consumed = (cupy.cuda.Event(disable_timing=True) for _ in range(2))


class Streamed:
    def __init__(self, cupy: Any, kernel: Kernel, device: int, fused: Sequence[FusedOps]) -> None:
        self._cupy, self.staged_streams = cupy, [ops.input.name for ops in fused]
        self._kernel = kernel
        self._copier = _copying_cuda_stream(cupy, device)
        self._slots, self._turn = [_Slot(cupy) for _ in range(SLOTS)], 0
        # Afterwards any CUDA stream may read the kernel's constants.
        cupy.cuda.get_current_stream().synchronize()

    def send(self, block: Block) -> _Slot:
        """The slot that has the block, whose copy is started here unless it has been."""
        staged, cuda, copier = [block[name] for name in self.staged_streams], self._cupy.cuda, self._copier
        for slot in self._slots:
            if slot.pinned and slot.pinned[0] is staged[0]:
                return slot
        slot = self._slots[self._turn % SLOTS]
        self._turn += 1
        # Letting go of the last pinned rows lets the host refill them.
        slot.copied.synchronize()
        slot.pinned = ()
        copier.wait_event(slot.consumed)
        if not slot.buffers or slot.buffers[0].nbytes < staged[0].nbytes:
            with using(self._cupy, copier):
                slot.buffers = [self._cupy.empty(rows.nbytes, np.uint8) for rows in staged]
        slot.pinned = staged
        for buffer, rows in zip(slot.buffers, staged) if len(staged[0]) else ():
            cuda.runtime.memcpyAsync(
                buffer.data.ptr, rows.ctypes.data, rows.nbytes, cuda.runtime.memcpyHostToDevice, copier.ptr
            )
        slot.copied.record(copier)
        return slot

    def serve(self, context: BlockContext, block: Block) -> list[Any]:
        slot, consumer = self.send(block), self._cupy.cuda.get_current_stream()
        consumer.wait_event(slot.copied)
        try:
            return self._kernel.launch(slot.buffers, None, context)
        finally:
            slot.consumed.record(consumer)
