"""What the binary formats share: trusting no header, and pairing features with labels."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reader.dtypes import Array, DType
from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.classes import NumberedClasses
from reader.sources.files import open_bytes
from reader.sources.memory import Arrays

_READ_BYTES = 1 << 22
# Deflate cannot pack tighter than this.
DEFLATE_RATIO = 1032


def is_packed(file: Any) -> bool:
    return not hasattr(file, "raw")


def most_bytes(file: Any, path: Path) -> int:
    return path.stat().st_size * (DEFLATE_RATIO if is_packed(file) else 1)


def read_claimed(
    file: Any, place: object, shape: tuple[int, ...], dtype: DType, most: int, *, mapped: bool = False
) -> Array:
    """The rest of `file`, which can be no longer than `most` in all, and must be just what its header claims."""
    start, claimed = file.tell(), math.prod(shape) * dtype.itemsize
    claim = f"but its header claims {dtype}{shape}, which is {claimed} bytes. Fetch it again."
    if not claimed or not shape:
        raise DataError(f"{place}, byte {start}: the shape {shape} holds no samples.")
    if start + claimed > most:
        raise DataError(f"{place}, byte {most}: the file ends{' by then at the latest' * is_packed(file)}, {claim}")
    if mapped and not is_packed(file):
        content, more = np.asarray(np.memmap(file, np.uint8, "r", start, (claimed,))), start + claimed < most
    else:
        content = _read_up_to(file, claimed)
        more = bool(file.read(1))
    if len(content) < claimed or more:
        raise DataError(f"{place}, byte {start + len(content)}: the file {'goes on' if more else 'ends'}, {claim}")
    values = content.view(dtype).reshape(shape)
    return values if dtype.isnative or not values.flags.writeable else values.byteswap(True).view(dtype.newbyteorder())


def _read_up_to(file: Any, most: int) -> Array:
    """A packed file's length is known only at its end, so its buffer grows with what really comes."""
    content, filled = np.empty(min(most, _READ_BYTES) if is_packed(file) else most, np.uint8), 0
    while count := file.readinto(content[filled : filled + _READ_BYTES].data):
        filled += count
        if filled == len(content) < most:
            content.resize(min(most, filled + filled // 4), refcheck=False)
    return content[:filled]


def read_whole(path: Path) -> Array:
    with open_bytes(path) as file:
        return _read_up_to(file, most_bytes(file, path))


def from_files(read: Callable[[Path], Array], features: Path, labels: Path | None) -> Source:
    streams = {"features": read(features)}
    if labels is not None:
        streams["labels"] = read(labels)
        if streams["features"].ndim == 1 < streams["labels"].ndim:
            raise DataError(f"{features} holds labels and {labels} holds features. Give the features first.")
        counts = [len(rows) for rows in streams.values()]
        if counts[0] != counts[1]:
            raise DataError(
                f"{features} holds {counts[0]} samples, but {labels} holds {counts[1]} labels. They are no pair."
            )
    return with_classes(streams)


def with_classes(streams: dict[str, Array]) -> Source:
    """Whole-number labels become int64 and, from 0 up, their own classes."""
    labels = streams.get("labels")
    if labels is None or labels.dtype.kind not in "iu" or labels.ndim != 1 or labels.max() >= 2**63 - 1:
        return Arrays(streams)
    classes = NumberedClasses(int(labels.max()) + 1) if labels.min() >= 0 else None
    return Arrays({**streams, "labels": labels.astype(np.int64, copy=False)}, classes)
