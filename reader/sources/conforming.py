"""Checks that what users' code returns fits its stream, and converts it where that loses nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reader.errors import UnequalRows
from reader.native.segments import offsets_of
from reader.schema import Stream
from reader.sources.ragged import Sequences
from reader.support.dtypes import Array, is_real


def stream_like(name: str, example: Any) -> Stream:
    """The stream whose samples are like this one."""
    row = as_array(example, f"The first sample's {name!r}")
    return Stream(name, row.shape, row.dtype)


def as_array(value: Any, origin: str, *, text_as_objects: bool = True) -> Array:
    """A value as an array. Text stays as objects, since NumPy's own types cut longer strings and trailing zeros."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise UnequalRows(f"{origin} has masked cells, whose mask would be lost. Fill them with .filled(value).")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UnequalRows(f"{origin} holds parts of unequal shapes, which make no array.") from error
    except (TypeError, RuntimeError) as error:
        raise UnequalRows(f"{origin} cannot be made into an array on the host: {error}") from error
    return np.array(value, object) if text_as_objects and array.dtype.kind in "US" else array


def conform(rows: Any, stream: Stream, count: int, origin: str) -> Array:
    """`rows` as an array of the stream's type, if that loses nothing."""
    array = as_array(rows, f"What {origin} gave", text_as_objects=stream.dtype.hasobject)
    if array.shape != (count, *stream.shape):
        raise UnequalRows(
            f"{origin} gave {stream.name!r} the shape {array.shape}, not {(count, *stream.shape)}. "
            "Every sample of a stream must have one shape."
        )
    if array.dtype == stream.dtype:
        return array
    if stream.dtype.kind == "O":
        return array.astype(object)
    if is_real(array.dtype) and (is_real(stream.dtype) or stream.dtype.kind == "c"):
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(stream.dtype)
            # Both ways, since a large integer equals the float that it is rounded to.
            if all(np.array_equal(other, array, equal_nan=True) for other in (cast, cast.real.astype(array.dtype))):
                return cast
    elif np.can_cast(array.dtype, stream.dtype):
        return array.astype(stream.dtype)
    raise UnequalRows(
        f"{origin} gave {stream.name!r} {array.dtype} values that do not fit the stream's {stream.dtype}. "
        "Give every sample of a stream one type."
    )


def packed_sequences(rows: list[Array], stream: Stream, origin: Callable[[int], str]) -> Sequences:
    """Sequences of the stream's steps, end to end. `origin` names what gave a row, by its index."""
    parts = [np.empty((0, *stream.shape), stream.dtype)]
    for index, row in enumerate(rows):
        if row.ndim == 0 or (len(row) and (row.dtype != stream.dtype or row.shape[1:] != stream.shape)):
            row = conform(row, stream, len(row) if row.ndim else 1, origin(index))
        if len(row):  # An empty list has no shape or type of its own.
            parts.append(row)
    return Sequences(offsets_of(np.array(list(map(len, rows)), np.int64)), np.concatenate(parts))
