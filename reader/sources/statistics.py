"""The mean and standard deviation of a stream."""

import math
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.native.jit import kernel, summing
from reader.schema import Kind, Stream, channels_are_last
from reader.sources.base import Source
from reader.sources.custom import AnySource, as_source
from reader.sources.locks import sole_use
from reader.support.arguments import one_of
from reader.support.dtypes import Array, is_real

_CHUNK_VALUES = 1 << 18
Per: TypeAlias = Literal["stream", "feature", "channel"]


def mean_std(source: AnySource, stream: str = "features", *, per: Per = "stream") -> tuple[Any, Any]:
    """Measure a stream's mean and population standard deviation, in float64 and bounded memory.

    NaN cells are left out, and an infinite one is an error. Sequences count by their steps, and what a sparse row
    leaves out counts as zero.

    Parameters
    ----------
    source : Source
        The rows to measure.
    stream : str
        The stream's name.
    per : {"stream", "feature", "channel"}
        Two floats for the whole stream, two arrays of a sample's shape, or one value for each channel.

    Returns
    -------
    mean, std : float or numpy.ndarray

    Examples
    --------
    >>> from reader import sources
    >>> sources.mean_std(sources.arrays(features=[[1, 3], [1, 3]]))
    (2.0, 1.0)
    """
    data = as_source(source)
    _, shape, dtype = data.stream(stream)
    by_channel, last = one_of("per", per, get_args(Per)) == "channel", False
    kept = shape if per == "feature" else ()
    if by_channel:
        kept, last = _channels(data.stream(stream), data.schema.kind(stream))
    if not is_real(dtype) or not len(data) * math.prod(shape):
        raise ArgumentError(f"stream={stream!r} holds no real numbers to average: it is {data}.")
    groups = math.prod(kept)
    count, mean, squares = np.zeros((3, groups))
    step = max(1, max(_CHUNK_VALUES, groups) // _values_a_row(data, stream))
    for start in range(0, len(data), step):
        with sole_use(data.access):
            rows = data.read(np.arange(start, min(start + step, len(data))))[stream]
        column, rows = rows, getattr(rows, "samples", rows)
        if not rows.shape[0]:
            continue
        rows = rows.reshape(-1, groups) if last else rows
        with np.errstate(invalid="ignore", over="ignore"):
            new_count, new_mean, new_squares = (_sparse_moments if hasattr(rows, "indptr") else _moments)(rows, groups)
        if not np.isfinite(new_mean + new_squares).all():
            raise _not_finite(column, stream, start)
        # Chan's update: no difference of large sums, so a large offset costs no precision.
        weight = new_count / np.maximum(count + new_count, 1)
        squares += new_squares + (new_mean - mean) ** 2 * count * weight
        mean += (new_mean - mean) * weight
        count += new_count
    count[count == 0] = np.nan
    mean, std = (mean + 0 * count).reshape(kept), np.sqrt(squares / count).reshape(kept)
    return (mean, std) if kept else (float(mean), float(std))


def _channels(stream: Stream, kind: Kind) -> tuple[tuple[int, ...], bool]:
    """The shape of one value a channel, and whether the channels are last. A square of two axes is a grey image."""
    shape = stream.shape
    if kind.axes == "HW" or (len(shape) == 2 and shape[0] == shape[1] and not kind.axes):
        return (1,), False
    last = channels_are_last(stream, kind)
    return shape[-1:] if last else shape[:1], last


def _not_finite(column: Any, stream: str, first_id: int) -> DataError:
    rows = (column[index : index + 1] for index in range(column.shape[0]))
    rows = (row[0] if isinstance(row, list) else row for row in rows)
    largest = [
        np.fmax.reduce(np.abs(row.data if hasattr(row, "indptr") else row), None, float, initial=0) for row in rows
    ]
    index = int(np.argmax(largest))
    return DataError(
        f"Sample {first_id + index} has a value of size {largest[index]:g} in {stream!r}, so the stream has no "
        "mean and deviation. Replace it with a finite number, or with NaN to leave it out."
    )


def _values_a_row(source: Source, stream: str) -> int:
    """The average number of values that are stored for one row."""
    _, shape, dtype = source.stream(stream)
    if stream not in source.forms or not source.access.columns:
        return math.prod(shape)
    columns = [arrays[stream] for arrays in source.access.columns]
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
