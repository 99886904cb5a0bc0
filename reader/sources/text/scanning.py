"""A CTF or LIBSVM file as scanned chunks, in order, and the arrays that are gathered from them."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reader.errors import DataError
from reader.native.segments import copy_runs, offsets_of
from reader.sources.rounding import EXACT_IN_FLOAT32, RoundingCheck, TooLargeError
from reader.sources.text import fields, simd
from reader.sources.text.chunks import as_array, count_lines, has_nul, open_text
from reader.sources.text.numbers import parse_number
from reader.support.dtypes import FLOAT64, Array, DType, overflow_threshold
from reader.support.machine import cores
from reader.support.progress import showing_progress

_MOST_THREADS = 8
_CELL = re.compile(rb"[^ \t\r\n|]{0,60}")


class Problem(NamedTuple):
    """What is wrong at a byte of a chunk, and the error to raise for it."""

    offset: int
    message: str
    error: type[DataError] = DataError


class Chunk:
    """Some lines and their working memory, which is reused. Pages that the kernels do not reach cost nothing."""

    def __init__(self, path: Path, dtype: DType, encoding: str) -> None:
        self.path, self.dtype, self._encoding = path, dtype, encoding
        self.buffer, self.stop, self.first_line, self.share = bytearray(), 0, 0, 1.0
        self._largest, self._room = math.nextafter(overflow_threshold(dtype), 0), 0
        self._words = np.zeros((simd.SCRATCH_ROWS, fields.TILE + simd.VECTOR_WIDTH), np.uint64)

    def scan(self, split: Callable[..., tuple[int, int, int, int]], base: int) -> "Chunk":
        if self._room < len(self.buffer):
            room = self._room = len(self.buffer)
            tables = np.empty((room // 2, 3), np.int64), np.empty((room, fields.FIELD_SIZE), np.int32)
            self._work: tuple[Array, ...] = (
                *tables,
                *np.empty((2, room), np.int32),
                np.empty((fields.MOST_NAMES, 2), np.int32),
            )
            # Numba has no 16-bit floats, so those are scanned as float64 and rounded once.
            self._values = np.empty(room // 2, FLOAT64 if self.dtype.itemsize == 2 else self.dtype)
            self._odd = np.empty(room // 2, np.int32)
        text, self._split = as_array(self.buffer), (split, base)
        lines, count, cells, names = split(text, self.stop, self._work, base)
        self.lines, self.fields, self.edges, self.indices, self.names = (
            array[:size] for array, size in zip(self._work, (lines, count, 2 * cells, cells, names))
        )
        self.values, self.next_id = self._values[:cells], int(self._work[0][lines, fields.ID])
        self.odd = self._odd[: fields.scan_cells(text, self.edges, self.values, self._largest, self._words, self._odd)]
        return self

    def part_at(self, offsets: list[int]) -> None:
        """Put a blank before each of these bytes, and scan again."""
        self.buffer = bytearray(np.insert(as_array(self.buffer), offsets, ord(" ")))
        self.stop += len(offsets)
        self.scan(*self._split)

    def parse_cell(self, cell: int) -> Problem | None:
        """Parse a cell that the fast scanner could not. Returns what is wrong with it, if anything."""
        start, stop = self.edges[2 * cell : 2 * cell + 2].tolist()
        text = self.buffer[start:stop].decode(errors="replace")
        value = parse_number(text)
        if value is None or math.isnan(value) or not any(map(str.isdigit, text)):
            return Problem(self.cell_start(start), f"{self.word(start)!r} holds no finite number.")
        if abs(value) > self._largest:
            advice = " (pass dtype='float64')" * (self.dtype != FLOAT64)
            return Problem(self.cell_start(start), f"{text[:60]} is too large for {self.dtype}{advice}.", TooLargeError)
        self.values[cell] = value
        return None

    def large_cells(self) -> Array:
        """The cells whose numbers are so large that float32 may have changed a whole one."""
        values = self.values
        if not (len(values) and max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= EXACT_IN_FLOAT32):
            return self.odd[:0]
        return np.flatnonzero(np.abs(values) >= EXACT_IN_FLOAT32)

    def note_rounding(self, check: RoundingCheck, cells: Array, columns: Array) -> None:
        """Show `check` some of the `large_cells`, each of which is in one of `columns`."""
        for (start, stop), column in zip(self.edges.reshape(-1, 2)[cells].tolist(), columns.tolist()):
            if check.is_open(column):
                cell = self.buffer[start:stop].decode().replace("\N{MINUS SIGN}", "-")
                check.add_cell(column, cell, partial(self.place, start))

    def word(self, offset: int) -> str:
        """The whole cell around a byte."""
        found = _CELL.match(self.buffer, self.cell_start(offset))
        return found[0].decode(errors="replace") if found else ""

    def cell_start(self, offset: int) -> int:
        return max(self.buffer.rfind(mark, 0, offset) for mark in b" \t\r\n|") + 1

    def place(self, offset: int) -> str:
        begins = max(self.buffer.rfind(mark, 0, offset) for mark in b"\r\n") + 1
        column = len(self.buffer[begins:offset].decode(errors="replace")) + 1
        return f"{self.path}, line {self.first_line + count_lines(as_array(self.buffer), begins)}, column {column}"

    def check_text(self) -> None:
        if (at := self.buffer.find(0, 0, self.stop)) >= 0:
            raise has_nul(self.place(at), self._encoding)


def scanned(path: Path, split: Any, dtype: DType, encoding: str, base: int = 0) -> Iterator[Chunk]:
    """Scan a file on threads, and yield its chunks in order. Each is valid until the next is asked for."""
    threads, line = min(cores(), _MOST_THREADS), 1
    pending, spare = deque[Future[Chunk]](), list[Chunk]()
    with (
        open_text(path, encoding) as file,
        ThreadPoolExecutor(threads, "reader-text") as pool,
        showing_progress(path) as show,
    ):
        while True:
            chunk = spare.pop() if spare else Chunk(path, dtype, encoding)
            chunk.buffer, chunk.stop = file.next_chunk(chunk.buffer, line, lambda _, stop: stop)
            if chunk.stop:
                chunk.first_line, chunk.share = line, file.share_read()
                line += count_lines(as_array(chunk.buffer), chunk.stop)
                chunk.check_text()
                pending.append(pool.submit(chunk.scan, split, base))
                show(chunk.share)
            while len(pending) > (threads if chunk.stop else 0):
                spare.append(pending.popleft().result())
                yield spare[-1]
            if not chunk.stop:
                return


class GrowingArray:
    """A flat array that is added to, chunk by chunk."""

    def __init__(self, dtype: Any) -> None:
        self._array, self._size = np.empty(0, dtype), 0

    def _room(self, count: int, share: float) -> Array:
        if self._size + count > len(self._array):
            if self._size:  # Growth is zeroed, so it is modest.
                self._array.resize(self._size + max(count, self._size // 4), refcheck=False)
            else:  # Untouched pages are free, so the first guess is generous.
                self._array = np.empty(count if share >= 1 else int(1.5 * count / max(share, 1e-4)), self._array.dtype)
        self._size += count
        return self._array[self._size - count : self._size]

    def add(self, values: Array, share: float) -> None:
        """`share` is how much of the file has been read."""
        self._room(len(values), share)[:] = values

    def add_runs(self, values: Array, starts: Array, lengths: Array, share: float) -> None:
        targets = offsets_of(lengths)
        out = self._room(int(targets[-1]), share)
        runs = starts.astype(np.int64), lengths.astype(np.int64)
        packed = out if values.dtype == out.dtype else np.empty(len(out), values.dtype)
        copy_runs(values, *runs, packed, targets)
        if packed is not out:
            out[:] = packed

    def whole(self) -> Array:
        self._array.resize(self._size, refcheck=False)
        return self._array


def odd_pair(chunk: Chunk, offset: int) -> tuple[int | None, str]:
    """For a malformed index:value cell, return its index if it has one, and a message."""
    word = chunk.word(offset)
    if found := re.match("([0-9]+):", word):
        return int(found[1]), f"the index {found[1]} is past the limit of {fields.WIDEST - 1}"
    return None, f"{word!r} is not index:value"


def first_at_least(chunk: Chunk, field: Array, index: int) -> int:
    """Where the first cell of a sparse field starts whose index is that or more."""
    cell = field[fields.FIRST] + int((chunk.indices[field[fields.FIRST] :][: field[fields.COUNT]] >= index).argmax())
    return chunk.cell_start(int(chunk.edges[2 * cell]))


def distinct_cells(chunk: Chunk, spans: Array) -> tuple[Array, Array]:
    """Deduplicate cells by their text. Returns the first cell with each text, and the index of each among those."""
    sizes = spans[:, 1] - spans[:, 0]
    if sizes.max() > 8:
        keys = np.array([bytes(chunk.buffer[start:stop]) for start, stop in spans.tolist()], object)
    else:
        words: Array = np.ndarray((chunk.stop,), "<u8", chunk.buffer, strides=(1,))
        keys = words[spans[:, 0]] << (64 - 8 * sizes).astype(np.uint64)
    distinct = np.unique(keys)
    found, firsts = distinct.searchsorted(keys), np.full(len(distinct), len(keys))
    np.minimum.at(firsts, found, np.arange(len(keys)))
    return firsts, found


def no_rows(path: Path) -> DataError:
    return DataError(f"{path}, line 1: the file holds no samples.")
