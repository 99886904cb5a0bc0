"""What the binary formats share: trusting no header, and pairing features with labels."""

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


def is_packed(file: Any) -> bool:
    return not hasattr(file, "raw")


def most_bytes(file: Any, path: Path) -> int:
    return path.stat().st_size * (DEFLATE_RATIO if is_packed(file) else 1)


class Claim(NamedTuple):
    """The rest of `file`, which can be no longer than `most` in all, and must be just what its header claims."""

    file: Any
    place: object
    shape: tuple[int, ...]
    dtype: DType
    most: int
    by_column: bool = False
    on_disk: int = 0
    """The file's size as it is stored, perhaps packed."""

    def whole(self, *, mapped: bool = False) -> Array:
        (values,) = self._blocks(None, mapped and not is_packed(self.file))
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
        claim = f"but its header claims {dtype}{shape}, which is {claimed} bytes. Fetch it again."
        if not claimed or not shape:
            raise DataError(f"{place}, byte {start}: the shape {shape} holds no samples.")
        if start + claimed > most:
            raise DataError(f"{place}, byte {most}: the file ends{' by then at the latest' * is_packed(file)}, {claim}")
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
                raise DataError(f"{place}, byte {at}: the file {'goes on' if more else 'ends'}, {claim}")
            values = content.view(dtype).reshape(-1, *shape[1:], order="F" if by_column else "C")
            yield values if dtype.isnative or mapped else values.byteswap(True).view(dtype.newbyteorder())


Opener: TypeAlias = Callable[[], AbstractContextManager[Claim]]
Openers: TypeAlias = dict[str, Opener]


def read_up_to(file: Any, most: int, on_disk: int = 0) -> Array:
    """A packed file's length is known only at its end, so its buffer grows with what really comes."""
    packed = is_packed(file)
    content = np.empty(min(most, max(_READ_BYTES, _USUAL_PACKING * on_disk)) if packed else most, np.uint8)
    filled = 0 if packed or most <= 2 * _READ_BYTES else _read_on_threads(file, content)
    while count := file.readinto(content[filled : filled + _UNPACKED_AT_ONCE if packed else most].data):
        filled += count
        if filled == len(content) < most:
            content.resize(min(most, filled + filled // 4), refcheck=False)
    return content[:filled]


def _read_on_threads(file: Any, content: Array) -> int:
    """How many bytes came with no gap. Page faults take most of a read's time, and threads can share them."""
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


def paired(opened: Callable[[Path], AbstractContextManager[Claim]], features: Path, labels: Path | None) -> Openers:
    if labels is None:
        return {"features": partial(opened, features)}
    openers: Openers = {"features": partial(opened, features), "labels": partial(opened, labels)}
    first, second = (claim.shape for claim in claims_of(openers).values())
    if len(first) == 1 < len(second):
        raise DataError(f"{features} holds labels and {labels} holds features. Give the features first.")
    if first and second and first[0] != second[0]:
        raise DataError(
            f"{features} holds {first[0]} samples, but {labels} holds {second[0]} labels. They are no pair."
        )
    return openers


def claims_of(openers: Openers) -> dict[str, Claim]:
    """For their headers alone, since the files are closed again."""
    return _each(openers, lambda claim: claim)


def read_all(openers: Openers, *, mapped: bool = False) -> Source:
    return with_classes(_each(openers, partial(Claim.whole, mapped=mapped)))


def read_blocks(openers: Openers) -> Iterator[Source]:
    def blocks(opener: Opener) -> Iterator[Array]:
        with opener() as claim:
            yield from claim.blocks(rows)

    row_bytes = sum(math.prod(claim.shape[1:]) * claim.dtype.itemsize for claim in claims_of(openers).values())
    rows = max(1, BLOCK_BYTES // max(row_bytes, 1))
    return (with_classes(dict(zip(openers, arrays))) for arrays in zip(*map(blocks, openers.values())))


def _each(openers: Openers, take: Callable[[Claim], Any]) -> dict[str, Any]:
    taken = {}
    for name, opener in openers.items():
        with opener() as claim:
            taken[name] = take(claim)
    return taken


def with_classes(streams: dict[str, Array]) -> Source:
    """Whole-number labels become int64 and, from 0 up, their own classes."""
    labels = streams.get("labels")
    if labels is None or labels.dtype.kind not in "iu" or labels.ndim != 1 or labels.max() >= 2**63 - 1:
        return Arrays(streams, frozen=True)
    classes = NumberedClasses(int(labels.max()) + 1) if labels.min() >= 0 else None
    return Arrays({**streams, "labels": labels.astype(np.int64, copy=False)}, classes, frozen=True)
