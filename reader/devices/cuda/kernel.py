"""One kernel that converts every stream of a block in one launch."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from reader.dtypes import DType
from reader.transforms import Conversion

NAME = "fill_block"
OPTIONS = ("--std=c++17", "--fmad=false")
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {"float16": "Half", "bfloat16": "Brain", "float32": "float", "float64": "double"}
_WIDEST_ACCESS = 16
_THREADS, _MOST_GROUPS = 256, 8192


def source_code(conversions: Sequence[Conversion], shifted: Sequence[str] = ()) -> str:
    """Sizes are compiled in, which turns each division into a multiplication.

    `shifted` names the streams whose shifts follow the ids, in that order.
    """
    streams = range(len(conversions))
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
    shift = (*shape[-2:], shifted.index(name)) if name in shifted else (0, 0, 0)
    return f"convert<{', '.join([*map(_c_type, types), *map(str, sizes + shift)])}>"


class Kernel:
    """Every method works on the current device and stream."""

    def __init__(self, cupy: Any, conversions: Sequence[Conversion], shifted: Sequence[str] = ()) -> None:
        self._cupy, self._conversions = cupy, conversions
        self._function = cupy.RawKernel(source_code(conversions, shifted), NAME, OPTIONS)
        self._constants = [cupy.asarray(conversion.values) for conversion in conversions]
        self._tasks_a_row = max(math.prod(c.output.shape) // (1 if c.one_hot else _pack(c)) for c in conversions)

    def launch(self, sources: Sequence[Any], ids: Any, rows: int) -> list[Any]:
        """Fresh arrays, which belong to the current stream. With None for `ids`, the sources hold just these rows."""
        outputs = [self._cupy.empty((rows, *c.output.shape), c.output.dtype) for c in self._conversions]
        if rows:
            groups = min(-(-rows * self._tasks_a_row // _THREADS), _MOST_GROUPS)
            streams = [array for arrays in zip(sources, outputs, self._constants) for array in arrays]
            self._function((groups,), (_THREADS,), (np.uint64(0) if ids is None else ids, np.int64(rows), *streams))
        return outputs
