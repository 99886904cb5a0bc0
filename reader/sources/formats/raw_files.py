"""Binary files of equal records, with no header that says what they are."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import BLOCK_BYTES, FilePaths, as_paths, open_bytes
from reader.sources.formats.binary import read_up_to, read_whole, with_classes
from reader.sources.views import concat, with_schema
from reader.support.arguments import whole_number
from reader.support.dtypes import Array, DType


def raw(paths: FilePaths, *, dtype: DTypeLike, shape: int | tuple[int, ...] = (), offset: int = 0) -> Source:
    """Read binary files of equally sized records into memory.

    Parameters
    ----------
    paths : path or list of paths
        The files, which may be gzipped.
    dtype : data-type
        The type of the values. A structured type gives a stream for each field, and any other gives `features`.
    shape : int or tuple of int
        The shape of one sample.
    offset : int
        Bytes to skip at the start of each file.

    Returns
    -------
    Source

    Examples
    --------
    >>> import numpy as np
    >>> from reader import sources
    >>> np.arange(6, dtype="<i2").tofile("rows.bin")
    >>> sources.raw("rows.bin", dtype="<i2", shape=3)
    <source of 2 samples; features: int16(3,)>
    """
    record, offset = _record(dtype, shape), whole_number("offset", offset)
    parts = [_streams(as_records(read_whole(path), path, record, offset)) for path in as_paths("paths", paths)]
    source = concat(*parts)
    # A negative label in any file shows that the labels are no class ids.
    return (
        source
        if len({part.classes is None for part in parts}) == 1
        else with_schema(source, replace(source.schema, classes=None))
    )


def raw_blocks(paths: FilePaths, *, dtype: DTypeLike, shape: int | tuple[int, ...], offset: int) -> Iterator[Source]:
    record, offset = _record(dtype, shape), whole_number("offset", offset)
    step = max(1, BLOCK_BYTES // record.itemsize) * record.itemsize
    for path in as_paths("paths", paths):
        with open_bytes(path) as file:
            file.seek(offset)
            done = 0
            while len(content := read_up_to(file, step)) or not done:
                yield _streams(as_records(content, path, record, 0, before=done))
                done += len(content)


def _record(dtype: Any, shape: int | tuple[int, ...]) -> DType:
    try:
        record: DType = np.dtype((dtype, shape))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"dtype={dtype!r} and shape={shape!r} describe no sample: {error}.") from error
    if record.hasobject or not record.itemsize:
        raise ArgumentError(f"dtype={dtype!r} and shape={shape!r} must describe one or more plain numbers.")
    return record


def _streams(rows: Array) -> Source:
    return with_classes({name: rows[name] for name in rows.dtype.names} if rows.dtype.names else {"features": rows})


def as_records(content: Array, path: Path, record: DType, offset: int = 0, before: int = 0) -> Array:
    """View bytes as records. `before` counts the bytes of earlier blocks, for messages."""
    count, rest = divmod(max(len(content) - offset, 0), record.itemsize)
    if rest or not count:
        raise DataError(
            f"{path}, byte {before + len(content)}: the file ends {rest} bytes into sample "
            f"{before // record.itemsize + count}, of {record.itemsize}. It is cut short, "
            "or its samples have another type or shape."
        )
    return content[offset:].view(record.base).reshape(count, *record.shape)
