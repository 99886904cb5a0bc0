"""One kernel that converts every stream of a block in one launch."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from reader.support.dtypes import DType, Ids
from reader.transforms import Conversion

NAME = "fill_block"
OPTIONS = ("--std=c++17", "--fmad=false")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {"float16": "Half", "bfloat16": "Brain", "float32": "float", "float64": "double"}
_WIDEST_ACCESS = 16
_THREADS, _MOST_GROUPS = 256, 8192


def source_code(conversions: Sequence[Conversion]) -> str:
    """Sizes are compiled in, which turns each division into a multiplication."""
    streams, shifted = range(len(conversions)), [c.input.name for c in conversions if c.shifts]
    parameters = "".join(f", const void* source{i}, void* out{i}, const void* constants{i}" for i in streams)
    calls = "".join(f"    {_call(conversions[i], shifted)}(block, source{i}, out{i}, constants{i});\n" for i in streams)
    return (
        resources.files(__package__).joinpath("convert.cu").read_text()
        + f'\nextern "C" __global__ void {NAME}(const i64* ids, i64 rows{parameters}) {{\n'
        + f"    Block block = {{ids, rows}};\n{calls}}}\n"
    )


def _c_type(dtype: DType) -> str:
    return _FLOATS.get(dtype.name) or f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"


def _pack(conversion: Conversion) -> int:
    largest = max(conversion.input.dtype.itemsize, conversion.output.dtype.itemsize)
    return math.gcd(math.prod(conversion.input.shape), _WIDEST_ACCESS // largest)


def _call(conversion: Conversion, shifted: Sequence[str]) -> str:
    stored, served, width = conversion.input.dtype, conversion.output.dtype, math.prod(conversion.input.shape)
    if conversion.one_hot is not None:
        return f"one_hot<{_c_type(stored)}, {_c_type(served)}, {width}, {conversion.size}>"
    # A copy moves plain words, so that not even a NaN's bits change.
    types = (stored, served, conversion.values.dtype) if conversion.computes else [np.dtype(f"u{stored.itemsize}")] * 3
    sizes = width, conversion.transposed or 1, _pack(conversion), conversion.size
    name, shape, _ = conversion.input
    shift = (*shape[-2:], shifted.index(name)) if conversion.shifts else (0, 0, 0)
    return f"convert<{', '.join([*map(_c_type, types), *map(str, sizes + shift)])}>"


class Kernel:
    """Every method works on the current device and stream."""

    def __init__(self, cupy: Any, conversions: Sequence[Conversion]) -> None:
        self._cupy, self._conversions = cupy, conversions
        self._function = cupy.RawKernel(source_code(conversions), NAME, OPTIONS)
        self._constants = [cupy.asarray(conversion.values) for conversion in conversions]
        self._tasks_a_row = max(math.prod(c.output.shape) // (1 if c.one_hot else _pack(c)) for c in conversions)

    def launch(self, sources: Sequence[Any], ids: Ids | None, positions: Ids) -> list[Any]:
        """Fresh arrays, which belong to the current stream. With None for `ids`, the sources hold just these rows."""
        rows, shifts = len(positions), [c.shifts(positions).ravel() for c in self._conversions if c.shifts]
        if shifts:
            ids = np.concatenate([np.arange(rows) if ids is None else ids, *shifts])
        outputs = [self._cupy.empty((rows, *c.output.shape), c.output.dtype) for c in self._conversions]
        if rows:
            groups = min(-(-rows * self._tasks_a_row // _THREADS), _MOST_GROUPS)
            streams = [array for arrays in zip(sources, outputs, self._constants) for array in arrays]
            # CuPy stages the ids in pinned memory, which it keeps until the copy is done.
            self._function(
                (groups,),
                (_THREADS,),
                (np.uint64(0) if ids is None else self._cupy.asarray(ids), np.int64(rows), *streams),
            )
        return outputs
