"""The mean and standard deviation of a stream."""

import math
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.sources.foreign import as_source
from reader.sources.locks import sole_use
from reader.support.arguments import one_of
from reader.support.dtypes import Array, is_real

_CHUNK_VALUES = 1 << 16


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
    step = max(1, _CHUNK_VALUES // math.prod(shape))
    for start in range(0, len(data), step):
        with sole_use(data):
            rows = data.read(np.arange(start, min(start + step, len(data))))[stream]
        rows = getattr(rows, "samples", rows)
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        if not len(rows):
            continue
        new_count, new_mean, new_squares = _moments(rows.astype(np.float64).reshape(len(rows), groups, -1))
        # Chan's update: no difference of large sums, so a large offset costs no precision.
        weight = new_count / np.maximum(count + new_count, 1)
        squares += new_squares + (new_mean - mean) ** 2 * count * weight
        mean += (new_mean - mean) * weight
        count += new_count
    count[count == 0] = np.nan
    mean, std = (mean + 0 * count).reshape(kept), np.sqrt(squares / count).reshape(kept)
    return (mean, std) if kept else (float(mean), float(std))


def _moments(values: Array) -> tuple[Array, Array, Array]:
    """The count, mean and sum of squared deviations of each group on the middle axis."""
    # Measured from a value of its own, a constant group has a deviation of exactly zero.
    origin = np.nan_to_num(np.fmax.reduce(values[:, :, 0], axis=0))
    values -= origin[:, None]
    missing = np.isnan(values)
    count = np.full(values.shape[1], values.shape[0] * values.shape[2])
    if missing.any():
        count -= missing.sum(axis=(0, 2))
        values[missing] = 0
    mean = values.sum(axis=(0, 2)) / np.maximum(count, 1)
    values -= mean[:, None]
    np.copyto(values, 0, where=missing)
    return count, origin + mean, np.einsum("ijk,ijk->j", values, values)
