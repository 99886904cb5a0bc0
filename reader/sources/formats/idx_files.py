"""IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.files import FilePath, as_path, open_bytes
from reader.sources.formats.binary import Openers, StoredArray, most_bytes, paired, read_all, read_blocks
from reader.sources.formats.detection import refuse_other_format

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_AXES = 32


def idx(images: FilePath, labels: FilePath | None = None) -> Source:
    """Read IDX files, the format of MNIST, into memory. They may be gzipped.

    Parameters
    ----------
    images : path
        The file of `features`, which keep their stored type and shape.
    labels : path, optional
        The file of `labels`. Whole numbers become int64.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("images.idx").write_bytes(bytes.fromhex("00000802 00000002 00000003 010203 040506"))
    >>> sources.idx("images.idx").read([1])["features"].tolist()
    [[4, 5, 6]]
    """
    return read_all(_openers(images, labels))


def idx_blocks(images: FilePath, labels: FilePath | None) -> Iterator[Source]:
    return read_blocks(_openers(images, labels))


def _openers(images: FilePath, labels: FilePath | None) -> Openers:
    return paired(_opened, as_path("images", images), None if labels is None else as_path("labels", labels))


@contextmanager
def _opened(path: Path) -> Iterator[StoredArray]:
    refuse_other_format(path, "idx")
    with open_bytes(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 0 < magic[3] <= _MOST_AXES:
            raise DataError(f"{path}, byte 0: {magic!r} is not how an IDX file starts (00 00, a type, a rank).")
        sizes = file.read(4 * magic[3])
        if len(sizes) < 4 * magic[3]:
            raise DataError(f"{path}, byte {4 + len(sizes)}: the file ends inside its header. Fetch it again.")
        shape = struct.unpack(f">{magic[3]}I", sizes)
        yield StoredArray(
            file, path, shape, np.dtype(_TYPES[magic[2]]), most_bytes(file, path), on_disk=path.stat().st_size
        )
