"""The mean and standard deviation of a stream."""

import math
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.native.jit import kernel, summing
from reader.sources.base import Source
from reader.sources.foreign import as_source
from reader.sources.locks import sole_use
from reader.support.arguments import one_of
from reader.support.dtypes import Array, is_real

_CHUNK_VALUES = 1 << 18


def mean_std(source: Any, stream: str = "features", *, per: str = "stream") -> tuple[Any, Any]:
    """The mean and population standard deviation, in float64 and bounded memory. NaN cells are left out.
    Sequences count by their samples, and what a sparse row leaves out counts as zero.

    `per="stream"` gives two floats, `"feature"` two arrays of a sample's shape, and `"channel"` one value for
    each index of a sample's first axis.
    """
    data = as_source(source)
    _, shape, dtype = data.stream(stream)
    kept = {"stream": (), "feature": shape, "channel": shape[:1]}[one_of("per", per, ("stream", "feature", "channel"))]
    if not is_real(dtype) or not len(data) * math.prod(shape):
        raise ArgumentError(f"stream={stream!r} holds no real numbers to average: it is {data}.")
    groups = math.prod(kept)
    count, mean, squares = np.zeros((3, groups))
    step = max(1, max(_CHUNK_VALUES, groups) // _values_a_row(data, stream))
    for start in range(0, len(data), step):
        with sole_use(data):
            rows = data.read(np.arange(start, min(start + step, len(data))))[stream]
        rows = getattr(rows, "samples", rows)
        if not rows.shape[0]:
            continue
        new_count, new_mean, new_squares = (_sparse_moments if hasattr(rows, "indptr") else _moments)(rows, groups)
        # Chan's update: no difference of large sums, so a large offset costs no precision.
        weight = new_count / np.maximum(count + new_count, 1)
        squares += new_squares + (new_mean - mean) ** 2 * count * weight
        mean += (new_mean - mean) * weight
        count += new_count
    count[count == 0] = np.nan
    mean, std = (mean + 0 * count).reshape(kept), np.sqrt(squares / count).reshape(kept)
    return (mean, std) if kept else (float(mean), float(std))


def _values_a_row(source: Source, stream: str) -> int:
    """That are stored, on average."""
    _, shape, dtype = source.stream(stream)
    if stream not in source.forms:
        return math.prod(shape)
    columns = [arrays[stream] for arrays in source.stored]
    return max(1, int(sum(column.nbytes for column in columns)) // dtype.itemsize // sum(map(len, columns)))


def _moments(rows: Array, groups: int) -> tuple[Array, Array, Array]:
    """The count, mean and sum of squared deviations of each of a row's `groups` equal parts."""
    values = rows.astype(np.float64, copy=False).reshape(len(rows), groups, -1)
    # Measured from a value of its own, a constant group has a deviation of exactly zero.
    origin, sums = np.full(groups, np.nan), np.zeros((3, groups))
    _add_up(values, origin, *sums)
    count, total, squares = sums
    mean = total / np.maximum(count, 1)
    return count, np.where(count > 0, origin + mean, 0), np.maximum(squares - total * mean, 0)


@summing
def _sums(values: Array, origin: float) -> tuple[float, float, float]:
    count = total = squares = 0.0
    for i in range(len(values)):
        deviation = values[i] - origin if values[i] == values[i] else 0.0
        count, total, squares = count + (values[i] == values[i]), total + deviation, squares + deviation * deviation
    return count, total, squares


@kernel
def _add_up(values: Array, origin: Array, count: Array, total: Array, squares: Array) -> None:
    for row in values:
        if row.shape[1] == 1:  # Across the groups, so that it vectorises.
            for group in range(len(row)):
                value = row[group, 0]
                origin[group] = origin[group] if origin[group] == origin[group] else value
                deviation = value - origin[group] if value == value else 0.0
                count[group] += value == value
                total[group] += deviation
                squares[group] += deviation * deviation
            continue
        for group in range(len(row)):
            for value in row[group]:
                if origin[group] == origin[group]:
                    break
                origin[group] = value
            sums = _sums(row[group], origin[group])
            count[group], total[group], squares[group] = (
                count[group] + sums[0],
                total[group] + sums[1],
                squares[group] + sums[2],
            )


def _sparse_moments(rows: Any, groups: int) -> tuple[Array, Array, Array]:
    known, owners = rows.data == rows.data, rows.indices * (groups > 1)
    count = math.prod(rows.shape) // groups - np.bincount(owners[~known], minlength=groups).astype(np.float64)
    values, owners = rows.data[known].astype(np.float64), owners[known]
    mean = np.bincount(owners, values, groups) / np.maximum(count, 1)
    zeros = count - np.bincount(owners, minlength=groups)
    return count, mean, np.bincount(owners, (values - mean[owners]) ** 2, groups) + zeros * mean**2
