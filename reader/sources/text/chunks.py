"""A text file as UTF-8 chunks of whole lines, in bounded memory."""

import codecs
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy import uint64

from reader.errors import ArgumentError, DataError
from reader.native.jit import inline, kernel
from reader.sources.files import open_bytes
from reader.sources.text.words import PADDING, matches, ones, trailing_zeros
from reader.support.dtypes import Array

CHUNK_BYTES = 1 << 20
LONGEST_LINE = 1 << 25
LF, CR, _SPACE, _TAB = b"\n\r \t"


@inline
def ends_line(byte: int) -> bool:
    return (byte == LF) | (byte == CR)


@inline
def is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@inline
def next_line(text: Array, end: int, stop: int) -> int:
    return end + (2 if text[end] == CR and end + 1 < stop and text[end + 1] == LF else 1)


@inline
def note_edges(blanks: Any, after_blank: Any, at: int, edges: Array, count: Any) -> Any:
    """Add where cells start and stop among 64 bytes, of which `blanks` has a bit for each that parts them."""
    changes = blanks ^ (blanks << uint64(1) | after_blank)
    while changes:
        edges[count] = at + trailing_zeros(changes)
        count += uint64(1)
        changes &= changes - uint64(1)
    return count


@kernel
def count_lines(text: Array, stop: int) -> int:
    """Count the line ends before `stop`. LF, CRLF and a lone CR each count once."""
    count, carry = 0, uint64(0)
    for at in range(0, stop, 64):
        returns = matches(text, at, CR)
        ends = returns | (matches(text, at, LF) & ~(returns << uint64(1) | carry))
        count += ones(ends << uint64(max(0, at + 64 - stop)))
        carry = returns >> uint64(63)
    return count


def not_text(place: object, encoding: str) -> DataError:
    return DataError(
        f"{place}: this is not {encoding} text. If it is text, name its encoding, such as encoding='utf-16' "
        "or encoding='cp1252'."
    )


def has_nul(place: object, encoding: str) -> DataError:
    return DataError(f"{not_text(place, encoding)} Or remove the NUL byte that is here.")


class TextFile:
    def __init__(self, path: Path, binary: Any, descriptor: int) -> None:
        self.path, self._binary, self._descriptor = path, binary, descriptor
        self._size = max(os.fstat(descriptor).st_size, 1)
        self._unread = b""

    def read(self, size: int) -> bytes:
        data: bytes = self._binary.read(size)
        return data

    def share_read(self) -> float:
        return os.lseek(self._descriptor, 0, os.SEEK_CUR) / self._size

    def unread(self, data: bytes) -> None:
        """Put `data` back, so that the next chunk begins with it."""
        self._unread = data

    def next_chunk(self, buffer: bytearray, line: int, whole: Callable[[bytearray, int], int]) -> tuple[bytearray, int]:
        """Fill `buffer`, or a larger one, with whole lines, and give their length: 0 at the file's end.

        `whole` says how many of some lines' bytes are complete records.
        """
        size = CHUNK_BYTES
        while True:
            kept = len(self._unread)
            if len(buffer) < kept + size + 2 * PADDING:
                buffer = bytearray(kept + size + size // 8 + 2 * PADDING)
            fresh = self._read_into(buffer, kept, size)
            buffer[:kept], end = self._unread, kept + fresh
            if not fresh:
                self._unread, buffer[end] = b"", LF
                return buffer, _without_marks(buffer, end and end + 1)
            # A final CR may be half of a CRLF.
            stop = buffer.rfind(b"\n", 0, end) + 1
            lines = max(stop, buffer.rfind(b"\r", stop, end - 1) + 1)
            stop = _without_marks(buffer, lines)
            buffer[stop : end - lines + stop], end = buffer[lines:end], end - lines + stop
            stop = whole(buffer, stop)
            self._unread = bytes(memoryview(buffer)[stop:end])
            if stop:
                return buffer, stop
            if end > LONGEST_LINE:
                raise DataError(
                    f"{self.path}, line {line}: the line is longer than the limit of {LONGEST_LINE >> 20} MiB, "
                    "or opens a quote that never closes."
                )
            size = max(size, min(end, LONGEST_LINE + 1 - end))

    def _read_into(self, buffer: bytearray, start: int, size: int) -> int:
        count: int = self._binary.readinto(memoryview(buffer)[start : start + size])
        return count


def _without_marks(buffer: bytearray, stop: int) -> int:
    """Take byte order marks, which joined files have on any line, out of `buffer[:stop]`. Returns the new length."""
    # The search for one byte is many times faster.
    if buffer.find(codecs.BOM_UTF8[0], 0, stop) < 0:
        return stop
    text = buffer[:stop].replace(codecs.BOM_UTF8, b"")
    buffer[: len(text)] = text
    return len(text)


class _AsUtf8(io.RawIOBase):
    def __init__(self, binary: Any, encoding: str) -> None:
        self._text, self._left = io.TextIOWrapper(binary, encoding, newline=""), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._left or self._text.read(len(buffer)).encode()
        count = min(len(buffer), len(data))
        buffer[:count], self._left = data[:count], data[count:]
        return count


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextFile]:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ArgumentError(f"encoding={encoding!r} is unknown. Give one such as 'utf-16' or 'cp1252'.") from None
    with open_bytes(path) as binary:
        try:
            is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
            yield TextFile(path, binary if is_utf8 else io.BufferedReader(_AsUtf8(binary, encoding)), binary.fileno())
        except UnicodeError as error:
            raise not_text(path, encoding) from error


def as_array(buffer: bytearray) -> Array:
    return np.frombuffer(buffer, np.uint8)


@kernel
def _count_lines_to(text: Array, offsets: Array, counts: Array) -> None:
    at = count = 0
    for i in range(len(offsets)):
        count += count_lines(text[at:], offsets[i] - at)
        at, counts[i] = offsets[i], count


def lines_before(text: Array, offsets: Array) -> Array:
    """Count the lines before each offset. The offsets ascend, and none is inside a CRLF."""
    counts = np.empty(len(offsets), np.int64)
    _count_lines_to(text, offsets.astype(np.int64), counts)
    return counts
