"""`.npy` and `.npz`. Arrays of Python objects are pickles, and are never loaded."""

import tokenize
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from numpy.lib import format as npy_format

from reader.arguments import flag, suggest
from reader.dtypes import Array
from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.binary import DEFLATE_RATIO, from_files, most_bytes, read_claimed, with_classes
from reader.sources.files import FilePath, as_path, open_bytes
from reader.sources.formats import refuse_other_format


def npy(features: FilePath, labels: FilePath | None = None, *, mmap: bool = False) -> Source:
    """With `mmap`, the files are mapped and not read, and must not change while the source lives."""
    read = partial(_read_file, mapped=flag("mmap", mmap))
    return from_files(read, as_path("features", features), None if labels is None else as_path("labels", labels))


def npz(path: FilePath, /, **streams: str) -> Source:
    """Every array as a stream of its own name, or those chosen, as in `features="x_train", labels="y_train"`."""
    file = as_path("path", path)
    arrays = read_archive(file, list(streams.values()))
    chosen = {name: arrays[key] for name, key in streams.items()} or arrays
    if len({len(rows) for rows in chosen.values()}) != 1:
        lengths = {name: len(rows) for name, rows in chosen.items()}
        raise DataError(f"{file}: the arrays have the lengths {lengths}. Choose, as in features='x', labels='y'.")
    return with_classes(chosen)


def read_archive(path: Path, keys: list[str]) -> dict[str, Array]:
    """With no keys, every array."""
    refuse_other_format(path, "npz")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
            arrays = {}
            for key in keys or members:
                if key not in members:
                    raise DataError(f"{path} has no array {key!r}. {suggest(key, members)}")
                with archive.open(members[key]) as member:
                    most = min(members[key].file_size, path.stat().st_size * DEFLATE_RATIO)
                    arrays[key] = _read(member, f"{path}, array {key!r}", most, mapped=False)
            return arrays
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise DataError(f"{path}: the archive is cut short or damaged ({error}). Fetch it again.") from error


def _read_file(path: Path, *, mapped: bool) -> Array:
    refuse_other_format(path, "npy")
    with open_bytes(path) as file:
        return _read(file, path, most_bytes(file, path), mapped=mapped)


def _read(file: Any, place: object, most: int, *, mapped: bool) -> Array:
    try:
        version = npy_format.read_magic(file)
        read_header = npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise DataError(f"{place}, byte 0: this is no .npy header ({error}).") from error
    if dtype.hasobject:
        raise DataError(f"{place} holds Python objects as a pickle, which could run any code. Save plain numbers.")
    if min(shape, default=0) < 0 or dtype.subdtype:
        raise DataError(f"{place}, byte 0: the header's {dtype}{shape} is no array.")
    values = read_claimed(file, place, shape[::-1] if by_column else shape, dtype, most, mapped=mapped)
    # Rows are gathered, which is many times faster when each is contiguous.
    return values if not by_column else values.T if mapped else values.T.copy()
