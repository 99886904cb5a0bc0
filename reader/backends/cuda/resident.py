"""The whole source on the GPU, in its stored type. Serving a block never waits for the GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.backends.base import Block
from reader.backends.cpu.builder import BlockBuilder
from reader.backends.cuda.kernel import Kernel
from reader.backends.cuda.lowering import FusedOps
from reader.context import BlockContext
from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.locks import sole_use
from reader.transforms.ops import CheckLabels, Copy
from reader.transforms.plan import Plans, StreamPlan

_UPLOAD_BYTES = 32 << 20


def row_bytes(fused: Sequence[FusedOps]) -> int:
    """What one row takes on the GPU."""
    return sum(ops.width * ops.input.dtype.itemsize for ops in fused)


class Resident:
    def __init__(self, cupy: Any, kernel: Kernel, source: Source, staging: Plans, fused: Sequence[FusedOps]) -> None:
        self._kernel = kernel
        self._arrays = [cupy.empty((len(source), *ops.input.shape), ops.input.dtype) for ops in fused]
        self.staged_streams: list[str] = []
        """Those that the host must gather all the same, to refuse a bad label at its own minibatch."""
        try:
            self._upload(cupy, source, staging, row_bytes(fused))
        except DataError:
            self.staged_streams = [name for name, plan in staging.items() if isinstance(plan.ops[-1], CheckLabels)]
            self._upload(cupy, source, {name: _unchecked(plan) for name, plan in staging.items()}, row_bytes(fused))

    def _upload(self, cupy: Any, source: Source, staging: Plans, row_bytes: int) -> None:
        builder, step = BlockBuilder(source, staging), max(1, _UPLOAD_BYTES // row_bytes)
        for start in range(0, len(source), step):
            ids = np.arange(start, min(start + step, len(source)), dtype=np.int64)
            with sole_use(source.access):
                block = builder.build(BlockContext.of(ids))
            for array, name in zip(self._arrays, staging):
                array[start : start + len(ids)].set(block[name].reshape(len(ids), *array.shape[1:]))
            # The rows must outlive their copy, and afterwards any CUDA stream may read the arrays.
            cupy.cuda.get_current_stream().synchronize()

    def send(self, _block: Block) -> None:
        """The rows are there already."""

    def serve(self, context: BlockContext, _block: Block) -> list[Any]:
        return self._kernel.launch(self._arrays, context.ids, context)


def _unchecked(plan: StreamPlan) -> StreamPlan:
    return plan._replace(ops=[Copy(op.input, op.output) if isinstance(op, CheckLabels) else op for op in plan.ops])
