"""Parses a table's rows into matrices. Chunks are scanned on threads, and finished in order."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from reader.sources.formats.tables import scanner
from reader.sources.formats.tables.cells import Cells
from reader.sources.formats.tables.columns import Columns
from reader.sources.formats.tables.layout import Hints, Layout
from reader.sources.formats.tables.quotes import refuse_swallowed_rows
from reader.sources.labels.vocabulary import Vocabulary
from reader.sources.rounding import EXACT_IN_FLOAT32, RoundingCheck, fractional_columns
from reader.sources.text import simd
from reader.sources.text.chunks import TextFile, as_array, count_lines, lines_before, not_text
from reader.sources.text.missing import MISSING_TEXT
from reader.support.dtypes import FLOAT64, Array, DType
from reader.support.machine import cores
from reader.support.progress import showing_progress

NO_CODE = -1
_MOST_THREADS = _CHUNKS_A_BLOCK = 8
# Room for the scanner's 64 cells at a time, and for empty cells past the last column.
_SPARE_EDGES = 1 << 15
_LARGE = np.float32(EXACT_IN_FLOAT32)


class Body(NamedTuple):
    features: Array
    responses: Array
    codes: Array
    """For each text column, the cell's number in its vocabulary, or NO_CODE where it is missing."""
    missing: int
    """In the file so far."""
    first_missing: str


class _Scratch:
    """One chunk's working memory, reused. Pages that the scanner does not reach cost nothing."""

    def __init__(self, width: int) -> None:
        self.buffer = bytearray()
        self.edges = np.empty(2 * width + _SPARE_EDGES, np.int32)
        self.entries, self.odd = np.empty((0, 3), np.int32), np.empty((0, 2), np.int32)
        self.words = np.zeros((simd.SCRATCH_ROWS, width + simd.VECTOR_WIDTH), np.uint64)
        self.slots = np.empty(scanner.MERGE_SLOTS, np.int32)

    def arrays(self) -> tuple[Array, ...]:
        if len(self.odd) < len(self.buffer):
            self.entries, self.odd = (
                np.empty((len(self.buffer), 3), np.int32),
                np.empty((len(self.buffer), 2), np.int32),
            )
        return self.edges, self.words, self.entries, self.odd, self.slots


class _Chunk(NamedTuple):
    scratch: _Scratch
    stop: int
    line: int
    row: int
    out: tuple[Array, ...]
    scan: Future[tuple[int, int, int, int, int]]


class BodyReader:
    def __init__(
        self,
        file: TextFile,
        layout: Layout,
        columns: Columns,
        dtype: DType,
        vocabularies: list[Vocabulary],
        hints: Hints,
        rounding: RoundingCheck | None,
    ) -> None:
        self._file, self._layout, self._vocabularies, self._hints = file, layout, vocabularies, hints
        self._rounding, self._numeric = rounding, (columns.numeric, columns.responses)
        self._whole_until: dict[int, int] = {}
        """For a column with large numbers, how many of the rows held are known to have no fraction."""
        self._cells = Cells(file.path, layout, columns, dtype)
        separator, point, _, comment, quote = layout.dialect
        first, second, third = (separator.characters * 3).encode()[:3]
        marks = ord(point), ord(comment) if comment else -1, ord(quote) if quote else scanner.NO_QUOTE
        self._syntax = scanner.Syntax(first, second, third, separator.collapse, *marks)
        self._missing_text = {c: MISSING_TEXT.difference(columns.categories.get(c, ())) for c in columns.categorical}
        self._columns = np.zeros((3, layout.width), np.int32)
        self._roles, self._out_columns, runs = self._columns
        groups = {scanner.FEATURE: columns.numeric, scanner.RESPONSE: columns.responses, scanner.TEXT: columns.text}
        for role, members in groups.items():
            self._roles[members], self._out_columns[members] = role, range(len(members))
        follows = (self._roles[1:] == self._roles[:-1]) & (
            (np.diff(self._out_columns) == 1) | (self._roles[1:] == scanner.SKIPPED)
        )
        ends = np.append(np.flatnonzero(~follows) + 1, layout.width)
        runs[:] = ends.repeat(np.diff(ends, prepend=0)) - np.arange(layout.width)
        self._matrices = [np.empty((0, len(m)), t) for m, t in zip(groups.values(), (dtype, dtype, np.int32))]
        self._pending: deque[_Chunk] = deque()
        self._spare: list[_Scratch] = []
        self._rows = self._reserved = self._missing = 0
        self._first_missing = ""

    def read(self, fill: float | None, *, in_blocks: bool) -> Iterator[Body]:
        """Yield the rows whole or in blocks. Missing features become `fill`, or with None their rows are dropped."""
        self._fill, self._in_blocks = fill, in_blocks
        threads, line = min(cores(), _MOST_THREADS), self._layout.first_line
        with ThreadPoolExecutor(threads, "reader-table") as pool, showing_progress(self._file.path) as show:
            while True:
                show(self._file.share_read())
                if len(self._pending) > threads + 1:
                    self._finish_chunk(self._pending.popleft())
                scratch = self._spare.pop() if self._spare else _Scratch(self._layout.width)
                scratch.buffer, stop = self._file.next_chunk(scratch.buffer, line, partial(self._whole, scratch))
                if not stop:
                    break
                text = as_array(scratch.buffer)
                lines = count_lines(text, stop)
                rows = min(lines, stop // self._layout.width)
                if in_blocks and self._reserved and self._reserved + rows > len(self._matrices[0]):
                    yield self._take()
                out = self._reserve(rows, stop)
                arguments = text, stop, self._syntax, self._columns, self._cells.largest, out
                scan = pool.submit(scanner.scan_rows, *arguments, scratch.arrays())
                self._pending.append(_Chunk(scratch, stop, line, self._reserved, out, scan))
                self._reserved += len(out[0])
                line += lines
            last = self._take()
        yield last

    def _take(self) -> Body:
        self._resize(0)
        features, responses, codes = self._matrices
        if self._rounding and self._in_blocks:
            self._whole_until.clear()
            for columns, matrix in zip(self._numeric, self._matrices):
                self._rounding.add_fractional(columns[index] for index in fractional_columns(matrix))
        self._matrices, self._rows, self._reserved = [matrix[:0].copy() for matrix in self._matrices], 0, 0
        return Body(features, responses, codes, self._missing, self._first_missing)

    def _whole(self, scratch: _Scratch, buffer: bytearray, stop: int) -> int:
        quoted = self._syntax.quote != scanner.NO_QUOTE and buffer.find(self._syntax.quote, 0, stop) >= 0
        return scanner.whole_records(as_array(buffer), stop, self._syntax, scratch.edges) if quoted else stop

    def _reserve(self, rows: int, size: int) -> tuple[Array, ...]:
        if self._reserved + rows > len(self._matrices[0]):
            on_disk = self._file.path.stat().st_size
            # Untouched pages are free, so the first guess is generous. Growth is zeroed, so it is modest.
            guess = 0 if self._reserved else rows * on_disk // size * 3 // 2
            guess = rows * _CHUNKS_A_BLOCK if self._in_blocks else guess
            self._resize(max(rows, guess, self._reserved // 4))
        views = [matrix[self._reserved : self._reserved + rows] for matrix in self._matrices]
        # Numba has no 16-bit floats, so those are scanned as float64 and rounded once.
        return tuple(np.empty(view.shape, FLOAT64) if view.itemsize == 2 else view for view in views)

    def _resize(self, room: int) -> None:
        while self._pending:
            self._finish_chunk(self._pending.popleft())
        self._reserved = self._rows
        for index, matrix in enumerate(self._matrices):
            shape = self._rows + room, matrix.shape[1]
            if self._rows and matrix.size:
                matrix.resize(shape, refcheck=False)
            else:
                self._matrices[index] = np.empty(shape, matrix.dtype)

    def _finish_chunk(self, chunk: _Chunk) -> None:
        rows, entry_count, odd_count, bad_row, cells = chunk.scan.result()
        scratch, text = chunk.scratch, as_array(chunk.scratch.buffer)
        entries = scratch.entries[:entry_count].copy()
        lines = (lines_before(text, entries[:, 0]) + chunk.line).tolist()
        entry_values = np.array(
            [self._entry_value(scratch.buffer, entry, line) for entry, line in zip(entries.tolist(), lines)]
        )
        if bad_row >= 0:
            raise self._cells.malformed(chunk.line + count_lines(text, bad_row), cells)
        out = [part[:rows] for part in chunk.out]
        gaps = self._write_entry_values(out, entry_values, entries[:, 2], scratch.odd[:odd_count])
        if self._rounding and any(scanner.has_large(part.ravel(), _LARGE) for part in out[:2]):
            self._check_rounding(self._rounding, chunk, out)
        if len(gaps):
            first = np.isnan(entry_values).argmax()
            self._first_missing = self._first_missing or self._cells.place(lines[first], entries[first, 2])
            self._missing += len(gaps)
            out = out if self._fill is not None else [np.delete(part, gaps, axis=0) for part in out]
        for matrix, part in zip(self._matrices, out):
            # Comments, blank lines and dropped rows leave a gap to close.
            if chunk.row != self._rows or part.base is not matrix:
                matrix[self._rows : self._rows + len(part)] = part
        self._rows += len(out[0])
        self._spare.append(scratch)

    def _check_rounding(self, check: RoundingCheck, chunk: _Chunk, out: list[Array]) -> None:
        """Parse large numbers again from their text, to see whether float32 changes a column of whole ones."""
        again = np.zeros_like(self._columns)
        roles, _, runs = again
        runs[:] = 1
        for columns, part, matrix in zip(self._numeric, out, self._matrices):
            for index in np.flatnonzero((np.abs(part) >= _LARGE).any(axis=0)).tolist():
                if not check.is_open(columns[index]):
                    continue
                values = np.append(matrix[self._whole_until.get(columns[index], 0) : self._rows, index], part[:, index])
                self._whole_until[columns[index]] = self._rows
                if (values > np.floor(values)).any():
                    check.add_fractional([columns[index]])
                else:
                    roles[columns[index]] = scanner.FEATURE
        if not roles.any():
            return
        buffer, dialect, unused = chunk.scratch.buffer, self._layout.dialect, np.empty((len(out[0]), 1), np.float32)
        arguments = as_array(buffer), chunk.stop, self._syntax, again, float(_LARGE), (unused, unused, out[2])
        entries = chunk.scratch.entries[: scanner.scan_rows(*arguments, chunk.scratch.arrays())[1]]
        lines = (lines_before(as_array(buffer), entries[:, 0]) + chunk.line).tolist()
        for (start, stop, column), line in zip(entries.tolist(), lines):
            if column >= 0 and check.is_open(column):
                cell = buffer[start:stop].decode().strip()
                if math.isfinite(dialect.number(cell) or math.nan):
                    check.add_cell(column, dialect.plain(cell), partial(self._cells.place, line, column))
        check.refuse()

    def _write_entry_values(self, out: list[Array], entry_values: Array, columns: Array, odd: Array) -> Array:
        """Write each entry's value into its cells. Returns the row of each missing cell."""
        features, responses, codes = out
        is_missing, gaps = np.isnan(entry_values), [odd[:0, 0]]
        if codes.size:
            is_code = (self._roles[columns] == scanner.TEXT) & ~is_missing
            codes[:] = np.where(is_code, entry_values, NO_CODE).astype(np.int32).take(codes)
            gaps += [np.nonzero(codes == NO_CODE)[0]] if is_missing.any() else []
        if len(odd):
            at, entry = odd.T
            gaps.append(at[is_missing[entry]])
            values, column = np.where(is_missing, self._fill or 0, entry_values)[entry], columns[entry]
            for role, matrix in ((scanner.FEATURE, features), (scanner.RESPONSE, responses)):
                mine = self._roles[column] == role
                matrix[at[mine], self._out_columns[column[mine]]] = values[mine]
        return np.concatenate(gaps)

    def _entry_value(self, buffer: bytearray, entry: list[int], line: int) -> float:
        """An entry's value, or its number in the column's vocabulary. NaN if it is missing."""
        start, stop, column = entry
        if column == scanner.COMMENT:
            self._cells.check_comment(buffer[start:stop].decode(errors="replace"), line)
            return 0
        if column == scanner.SEVERAL_LINES:
            if self._hints.quote == "auto":
                refuse_swallowed_rows(self._file.path, line, buffer[start:stop].decode(errors="replace"), self._layout)
            return 0
        try:
            cell = buffer[start:stop].decode().strip()
        except UnicodeDecodeError:
            raise not_text(self._cells.place(line, column), self._hints.encoding) from None
        if quote := self._layout.dialect.quote:
            cell = cell.replace(2 * quote, quote)
        if cell in self._missing_text.get(column, ()):
            return math.nan
        if self._roles[column] == scanner.TEXT:
            vocabulary, place = (
                self._vocabularies[int(self._out_columns[column])],
                partial(self._cells.place, line, column),
            )
            return vocabulary.code(cell, place, literal=buffer[stop] == self._syntax.quote)
        return self._cells.number(cell, line, column)
