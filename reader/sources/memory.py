"""Arrays in memory, or mapped into it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reader.dtypes import Array, DType, Ids
from reader.errors import ArgumentError, DataError
from reader.sources.base import Piece, Source, Stream


class _Columns(dict[str, Array]):
    """Read-only memory maps are pickled as their place in a file, which may be far larger than memory."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Columns, ({name: _Mapped.of(array) or array for name, array in self.items()},)


class _Mapped(NamedTuple):
    whole: np.memmap[Any, Any]
    view: Array

    @classmethod
    def of(cls, array: Array) -> "_Mapped | None":
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        return cls(root, array) if isinstance(root, np.memmap) and root.mode == "r" and root.filename else None

    def __reduce__(self) -> tuple[Any, ...]:
        whole, view = self
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        return _map_again, (whole.filename, view.shape, view.dtype, offset, view.strides)


def _map_again(path: str, shape: tuple[int, ...], dtype: DType, offset: int, strides: tuple[int, ...]) -> Array:
    try:
        return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(f"{path} was memory-mapped when it was pickled, and is now missing or shorter.") from error


class Arrays(Source):
    def __init__(
        self,
        arrays: Mapping[str, Array],
        classes: Sequence[str] | None = None,
        categories: Mapping[int | str, Sequence[str]] | None = None,
    ) -> None:
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ArgumentError(f"Every stream needs one row for each sample, but the lengths are {lengths}.")
        self.arrays = _Columns(arrays)
        self.stored, self.classes, self.categories = (self.arrays,), classes, dict(categories or {})
        self.streams = tuple(Stream(name, a.shape[1:], _native(a.dtype)) for name, a in arrays.items())
        self._length = max(lengths.values())

    def __len__(self) -> int:
        return self._length

    def locate(self, ids: Ids) -> list[Piece]:
        return [Piece(self.arrays, ids)]


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def arrays(**streams: Any) -> Source:
    """Streams from arrays, memory maps, host tensors or lists, with one sample a row. Arrays are not copied."""
    if not streams:
        raise ArgumentError("sources.arrays needs a stream, as in sources.arrays(features=x, labels=y).")
    return Arrays({name: _as_rows(name, value) for name, value in streams.items()})


def _as_rows(name: str, value: Any) -> Array:
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name} has masked cells, whose mask would be lost. Pass {name}.filled(value).")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be made into one array on the host: {error}") from error
    if array.ndim == 0:
        raise ArgumentError(f"{name} is a single {type(value).__name__}; give an array with one sample a row.")
    return array
