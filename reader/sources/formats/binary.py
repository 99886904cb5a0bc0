"""What the binary formats share: checking a header against the file, and pairing features with labels."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reader.errors import DataError
from reader.execution.threads import run_parallel
from reader.sources.base import Source
from reader.sources.files import BLOCK_BYTES, open_bytes
from reader.sources.labels.classes import NumberedClasses
from reader.sources.memory import Arrays
from reader.support.dtypes import Array, DType
from reader.support.machine import cores

# Unpacked bytes pass through a copy, which is cheap only while it stays in the cache.
_UNPACKED_AT_ONCE = 1 << 18
_READ_BYTES = 1 << 22
_USUAL_PACKING = 4
# Deflate cannot pack tighter than this.
DEFLATE_RATIO = 1032


def is_compressed(file: Any) -> bool:
    return not hasattr(file, "raw")


def most_bytes(file: Any, path: Path) -> int:
    return path.stat().st_size * (DEFLATE_RATIO if is_compressed(file) else 1)


class StoredArray(NamedTuple):
    """An array in an open file, as its header describes it. `most` is an upper bound on the file's length."""

    file: Any
    place: object
    shape: tuple[int, ...]
    dtype: DType
    most: int
    by_column: bool = False
    on_disk: int = 0
    """The file's size as it is stored, perhaps packed."""

    def whole(self, *, mapped: bool = False) -> Array:
        (values,) = self._blocks(None, mapped and not is_compressed(self.file))
        # Rows are gathered, which is many times faster when each is contiguous.
        return values if mapped else np.ascontiguousarray(values)

    def blocks(self, rows: int) -> Iterator[Array]:
        if not self.by_column:
            return self._blocks(rows, False)
        values = self.whole(mapped=True)
        return (values[start : start + rows] for start in range(0, len(values), rows))

    def _blocks(self, rows: int | None, mapped: bool) -> Iterator[Array]:
        file, place, shape, dtype, most, by_column, on_disk = self
        start, claimed = file.tell(), math.prod(shape) * dtype.itemsize
        advice = f"but its header claims {dtype}{shape}, which is {claimed} bytes. Fetch it again."
        if not claimed or not shape:
            raise DataError(f"{place}, byte {start}: the shape {shape} holds no samples.")
        if start + claimed > most:
            raise DataError(
                f"{place}, byte {most}: the file ends{' by then at the latest' * is_compressed(file)}, {advice}"
            )
        step = claimed // shape[0] * (rows or shape[0])
        for done in range(0, claimed, step):
            size = min(step, claimed - done)
            if mapped:
                content, more = np.asarray(np.memmap(file, np.uint8, "r", start, (size,))), start + size < most
            else:
                content = read_up_to(file, size, on_disk)
                more = done + size == claimed and bool(file.read(1))
            if len(content) < size or more:
                at = start + done + len(content)
                raise DataError(f"{place}, byte {at}: the file {'goes on' if more else 'ends'}, {advice}")
            values = content.view(dtype).reshape(-1, *shape[1:], order="F" if by_column else "C")
            yield values if dtype.isnative or mapped else values.byteswap(True).view(dtype.newbyteorder())


Opener: TypeAlias = Callable[[], AbstractContextManager[StoredArray]]
Openers: TypeAlias = dict[str, Opener]


def read_up_to(file: Any, most: int, on_disk: int = 0) -> Array:
    """Read at most `most` bytes. The buffer for a compressed file grows as it is read, since its length is unknown."""
    compressed = is_compressed(file)
    content = np.empty(min(most, max(_READ_BYTES, _USUAL_PACKING * on_disk)) if compressed else most, np.uint8)
    filled = 0 if compressed or most <= 2 * _READ_BYTES else _read_on_threads(file, content)
    while count := file.readinto(content[filled : filled + _UNPACKED_AT_ONCE if compressed else most].data):
        filled += count
        if filled == len(content) < most:
            content.resize(min(most, filled + filled // 4), refcheck=False)
    return content[:filled]


def _read_on_threads(file: Any, content: Array) -> int:
    """Fill `content` on several threads, which share the page faults. Returns the number of bytes read."""
    start, ends = file.tell(), [len(content)]

    def read(at: int) -> None:
        part = content[at : at + _READ_BYTES]
        if (count := os.preadv(file.fileno(), [part.data], start + at)) < len(part):
            ends.append(at + count)

    run_parallel([partial(read, at) for at in range(0, len(content), _READ_BYTES)], min(cores(), 8))
    file.seek(start + min(ends))
    return min(ends)


def read_whole(path: Path) -> Array:
    with open_bytes(path) as file:
        return read_up_to(file, most_bytes(file, path), path.stat().st_size)


def paired(
    opened: Callable[[Path], AbstractContextManager[StoredArray]], features: Path, labels: Path | None
) -> Openers:
    if labels is None:
        return {"features": partial(opened, features)}
    openers: Openers = {"features": partial(opened, features), "labels": partial(opened, labels)}
    first, second = (stored.shape for stored in read_headers(openers).values())
    if len(first) == 1 < len(second):
        raise DataError(f"{features} holds labels and {labels} holds features. Give the features first.")
    if first and second and first[0] != second[0]:
        raise DataError(
            f"{features} holds {first[0]} samples, but {labels} holds {second[0]} labels. They are no pair."
        )
    return openers


def read_headers(openers: Openers) -> dict[str, StoredArray]:
    """Return each array's shape and type. The files are closed again, so their data cannot be read."""
    return _each(openers, lambda stored: stored)


def read_all(openers: Openers, *, mapped: bool = False) -> Source:
    return with_classes(_each(openers, partial(StoredArray.whole, mapped=mapped)))


def read_blocks(openers: Openers) -> Iterator[Source]:
    def blocks(opener: Opener) -> Iterator[Array]:
        with opener() as stored:
            yield from stored.blocks(rows)

    row_bytes = sum(math.prod(stored.shape[1:]) * stored.dtype.itemsize for stored in read_headers(openers).values())
    rows = max(1, BLOCK_BYTES // max(row_bytes, 1))
    return (with_classes(dict(zip(openers, arrays))) for arrays in zip(*map(blocks, openers.values())))


def _each(openers: Openers, take: Callable[[StoredArray], Any]) -> dict[str, Any]:
    taken = {}
    for name, opener in openers.items():
        with opener() as stored:
            taken[name] = take(stored)
    return taken


def with_classes(streams: dict[str, Array]) -> Source:
    """Whole-number labels become int64 and, from 0 up, their own classes."""
    labels = streams.get("labels")
    if labels is None or labels.dtype.kind not in "iu" or labels.ndim != 1 or labels.max() >= 2**63 - 1:
        return Arrays(streams, frozen=True)
    classes = NumberedClasses(int(labels.max()) + 1) if labels.min() >= 0 else None
    return Arrays({**streams, "labels": labels.astype(np.int64, copy=False)}, classes, frozen=True)
