"""Arrays that map a file: noticing that it has changed, and pickling them without their content."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from reader.errors import DataError
from reader.support.dtypes import Array, DType

_SAMPLED_ROWS = 16


def _map_behind(array: Any) -> Any:
    """The `numpy.memmap` that an array views, or None."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.filename else None


class MappedFile(NamedTuple):
    path: str
    first: os.stat_result
    frozen: bool

    def check(self) -> None:
        """Raise if the file has shrunk, since reading past its end kills the process, or if a frozen one changed."""
        try:
            now = os.stat(self.path)
        except OSError:
            return
        written = self.frozen and now.st_mtime_ns != self.first.st_mtime_ns
        if os.path.samestat(now, self.first) and (written or now.st_size < self.first.st_size):
            raise DataError(f"{self.path} has changed since it was memory-mapped. Open it again.")


def mapped_files(arrays: Iterable[Any], *, frozen: bool) -> list[MappedFile]:
    files = []
    for path in {os.fspath(whole.filename) for whole in map(_map_behind, arrays) if whole is not None}:
        with suppress(OSError):
            files.append(MappedFile(path, os.stat(path), frozen))
    return files


class Columns(dict[str, Any]):
    """A dict of columns that pickles a read-only memory map as a reference to its file, not as its data."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, ({name: _as_region(array) for name, array in self.items()},)


def _as_region(array: Any) -> Any:
    whole = _map_behind(array)
    if whole is None or whole.mode != "r":
        return array
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return _MappedRegion(whole.filename, array.shape, array.dtype, offset, array.strides, _sampled(array))


class _MappedRegion(NamedTuple):
    """Where an array lies in a file. Unpickling it maps the file again."""

    path: str
    shape: tuple[int, ...]
    dtype: DType
    offset: int
    strides: tuple[int, ...]
    sample: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, tuple(self)


def _sampled(array: Array) -> int:
    return zlib.crc32(array[:: max(1, len(array) // _SAMPLED_ROWS)].tobytes())


def _map_again(*fields: Any) -> Array:
    path, shape, dtype, offset, strides, sample = fields
    try:
        array: Array = np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(f"{path} was memory-mapped when it was pickled, and is now missing or shorter.") from error
    if _sampled(array) != sample:
        raise DataError(f"{path} has changed since it was memory-mapped. Open it again.")
    return array
