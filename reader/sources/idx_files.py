"""IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values."""

import math
import struct
from pathlib import Path

import numpy as np

from reader.dtypes import Array
from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.classes import NumberedClasses
from reader.sources.files import FilePath, as_path, open_bytes
from reader.sources.memory import Arrays

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_AXES = 32
_READ_BYTES = 1 << 22
# Deflate cannot pack tighter than this.
_GZIP_RATIO = 1032


def idx(images: FilePath, labels: FilePath | None = None) -> Source:
    """`features` in the stored type and shape, and whole-number `labels` as int64."""
    features = _read(as_path("images", images))
    if labels is None:
        return Arrays({"features": features})
    targets = _read(as_path("labels", labels))
    if len(targets) != len(features):
        raise DataError(
            f"{images} holds {len(features)} samples, but {labels} holds {len(targets)} labels. "
            "Give two files of the same set."
        )
    if features.ndim == 1 < targets.ndim:
        raise DataError(f"{images} holds labels and {labels} holds images. Give the images first.")
    classes = None
    if targets.dtype.kind != "f" and targets.ndim == 1:
        targets = targets.astype(np.int64)
        classes = NumberedClasses(int(targets.max()) + 1) if targets.min() >= 0 else None
    return Arrays({"features": features, "labels": targets}, classes)


def is_idx(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _TYPES and 0 < head[3] <= _MOST_AXES


def _read(path: Path) -> Array:
    with open_bytes(path) as file:
        magic = file.read(4)
        if not is_idx(magic):
            raise DataError(f"{path}, byte 0: {magic!r} is not how an IDX file starts (00 00, a type, a rank).")
        sizes = file.read(4 * magic[3])
        start = 4 + len(sizes)
        if len(sizes) < 4 * magic[3]:
            raise DataError(f"{path}, byte {start}: the file ends inside its header. Fetch it again.")
        shape, dtype = struct.unpack(f">{magic[3]}I", sizes), np.dtype(_TYPES[magic[2]])
        claimed = math.prod(shape) * dtype.itemsize
        claim = f"its header claims the shape {shape}, which is {claimed} bytes"
        on_disk = path.stat().st_size
        if not 0 < claimed <= (on_disk - start if hasattr(file, "raw") else on_disk * _GZIP_RATIO):
            raise DataError(f"{path}, byte {on_disk}: the file ends, but {claim}. Fetch it again.")
        content, filled = np.empty(claimed, np.uint8), 0
        while count := file.readinto(content[filled : filled + _READ_BYTES].data):
            filled += count
        if filled < claimed or file.read(1):
            problem = "the file ends" if filled < claimed else "the file goes on"
            raise DataError(f"{path}, byte {start + filled}: {problem}, but {claim}. Fetch it again.")
    values = content.view(dtype).reshape(shape)
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder("="))
