"""Opening data files, plain or gzipped."""

import gzip
import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from reader.errors import ArgumentError, DataError

BLOCK_BYTES = 1 << 22
"""Of rows at a time, for a file that is not held whole."""
FilePath: TypeAlias = str | os.PathLike[str]
FilePaths: TypeAlias = FilePath | Sequence[FilePath]


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be a path, but is a {type(value).__name__}.")
    if isinstance(value, str) and re.match("[a-z][a-z0-9]+://", value):  # Not quoted, since it may hold a credential.
        raise ArgumentError(f"{name} is a URL, but must be a path. Only sources.shards reads from a URL.")
    return Path(os.path.expanduser(value))


def as_url(value: object) -> str | None:
    """Return the value as a URL, or None if it is a path. A URL whose slashes `Path` has merged is restored."""
    found = re.match("([a-z][a-z0-9]+)://?", str(value))
    return f"{found[1]}://{str(value)[found.end() :]}" if found else None


def as_paths(name: str, value: Any) -> list[Path]:
    return [as_path(name, item) for item in (value if isinstance(value, list | tuple) and value else [value])]


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """The file's content, unpacked if need be. Any failure to read it becomes a DataError that names it."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise DataError(f"{path} is a folder, a pipe or a device. Give a file, since it may be read twice.")
        with open(path, "rb") as file, _unpacked(path, file) as content:
            yield content
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}.") from error


@contextmanager
def _unpacked(path: Path, file: io.BufferedReader) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    if file.peek(3)[:3] != b"\x1f\x8b\x08":
        yield file
        return
    from isal import igzip, isal_zlib  # Only now, so that a machine without it can read everything else.

    try:
        yield igzip.IGzipFile(fileobj=file)
    except (EOFError, isal_zlib.error, gzip.BadGzipFile) as error:  # type: ignore[misc]  # Its stub is wrong.
        raise DataError(f"{path}: the gzip data is cut short or damaged ({error}). Fetch it again.") from error
