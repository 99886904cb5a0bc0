"""One kernel that converts every stream of a block in one launch."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from reader.backends.cuda.lowering import FusedOps
from reader.backends.export import Export
from reader.context import BlockContext
from reader.support.dtypes import DType, Ids
from reader.transforms.ops import EncodeOneHot

NAME = "fill_block"
OPTIONS = ("--std=c++17", "--fmad=false")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {"float16": "Float16", "bfloat16": "BFloat16", "float32": "float", "float64": "double"}
_WIDEST_ACCESS = 16
_THREADS, _MOST_GROUPS = 256, 8192


def source_code(fused: Sequence[FusedOps]) -> str:
    """The CUDA source. Sizes are compiled in, which turns each division into a multiplication."""
    streams, shifted = range(len(fused)), [ops.input.name for ops in fused if ops.shift]
    parameters = "".join(f", const void* source{i}, void* out{i}, const void* constants{i}" for i in streams)
    calls = "".join(f"    {_call(fused[i], shifted)}(block, source{i}, out{i}, constants{i});\n" for i in streams)
    return (
        resources.files(__package__).joinpath("convert.cu").read_text()
        + f'\nextern "C" __global__ void {NAME}(const i64* ids, i64 rows{parameters}) {{\n'
        + f"    Block block = {{ids, rows}};\n{calls}}}\n"
    )


def _c_type(dtype: DType) -> str:
    return _FLOATS.get(dtype.name) or f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"


def _pack(ops: FusedOps) -> int:
    """How many adjacent values a thread writes at once."""
    if isinstance(ops.arithmetic, EncodeOneHot):
        return 1
    return math.gcd(ops.width, _WIDEST_ACCESS // max(ops.input.dtype.itemsize, ops.output.dtype.itemsize))


def _call(ops: FusedOps, shifted: Sequence[str]) -> str:
    stored, served, constants = ops.input.dtype, ops.output.dtype, ops.constants
    if isinstance(ops.arithmetic, EncodeOneHot):
        return f"one_hot<{_c_type(stored)}, {_c_type(served)}, {ops.width}, {ops.arithmetic.classes}>"
    # A copy moves plain words, so that not even a NaN's bits change.
    types = (stored, served, constants.dtype) if ops.arithmetic else [constants.dtype] * 3
    sizes = ops.width, ops.transpose.lines if ops.transpose else 1, _pack(ops), constants.shape[1]
    shift = (*ops.shift.input.shape[-2:], shifted.index(ops.input.name)) if ops.shift else (0, 0, 0)
    return f"convert<{', '.join([*map(_c_type, types), *map(str, sizes + shift)])}>"


class Kernel:
    """Every method works on the current device and CUDA stream."""

    def __init__(self, cupy: Any, fused: Sequence[FusedOps], export: Export) -> None:
        self._cupy, self._fused, self._export = cupy, fused, export
        self._function = cupy.RawKernel(source_code(fused), NAME, OPTIONS)
        self._constants = [cupy.asarray(ops.constants) for ops in fused]
        self._tasks_a_row = max(math.prod(ops.output.shape) // _pack(ops) for ops in fused)

    def launch(self, sources: Sequence[Any], ids: Ids | None, context: BlockContext) -> list[Any]:
        """Fresh arrays on the current CUDA stream. With None for `ids`, the sources hold just these rows."""
        rows = len(context.ids)
        if shifts := [ops.shift.offsets(context.positions, context.seed).ravel() for ops in self._fused if ops.shift]:
            ids = np.concatenate([np.arange(rows) if ids is None else ids, *shifts])
        outputs = [self._export.empty((rows, *ops.output.shape), ops.output.dtype) for ops in self._fused]
        if rows:
            groups = min(-(-rows * self._tasks_a_row // _THREADS), _MOST_GROUPS)
            addresses = (np.uint64(address) for _, address in outputs)
            arguments = [array for arrays in zip(sources, addresses, self._constants) for array in arrays]
            # CuPy stages the ids in pinned memory, which it keeps until the copy is done.
            on_gpu = np.uint64(0) if ids is None else self._cupy.asarray(ids)
            self._function((groups,), (_THREADS,), (on_gpu, np.int64(rows), *arguments))
        return [array for array, _ in outputs]
