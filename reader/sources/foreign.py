"""Users' own sources. What they return is checked, never trusted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Piece, Source, Stream
from reader.sources.labels.classes import NumberedClasses
from reader.support.dtypes import Array, DType, Ids, is_real


def as_source(source: Any) -> Source:
    # A user's subclass that only has `read` is as foreign as any other object.
    if isinstance(source, Source) and type(source).locate is not Source.locate:
        return source
    if all(hasattr(source, name) for name in ("__len__", "streams", "read")):
        return _Custom(source)
    raise ArgumentError(
        f"source is a {type(source).__name__}, which lacks __len__, streams or read(ids). Open a file with "
        "sources.table or sources.idx, and wrap arrays with sources.arrays or a data set with sources.dataset."
    )


def stream_like(name: str, example: Any) -> Stream:
    row = as_array(example, f"The first sample's {name!r}")
    return Stream(name, row.shape, row.dtype)


def _declared(dtype: Any) -> DType:
    declared = np.dtype(dtype)
    return declared if declared.itemsize else np.dtype(object)  # Text of no stated width.


def as_array(value: Any, origin: str, *, text_as_objects: bool = True) -> Array:
    """NumPy's own text types would cut longer strings, and drop their trailing zero bytes."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise DataError(f"{origin} has masked cells, whose mask would be lost. Fill them with .filled(value).")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{origin} holds parts of unequal shapes, which make no array.") from error
    except (TypeError, RuntimeError) as error:
        raise DataError(f"{origin} cannot be made into an array on the host: {error}") from error
    return np.array(value, object) if text_as_objects and array.dtype.kind in "US" else array


def conform(rows: Any, stream: Stream, count: int, origin: str) -> Array:
    """`rows` as an array of the stream's type, if that loses nothing."""
    array = as_array(rows, f"What {origin} gave", text_as_objects=stream.dtype.hasobject)
    if array.shape != (count, *stream.shape):
        raise DataError(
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
    raise DataError(
        f"{origin} gave {stream.name!r} {array.dtype} values that do not fit the stream's {stream.dtype}. "
        "Give every sample of a stream one type."
    )


class Foreign(Source):
    fresh = True

    def __init__(self, obj: Any) -> None:
        self._obj = obj
        self._length = len(obj)
        self.foreign = (obj,)
        classes = getattr(obj, "classes", None)
        self.classes = classes if isinstance(classes, NumberedClasses | None) else [str(name) for name in classes]

    def __len__(self) -> int:
        return self._length


class _Custom(Foreign):
    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        declared = obj.streams
        try:
            if isinstance(declared, Mapping):
                declared = [(name, *spec[-2:]) for name, spec in declared.items()]
            self.streams = tuple(Stream(n, tuple(map(int, shape)), _declared(t)) for n, shape, t in declared)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"source.streams={obj.streams!r} must list (name, shape, dtype) for each stream."
            ) from error

    def locate(self, ids: Ids) -> list[Piece]:
        origin = f"{type(self._obj).__name__}.read"
        found = self._obj.read(ids.copy())
        if not isinstance(found, Mapping) or any(stream.name not in found for stream in self.streams):
            raise DataError(f"{origin} must return a mapping with the keys {[s.name for s in self.streams]}.")
        # Copied, because the source may refill the same buffer.
        arrays = {s.name: conform(found[s.name], s, len(ids), origin).copy() for s in self.streams}
        return [Piece(arrays, np.arange(len(ids), dtype=np.int64))]
