"""One pass over memory that gathers rows, casts and normalises them.

The kernels are C functions with one calling convention, so that a thread can run any of them without the
GIL. Each reads row `rows[i]` of `source`, whose rows are `stride` elements apart, and writes row `slots[i]`
of `out`. It returns the first `i` whose value it refuses, or -1.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy import float32, float64, uint16, uint32

from reader.dtypes import DType
from reader.jit import c_function, emit_prefetch, inline, summing

# Numba has no 16-bit floats. They travel as integer types of their own, which pick the conversion.
_HALF = types.Integer("float16_bits", 16, False)
_BRAIN = types.Integer("bfloat16_bits", 16, False)
_CARRIERS = {"float16": _HALF, "bfloat16": _BRAIN, "bool": types.uint8}
_CACHE_LINE = 64
_PREFETCHED_BYTES = 4096
_PREFETCHED_ROWS = 64


def _byte_address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), cgutils.voidptr_t)


def _prefetch_code(_typing: Any, pointer: Any, index: Any, byte: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        emit_prefetch(builder, builder.gep(_byte_address(builder, args[0], args[1]), [args[2]]))

    return types.void(pointer, types.int64, types.int64), generate


def _copy_code(_typing: Any, out: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        target, origin = _byte_address(builder, *args[:2]), _byte_address(builder, *args[2:4])
        cgutils.raw_memcpy(builder, target, origin, args[4], 1)

    return types.void(out, types.int64, source, types.int64, types.int64), generate


def _item_size_code(_typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: ir.IntType(64)(pointer.dtype.bitwidth // 8)


def _copy_word_code(_typing: Any, out: Any, at: Any, source: Any, start: Any, _mirrored: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        ends = _byte_address(builder, *args[:2]), _byte_address(builder, *args[2:4])
        target, origin = (builder.bitcast(end, ir.IntType(64).as_pointer()) for end in ends)
        word = builder.load(origin, align=1)
        builder.store(builder.select(args[4], builder.bswap(word), word), target, align=1)

    return types.void(out, types.int64, source, types.int64, types.boolean), generate


_copy_word: Callable[..., None] = intrinsic(_copy_word_code)
_prefetch: Callable[..., None] = intrinsic(_prefetch_code)
_copy: Callable[..., None] = intrinsic(_copy_code)
_item_size: Callable[..., int] = intrinsic(_item_size_code)


@inline
def _from_float16(bits: Any) -> Any:
    magnitude = uint32(uint32(bits & uint32(0x7FFF)) << uint32(13))
    # Rebiasing by a subtraction also handles subnormals, with no slow subnormal arithmetic.
    small = float32(uint32(magnitude + uint32(113 << 23)).view(float32) - float32(2.0**-14)).view(uint32)
    bias = uint32(224 << 23) if magnitude >= uint32(0x7C00 << 13) else uint32(112 << 23)
    value = small if magnitude < uint32(0x0400 << 13) else uint32(magnitude + bias)
    return uint32(value | uint32(uint32(bits & uint32(0x8000)) << uint32(16))).view(float32)


@inline
def _to_float16(value: Any) -> Any:
    bits = float32(value).view(uint32)
    magnitude = uint32(bits & uint32(0x7FFFFFFF))
    odd = uint32(magnitude >> uint32(13)) & uint32(1)
    normal = min(uint32(uint32(magnitude + uint32(0xC8000FFF) + odd) >> uint32(13)), uint32(0x7C00))
    # Adding one half leaves a subnormal's rounded bits at the bottom of the mantissa.
    small = uint32(float32(abs(value) + float32(0.5)).view(uint32) - uint32(0x3F000000))
    half = small if magnitude < uint32(113 << 23) else normal
    half = uint32(0x7E00) if magnitude > uint32(0x7F800000) else half
    return uint16(half | (uint32(bits >> uint32(16)) & uint32(0x8000)))


@inline
def _to_bfloat16(value: Any) -> Any:
    bits = float32(value).view(uint32)
    rounded = uint32(bits + uint32(0x7FFF) + (uint32(bits >> uint32(16)) & uint32(1)))
    quiet_nan = uint32(uint32(bits & uint32(0x80000000)) | uint32(0x7FC00000))
    return uint16((rounded if value == value else quiet_nan) >> uint32(16))


@inline
def _round_to_odd(value: Any) -> Any:
    """To float32, so that a second rounding to 16 bits gives what one direct rounding would."""
    near = float32(value)
    truncated = uint32(float32(near).view(uint32) - uint32(abs(float64(near)) > abs(value)))
    return uint32(truncated | uint32(float64(near) != value)).view(float32)


def _widen(value: Any, like: Any) -> Any:
    """A stored value in the type that `like` points to."""


def _narrow(value: Any, like: Any) -> Any:
    """A computed value in the type that `like` points to, rounded to nearest even."""


def _widen_code(value: Any, like: Any) -> Any:
    working = like.dtype
    if value == _HALF:
        return lambda value, like: working(_from_float16(uint32(value)))
    if value == _BRAIN:
        return lambda value, like: working(uint32(uint32(value) << uint32(16)).view(float32))
    return lambda value, like: working(value)


def _narrow_code(value: Any, like: Any) -> Any:
    if like.dtype not in (_HALF, _BRAIN):
        return lambda value, like: value
    single = _round_to_odd if value == types.float64 else float32
    half = _to_float16 if like.dtype == _HALF else _to_bfloat16
    return lambda value, like: half(single(value))


overload(_widen, strict=False, jit_options={"forceinline": True})(_widen_code)
overload(_narrow, strict=False, jit_options={"forceinline": True})(_narrow_code)


@inline
def _prefetch_ahead(source: Any, stride: int, rows: Any, i: int, count: int, width: int) -> None:
    """Ask for a later row now. The hardware cannot guess a shuffled order."""
    row_bytes = width * _item_size(source)
    # A short row is handled sooner for its size, so it takes more of them to cover the memory's latency.
    i += max(2, min(_PREFETCHED_ROWS, _PREFETCHED_BYTES * (2 if row_bytes < 512 else 1) // row_bytes))
    if i < count:
        for byte in range(0, min(row_bytes - 1, _PREFETCHED_BYTES), _CACHE_LINE):
            _prefetch(source, rows[i] * stride, byte)
        _prefetch(source, rows[i] * stride, row_bytes - 1)


def copy_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, _values: Any, _size: int
) -> int:
    if width == 1:
        for i in range(count):
            _prefetch_ahead(source, stride, rows, i, count, 1)
            out[slots[i]] = source[rows[i] * stride]
        return -1
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        _copy(out, slots[i] * width, source, rows[i] * stride, width * _item_size(source))
    return -1


def transpose_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, _values: Any, height: int
) -> int:
    """Each row is a matrix of `height` lines. Three channels are spelt out, so that they vectorise."""
    length = width // height
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        start, at = rows[i] * stride, slots[i] * width
        if height == 3:
            for j in range(length):
                for k in range(3):
                    out[at + 3 * j + k] = source[start + k * length + j]
        elif length == 3:
            for k in range(height):
                for j in range(3):
                    out[at + j * height + k] = source[start + 3 * k + j]
        else:
            for j in range(length):
                for k in range(height):
                    out[at + j * height + k] = source[start + k * length + j]
    return -1


def shift_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, shifts: Any, length: int
) -> int:
    """Pictures whose lines have this `length`. `shifts` is their height, then three numbers for each slot."""
    height = shifts[0]
    for i in range(count):
        left, top, step = shifts[3 * slots[i] + 1], shifts[3 * slots[i] + 2], shifts[3 * slots[i] + 3]
        target, origin = slots[i] * width, rows[i] * stride
        for j in range(width):
            out[target + j] = 0
        first = max(0, -left if step > 0 else left - length + 1)
        inside = min(length, length - left if step > 0 else left + 1) - first
        ahead = (rows[min(i + 1, count - 1)] - rows[i]) * stride
        for plane in range(0, width, height * length):
            for y in range(max(0, -top), min(height, height - top)):
                at = target + plane + y * length + first
                start = origin + plane + (y + top) * length + left + first * step
                _prefetch(source, start + ahead, 0)
                if _item_size(source) > 1 or inside < 8:
                    for x in range(inside):
                        out[at + x] = source[start + x * step]
                    continue
                # Lines are too short for the vectoriser. The last word overlaps the one before it.
                start, x = start - 7 * (step < 0), 0
                while x < inside - 8:
                    _copy_word(out, at + x, source, start + x * step, step < 0)
                    x += 8
                _copy_word(out, at + inside - 8, source, start + (inside - 8) * step, step < 0)
    return -1


def convert_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, values: Any, size: int
) -> int:
    """`values` is `size` means, then as many deviations: none (a plain cast), or one for each equal part of a row."""
    length = width // max(size, 1)
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        start, at = rows[i] * stride, slots[i] * width
        if size == 0:
            for j in range(width):
                out[at + j] = _narrow(_widen(source[start + j], values), out)
        elif size < width:
            for part in range(size):
                mean, std, first = values[part], values[size + part], part * length
                for j in range(first, first + length):
                    out[at + j] = _narrow((_widen(source[start + j], values) - mean) / std, out)
        else:
            for j in range(width):
                out[at + j] = _narrow((_widen(source[start + j], values) - values[j]) / values[size + j], out)
    return -1


@inline
def _deviation(value: Any, origin: Any, like: Any) -> Any:
    return _widen(value, like) - origin


@summing
def _sums(source: Any, start: int, width: int, origin: Any, like: Any) -> tuple[Any, Any]:
    total = squares = 0.0
    for j in range(width):
        deviation = _deviation(source[start + j], origin, like)
        total += deviation
        squares += deviation * deviation
    return total, squares


def standardize_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, values: Any, _size: int
) -> int:
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        start, at = rows[i] * stride, slots[i] * width
        # Measured from a value of its own, a constant row has exactly that mean.
        first = _widen(source[start], values)
        mean = first + _sums(source, start, width, first, values)[0] / width
        std = np.sqrt(_sums(source, start, width, mean, values)[1] / width)
        scale = 0.0 if std == 0 else 1 / std
        for j in range(width):
            out[at + j] = _narrow(_deviation(source[start + j], mean, values) * scale, out)
    return -1


def one_hot_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, values: Any, classes: int
) -> int:
    """`values` is (off, on). Refuses a label that is no class id."""
    off, on = _narrow(values[0], out), _narrow(values[1], out)
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        for j in range(width):
            label = _widen(source[rows[i] * stride + j], values)
            if not 0 <= label < classes or label != np.floor(label):
                return i
            at = (slots[i] * width + j) * classes
            for k in range(classes):
                out[at + k] = off
            out[at + int(label)] = on
    return -1


@functools.cache
def compiled(function: Callable[..., int], stored: DType, served: DType, working: DType) -> Any:
    """`function` for these element types. Its `address` is valid for as long as the process lives."""
    source, out, values = (
        types.CPointer(_CARRIERS.get(t.name) or numba.from_dtype(t)) for t in (stored, served, working)
    )
    word, ids = types.int64, types.CPointer(types.int64)
    return c_function(function, word(source, word, ids, out, ids, word, word, values, word))
