"""Binary files of equal records, with no header that says what they are."""

from pathlib import Path
from typing import Any

import numpy as np

from reader.arguments import whole_number
from reader.dtypes import Array, DType
from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.binary import read_whole, with_classes
from reader.sources.files import FilePaths, as_paths
from reader.sources.views import concat


def raw(paths: FilePaths, *, dtype: Any, shape: int | tuple[int, ...] = (), offset: int = 0) -> Source:
    """Samples of this type and shape, after `offset` bytes. A structured type gives a stream for each field."""
    try:
        record = np.dtype((dtype, shape))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"dtype={dtype!r} and shape={shape!r} describe no sample: {error}.") from error
    if record.hasobject or not record.itemsize:
        raise ArgumentError(f"dtype={dtype!r} and shape={shape!r} must describe one or more plain numbers.")
    offset = whole_number("offset", offset)
    parts = [as_records(read_whole(path), path, record, offset) for path in as_paths("paths", paths)]
    fields = record.base.names
    return concat(
        *(with_classes({name: rows[name] for name in fields} if fields else {"features": rows}) for rows in parts)
    )


def as_records(content: Array, path: Path, record: DType, offset: int = 0) -> Array:
    count, rest = divmod(max(len(content) - offset, 0), record.itemsize)
    if rest or not count:
        raise DataError(
            f"{path}, byte {len(content)}: the file ends {rest} bytes into sample {count}, of {record.itemsize}. "
            "It is cut short, or its samples have another type or shape."
        )
    return content[offset:].view(record.base).reshape(count, *record.shape)
