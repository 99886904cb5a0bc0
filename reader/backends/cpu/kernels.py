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
from numba import types

from reader.backends.cpu.casts import CARRIERS, narrow, widen
from reader.native.addresses import element, item_size, move, move_word, prefetch, prefetch_run
from reader.native.jit import c_function, inline, summing
from reader.support.dtypes import DType

_PREFETCHED_BYTES = 4096
_PREFETCHED_ROWS = 64


@inline
def _prefetch_ahead(source: Any, stride: int, rows: Any, i: int, count: int, width: int) -> None:
    """Ask for a later row now. The hardware cannot guess a shuffled order."""
    row_bytes = width * item_size(source)
    # A short row is handled sooner for its size, so it takes more of them to cover the memory's latency.
    i += max(2, min(_PREFETCHED_ROWS, _PREFETCHED_BYTES * (2 if row_bytes < 512 else 1) // row_bytes))
    if i < count:
        prefetch_run(element(source, rows[i] * stride), min(row_bytes, _PREFETCHED_BYTES))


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
        move(element(out, slots[i] * width), element(source, rows[i] * stride), width * item_size(source))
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
                prefetch(element(source, start + ahead))
                if item_size(source) > 1 or inside < 8:
                    for x in range(inside):
                        out[at + x] = source[start + x * step]
                    continue
                # Lines are too short for the vectoriser. The last word overlaps the one before it.
                start, x = start - 7 * (step < 0), 0
                while x < inside - 8:
                    move_word(element(out, at + x), element(source, start + x * step), step < 0)
                    x += 8
                move_word(element(out, at + inside - 8), element(source, start + (inside - 8) * step), step < 0)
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
                out[at + j] = narrow(widen(source[start + j], values), out)
        elif size < width:
            for part in range(size):
                mean, std, first = values[part], values[size + part], part * length
                for j in range(first, first + length):
                    out[at + j] = narrow((widen(source[start + j], values) - mean) / std, out)
        else:
            for j in range(width):
                out[at + j] = narrow((widen(source[start + j], values) - values[j]) / values[size + j], out)
    return -1


@inline
def _deviation(value: Any, origin: Any, like: Any) -> Any:
    return widen(value, like) - origin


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
        first = widen(source[start], values)
        mean = first + _sums(source, start, width, first, values)[0] / width
        std = np.sqrt(_sums(source, start, width, mean, values)[1] / width)
        scale = 0.0 if std == 0 else 1 / std
        for j in range(width):
            out[at + j] = narrow(_deviation(source[start + j], mean, values) * scale, out)
    return -1


@inline
def _is_class(label: Any, classes: int) -> bool:
    return bool(0 <= label < classes and label == np.floor(label))


def check_labels(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, values: Any, classes: int
) -> int:
    """Copies labels, and refuses one that is no class id."""
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        for j in range(width):
            if not _is_class(widen(source[rows[i] * stride + j], values), classes):
                return i
            out[slots[i] * width + j] = source[rows[i] * stride + j]
    return -1


def one_hot_rows(
    source: Any, stride: int, rows: Any, out: Any, slots: Any, count: int, width: int, values: Any, classes: int
) -> int:
    """`values` is (off, on). Refuses a label that is no class id."""
    off, on = narrow(values[0], out), narrow(values[1], out)
    for i in range(count):
        _prefetch_ahead(source, stride, rows, i, count, width)
        for j in range(width):
            label = widen(source[rows[i] * stride + j], values)
            if not _is_class(label, classes):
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
        types.CPointer(CARRIERS.get(t.name) or numba.from_dtype(t)) for t in (stored, served, working)
    )
    word, ids = types.int64, types.CPointer(types.int64)
    return c_function(function, word(source, word, ids, out, ids, word, word, values, word))
