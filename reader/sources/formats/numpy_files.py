"""`.npy` and `.npz`. Arrays of Python objects are pickles, and are never loaded."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from numpy.lib import format as npy_format

from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.files import FilePath, as_path, open_bytes
from reader.sources.formats.binary import (
    DEFLATE_RATIO,
    Openers,
    StoredArray,
    most_bytes,
    paired,
    read_all,
    read_blocks,
    read_headers,
)
from reader.sources.formats.detection import refuse_other_format
from reader.support.arguments import flag, suggest


def npy(features: FilePath, labels: FilePath | None = None, *, mmap: bool = False) -> Source:
    """Read `.npy` files that have one sample a row.

    Parameters
    ----------
    features : path
        The file of `features`.
    labels : path, optional
        The file of `labels`.
    mmap : bool
        Whether to memory-map the files instead of reading them. They must then not change.

    Returns
    -------
    Source

    Examples
    --------
    >>> import numpy as np
    >>> from reader import sources
    >>> np.save("x.npy", np.zeros((5, 3), np.float32))
    >>> sources.npy("x.npy")
    <source of 5 samples; features: float32(3,)>
    """
    return read_all(_file_openers(features, labels), mapped=flag("mmap", mmap))


def npz(path: FilePath, /, **streams: str) -> Source:
    """Read arrays of an `.npz` archive into memory.

    Parameters
    ----------
    path : path
        The archive.
    **streams : str
        For each stream, the name of its array. By default every array is a stream of its own name.

    Returns
    -------
    Source

    Examples
    --------
    >>> import numpy as np
    >>> from reader import sources
    >>> np.savez("data.npz", x_train=np.zeros((5, 3)), y_train=np.arange(5), x_test=np.zeros((2, 3)))
    >>> sources.npz("data.npz", features="x_train", labels="y_train")
    <source of 5 samples; features: float64(3,), labels: int64()>
    """
    return read_all(_chosen(as_path("path", path), streams))


def npy_blocks(features: FilePath, labels: FilePath | None, *, mmap: bool) -> Iterator[Source]:
    return read_blocks(_file_openers(features, labels))


def npz_blocks(path: FilePath, /, **streams: str) -> Iterator[Source]:
    return read_blocks(_chosen(as_path("path", path), streams))


def archive_openers(path: Path) -> Openers:
    refuse_other_format(path, "npz")
    with _archive(path) as archive:
        return {name[:-4]: partial(_member, path, name) for name in archive.namelist() if name.endswith(".npy")}


def _chosen(path: Path, streams: dict[str, str]) -> Openers:
    members = archive_openers(path)
    for key in streams.values():
        if key not in members:
            raise DataError(f"{path} has no array {key!r}. {suggest(key, members)}")
    chosen = {name: members[key] for name, key in streams.items()} or members
    lengths = {name: (*stored.shape, 0)[0] for name, stored in read_headers(chosen).items()}
    if len(set(lengths.values())) != 1:
        raise DataError(f"{path}: the arrays have the lengths {lengths}. Choose, as in features='x', labels='y'.")
    return chosen


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise DataError(f"{path}: the archive is cut short or damaged ({error}). Fetch it again.") from error


@contextmanager
def _member(path: Path, name: str) -> Iterator[StoredArray]:
    with _archive(path) as archive, archive.open(name) as member:
        size = path.stat().st_size
        most = min(archive.getinfo(name).file_size, size * DEFLATE_RATIO)
        yield _read_header(member, f"{path}, array {name[:-4]!r}", most, size)


def _file_openers(features: FilePath, labels: FilePath | None) -> Openers:
    return paired(_file, as_path("features", features), None if labels is None else as_path("labels", labels))


@contextmanager
def _file(path: Path) -> Iterator[StoredArray]:
    refuse_other_format(path, "npy")
    with open_bytes(path) as file:
        yield _read_header(file, path, most_bytes(file, path), path.stat().st_size)


def _read_header(file: Any, place: object, most: int, on_disk: int) -> StoredArray:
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
    return StoredArray(file, place, shape, dtype, most, by_column, on_disk)
