"""Where a table's data begins, below any title and header. A damaged data row is never taken for either."""

import itertools
import re
from dataclasses import dataclass
from typing import NamedTuple

from reader.errors import DataError
from reader.sources.tables.dialect import MISSING_NUMBER, Dialect, Record, Separator, choose_dialect, usual_width
from reader.sources.text.chunks import LONGEST_LINE, TextFile, not_text

MOST_COLUMNS = 1_000_000
# Enough lines to get past a title, and few enough to cost less than parsing a small file does.
_FEWEST_LINES, _MOST_LINES, _SAMPLE_BYTES, _MOST_SAMPLE_BYTES = 12, 400, 1 << 14, 1 << 22


@dataclass(frozen=True)
class Hints:
    """What the user said of the file's form. None means to work it out."""

    separators: tuple[Separator, ...]
    decimal: str | None
    thousands: str | None
    comment: str | None
    header: bool | None
    skip_lines: int
    encoding: str
    uses_names: bool


class Layout(NamedTuple):
    dialect: Dialect
    width: int
    names: list[str] | None
    numeric: list[bool]
    """For each column, whether its first cells are mostly numbers."""
    first_line: int
    """Of the data, counted from 1."""


def read_layout(file: TextFile, hints: Hints) -> Layout:
    """Study the first lines, and leave `file` at the first row of data."""
    raw, rest = _first_lines(file, hints)
    # Lines to skip are blanked rather than cut, which keeps the numbering.
    lines = [""] * min(hints.skip_lines, len(raw)) + [line.decode(errors="replace") for line in raw[hints.skip_lines :]]
    base = Dialect(hints.separators[0], ".", hints.thousands, hints.comment)
    dialect, records = choose_dialect(file.path, lines, hints.separators, hints.decimal, base)
    width = usual_width(records)
    if width > MOST_COLUMNS:
        raise DataError(f"{file.path}: rows have {width} cells, and the limit is {MOST_COLUMNS}.")
    top = _Top(file.path, dialect, records, width)
    header, start = top.find_header(hints)
    if start == len(records):
        raise DataError(f"{file.path}: the file holds no rows of data below line {records[-1].line + 1}.")
    names = header.cells if header else _commented_names(dialect, lines[: records[start].line], width)
    if header and "\ufffd" in lines[header.line] and hints.uses_names:
        raise not_text(f"{file.path}, line {header.line + 1}", hints.encoding)
    # A separator at the end of every line makes no column.
    while not any(
        cells[width - 1 : width] not in ([], [""]) for _, cells in [header or records[start], *records[start:]]
    ):
        width -= 1
    # Comments above the data are still scanned, in case they are rows.
    first = records[start - 1].line + 1 if start else min(hints.skip_lines, len(raw))
    if start and any(mark in cell for cell in records[start - 1].cells for mark in "\r\n"):
        first = records[start].line
    file.unread(b"".join(raw[first:]) + rest)
    return Layout(dialect, width, names and names[:width], top.numeric[:width], first + 1)


def _first_lines(file: TextFile, hints: Hints) -> tuple[list[bytes], bytes]:
    """Whole lines, and the bytes read beyond them."""
    data, marker = b"", (hints.comment or "\0").encode()
    while True:
        more = file.read(max(_SAMPLE_BYTES, len(data)))
        data = (data + more).removeprefix(b"" if data else b"\xef\xbb\xbf")
        if b"\0" in data[:_SAMPLE_BYTES]:
            raise not_text(file.path, hints.encoding)
        lines = data.splitlines(keepends=True)
        rest = lines.pop() if more and lines else b""
        if len(rest) > LONGEST_LINE:
            raise DataError(
                f"{file.path}, line {len(lines) + 1}: the line is over the limit of {LONGEST_LINE >> 20} MiB."
            )
        body = itertools.islice(enumerate(lines), hints.skip_lines, None)
        filled = (i for i, line in body if line.strip(b' \t\r\n,;"') and not line.lstrip(b" ").startswith(marker))
        found = list(itertools.islice(filled, _MOST_LINES))
        if not more or len(found) >= (_FEWEST_LINES if len(data) < _MOST_SAMPLE_BYTES else 3):
            stop = found[-1] + 1 if found else len(lines)
            return lines[:stop], b"".join(lines[stop:]) + rest


def _commented_names(dialect: Dialect, lines: list[str], width: int) -> list[str] | None:
    """A header written as the last comment above the data, as `numpy.savetxt` writes it."""
    comments = [line.lstrip(" ")[1:] for line in lines if dialect.is_comment(line)]
    return next((cells for _, cells in dialect.records(comments[-1:]) if len(cells) == width), None)


class _Top:
    """Tells titles and headers from data by what the columns below them hold."""

    def __init__(self, place: object, dialect: Dialect, records: list[Record], width: int) -> None:
        self._place, self._dialect, self._records, self._width = place, dialect, records, width
        even = [record.cells for record in records if len(record.cells) == width]
        self._numbers = {cell for cell in set(itertools.chain(*even)) if dialect.number(cell) is not None}
        below = even[len(even) // 2 :]
        self.numeric = [self._is_numeric(column) for column in zip(*below)]

    def _is_numeric(self, column: tuple[str, ...]) -> bool:
        if self._numbers.issuperset(column):
            return True
        filled = [cell in self._numbers for cell in column if cell not in MISSING_NUMBER]
        return 2 * sum(filled) >= len(filled) > 0

    def find_header(self, hints: Hints) -> tuple[Record | None, int]:
        """The header, if any, and the index of the first record of data."""
        records = self._records
        start = next((i for i, record in enumerate(records) if self._spans_table(record)), 0)
        is_header = self._is_header(start, hints) if hints.header is None else hints.header
        if not is_header:
            start = next((i for i in range(start) if self._could_be_data(records[i].cells)), start)
        return records[start] if is_header else None, start + is_header

    def _spans_table(self, record: Record) -> bool:
        """A spreadsheet pads a title with empty cells, and a header may lack the rows' last separator."""
        cells = record.cells
        short = len(cells) == self._width - 1 and not self._records[-1].cells[-1] and not self._records[-2].cells[-1]
        if len(cells) < self._width and not (short and record is not self._records[-2]):
            return False
        lone = sum(map(bool, cells)) == 1 < self._width - 1 and not self._could_be_data(cells)
        return not any(cells[self._width :]) and not lone

    def _could_be_data(self, cells: list[str]) -> bool:
        is_number = [self._dialect.number(cell) is not None for cell in cells]
        lined_up = [found == wanted for found, wanted in zip(is_number, self.numeric)]
        if (is_number[0] and self.numeric[0]) or (any(is_number) and all(lined_up[:3])):
            return True
        if not self.numeric[0] and any(cells[0] == other[0] for _, other in self._records if other is not cells):
            return True
        # A row with the wrong separator is one cell, made mostly of numbers.
        words = re.findall(r"[^\s;|,]+", " ".join(cells))
        numbers = sum(self._dialect.number(word) is not None for word in words)
        return 2 * numbers > len(words) or (
            bool(words) and not any(map(str.isalpha, words[0])) and numbers >= sum(self.numeric) > 0
        )

    def _is_header(self, index: int, hints: Hints) -> bool:
        line, cells = self._records[index]
        below = [cells for _, cells in self._records[index + 1 :] if len(cells) >= self._width]
        over_numbers = [cell for cell, numeric in zip(cells, self.numeric) if numeric]
        names = [cell for cell in over_numbers if cell not in MISSING_NUMBER and cell not in self._numbers]
        recurs = any(
            cell == row[column] and cell not in MISSING_NUMBER
            for column, (cell, numeric) in enumerate(zip(cells, self.numeric))
            for row in (() if numeric else below)
        )
        if hints.uses_names and (names or not over_numbers):
            return True
        if not over_numbers:
            if not below:
                return True
            doubtful = not recurs
        elif self._numbers.isdisjoint(over_numbers):
            # Cells such as "5.x" are damaged numbers, not names.
            return not recurs and any(not re.match(r"[+-]?[.,]?\d", name) for name in names)
        else:
            doubtful = not recurs and self._counts_up(over_numbers, below)
        if doubtful:
            shown = ", ".join(cells[:6]) + (", ..." if len(cells) > 6 else "")
            raise DataError(
                f"{self._place}, line {line + 1}: [{shown}] could be a header or a row. "
                "Pass header=True or header=False."
            )
        return False

    def _counts_up(self, cells: list[str], below: list[list[str]]) -> bool:
        """Whether this looks like the 0, 1, 2, ... that pandas writes above unnamed columns."""

        def consecutive(row: list[str]) -> bool:
            whole = all(cell.isdecimal() and len(cell) < 9 for cell in row)
            return whole and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(row))

        rows = [[cell for cell, numeric in zip(row, self.numeric) if numeric] for row in below]
        if (
            len(cells) < 3
            or not rows
            or not consecutive(cells)
            or consecutive(rows[0][1:-1] * (len(cells) >= 8) or rows[0])
        ):
            return False
        return len(cells) >= 8 or all(sum(self._dialect.point not in cell for cell in row) <= 1 for row in rows)
