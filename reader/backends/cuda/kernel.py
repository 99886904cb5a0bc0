"""The kernel that converts every stream of a block in one launch, and the small ones that draw for it."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from reader.backends.cuda.lowering import FusedOps
from reader.backends.cuda.shuffled_ids import ShuffledIds
from reader.backends.export import Export
from reader.context import BlockContext
from reader.support.dtypes import DType, Ids
from reader.transforms.image.ops import Shift
from reader.transforms.ops import EncodeOneHot

NAMES = NAME, SHIFTS_NAME, SHUFFLE_NAME = "fill_block", "draw_shifts", "shuffle_run"
OPTIONS = ("--std=c++17", "--fmad=false")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {"float16": "Float16", "bfloat16": "BFloat16", "float32": "float", "float64": "double"}
_WIDEST_ACCESS = 16
_THREADS, _MOST_GROUPS, _UNROLL = 256, 1 << 16, 2
_SHIFT_BYTES, _NULL = 16, np.uint64(0)


def source_code(fused: Sequence[FusedOps]) -> str:
    """The CUDA source. Sizes are compiled in, which turns each division into a multiplication."""
    streams, shifted = range(len(fused)), [ops.input.name for ops in fused if ops.shift]
    parameters = "".join(f", const void* source{i}, void* out{i}, const void* constants{i}" for i in streams)
    calls = "".join(f"    {_call(fused[i], shifted)}(block, source{i}, out{i}, constants{i});\n" for i in streams)
    files = "".join(resources.files(__package__).joinpath(name).read_text() for name in ("draws.cu", "convert.cu"))
    draws = "".join(_draws(shift, chain) for chain, shift in enumerate(ops.shift for ops in fused if ops.shift))
    return f"""constexpr int UNROLL = {_UNROLL};
{files}
extern "C" __global__ void {SHIFTS_NAME}(const i64* positions, i64 rows, u64 seed, Shift* shifts) {{
    Block block = {{}};
    for (i64 row = block.first(); row < rows; row += block.stride()) {{
{draws}    }}
}}

extern "C" __global__ void {NAME}(const i64* ids, i64 rows, const Shift* shifts{parameters}) {{
    Block block = {{ids, rows, shifts}};
{calls}}}
"""


def _draws(shift: Shift, chain: int) -> str:
    lines = ["Shift shift = {0, 0, 1};"]
    for chain_index, rule in shift.geometry.shift_rules(shift.input.shape[-2:]):
        numbers = chain_index, rule.size[0], *rule.corner, *rule.room, float(rule.mirror).hex()
        lines.append(f"move(shift, seed, positions[row], {', '.join(map(str, numbers))});")
    return f"        {{ {' '.join(lines)} shifts[{chain} * rows + row] = shift; }}\n"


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
        code = source_code(fused)
        self._fill, self._draw, self._shuffle = (cupy.RawKernel(code, name, OPTIONS) for name in NAMES)
        self._chains = sum(ops.shift is not None for ops in fused)
        self._constants = [cupy.asarray(ops.constants) for ops in fused]
        self._tasks_a_row = max(math.prod(ops.output.shape) // _pack(ops) for ops in fused)

    def launch(self, sources: Sequence[Any], ids: Ids | ShuffledIds | None, context: BlockContext) -> list[Any]:
        """Fresh arrays on the current CUDA stream. With None for `ids`, the sources hold just these rows."""
        rows = len(context.ids)
        outputs = [self._export.empty((rows, *ops.output.shape), ops.output.dtype) for ops in self._fused]
        if rows:
            addresses = (np.uint64(address) for _, address in outputs)
            arguments = [array for arrays in zip(sources, addresses, self._constants) for array in arrays]
            on_gpu, positions = self._shuffled(ids) if isinstance(ids, ShuffledIds) else self._uploaded(ids, context)
            shifts = self._shifts(positions, context.seed) if self._chains else _NULL
            grid = _grid(-(-rows * self._tasks_a_row // _UNROLL))
            self._fill(*grid, (on_gpu, np.int64(rows), shifts, *arguments))
        return [array for array, _ in outputs]

    def _uploaded(self, ids: Ids | None, context: BlockContext) -> tuple[Any, Any]:
        """The ids and positions, if they are needed. CuPy stages them in pinned memory until the copy is done."""
        upload = self._cupy.asarray
        return _NULL if ids is None else upload(ids), upload(context.positions) if self._chains else _NULL

    def _shuffled(self, ids: ShuffledIds) -> tuple[Any, Any]:
        order, first = ids.order, 0
        arrays = self._cupy.empty(len(ids), np.int64), self._cupy.empty(len(ids), np.int64)
        for start, size, steps, _ in ids.runs:
            if rows := steps * len(share := ids.rank.share(size)):
                numbers = first, rows, start + share.start, size, len(share), order.samples, order.seed
                self._shuffle(*_grid(rows), (*arrays, *map(np.uint64, numbers)))
                first += rows
        return arrays

    def _shifts(self, positions: Any, seed: int) -> Any:
        """Drawn on the GPU, since the host would take far longer over that than the GPU does over the whole block."""
        rows = len(positions)
        shifts = self._cupy.empty(self._chains * rows * _SHIFT_BYTES, np.uint8)
        self._draw(*_grid(rows), (positions, np.int64(rows), np.uint64(seed), shifts))
        return shifts


def _grid(tasks: int) -> tuple[tuple[int], tuple[int]]:
    return (min(-(-tasks // _THREADS), _MOST_GROUPS),), (_THREADS,)
