"""Where a table's data begins, below any title and header. A damaged data row is never taken for either."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from reader.errors import DataError
from reader.sources.formats.tables.columns import Heading, hardly_repeats, index_columns
from reader.sources.formats.tables.dialect import USUAL_SEPARATORS, Dialect, Separator, choose_dialect, usual_width
from reader.sources.formats.tables.header import HeaderFinder
from reader.sources.text.chunks import LONGEST_LINE, TextFile, has_nul, not_text

MOST_COLUMNS = 1_000_000
# Enough lines to get past a title, and few enough to cost less than parsing a small file does.
_FEWEST_LINES, _MOST_LINES, _SAMPLE_BYTES, _MOST_SAMPLE_BYTES = 12, 400, 1 << 14, 1 << 22


@dataclass(frozen=True)
class Hints:
    """The user's options for the file's format. None means that the value is detected."""

    separators: tuple[Separator, ...] = USUAL_SEPARATORS
    decimal: str | None = None
    thousands: str | None = None
    comment: str | None = "#"
    quote: str | None = "auto"
    """With "auto" it is the double quote, and one that seems to swallow rows is an error."""
    header: bool | None = None
    skip_lines: int = 0
    encoding: str = "utf-8"
    names: frozenset[str] = frozenset()
    """Those that columns were chosen by."""
    keep_last_column: bool = False


class Layout(NamedTuple):
    dialect: Dialect
    width: int
    names: list[str] | None
    numeric: list[bool]
    """For each column, whether its first cells are mostly numbers."""
    first_line: int
    """Of the data, counted from 1."""
    free_text: frozenset[int]
    trimmed: bool
    """Whether a last column was left out for being empty in the first lines."""
    row_numbers: frozenset[int]
    usual_cells: dict[int, set[str]]
    """Those of the first lines, for each column of text whose cells repeat."""

    @property
    def heading(self) -> Heading:
        remark = f"Rows were split at {self.dialect.separator}; pass delimiter= if that is wrong."
        return Heading(self.width, self.names, self.numeric, self.free_text, self.row_numbers, remark)


def read_layout(file: TextFile, hints: Hints) -> Layout:
    """Study the first lines, and leave `file` at the first row of data."""
    raw, rest = _first_lines(file, hints)
    # Lines to skip are blanked rather than cut, which keeps the numbering.
    lines = [""] * min(hints.skip_lines, len(raw))
    lines += [line.decode(errors="replace").replace("\ufeff", "") for line in raw[hints.skip_lines :]]
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):  # Excel's note to itself.
        lines[0], hints = "", replace(hints, skip_lines=1)
    base = Dialect(
        hints.separators[0], ".", hints.thousands, hints.comment, '"' if hints.quote == "auto" else hints.quote
    )
    dialect, records = choose_dialect(file.path, lines, hints.separators, hints.decimal, base)
    width = usual_width(records)
    if width > MOST_COLUMNS:
        raise DataError(f"{file.path}: rows have {width} cells, and the limit is {MOST_COLUMNS}.")
    finder = HeaderFinder(file.path, dialect, lines, records, width)
    header, start = finder.find_header(hints.header, hints.names)
    if start == len(records):
        raise DataError(f"{file.path}: the file holds no rows of data below line {records[-1].line + 1}.")
    names = header.cells if header else _commented_names(dialect, lines[: records[start].line], width)
    if header and "\ufffd" in lines[header.line] and hints.names:
        raise not_text(f"{file.path}, line {header.line + 1}", hints.encoding)
    # A separator at the end of every line makes no column.
    while not hints.keep_last_column and not any(
        cells[width - 1 : width] not in ([], [""]) for _, cells in [header or records[start], *records[start:]]
    ):
        width -= 1
    # Comments above the data are still scanned, in case they are rows.
    first = records[start - 1].line + 1 if start else min(hints.skip_lines, len(raw))
    if start and any(mark in cell for cell in records[start - 1].cells for mark in "\r\n"):
        first = records[start].line
    file.unread(b"".join(raw[first:]) + rest)

    def cells_of(column: int) -> list[str]:
        return ["".join(cells[column : column + 1]) for _, cells in records[start:]]

    def counts_rows(column: int) -> bool:
        cells = cells_of(column)
        return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)

    text = {column: cells_of(column) for column in range(width) if not finder.numeric[column]}
    return Layout(
        dialect,
        width,
        names and names[:width],
        finder.numeric[:width],
        first_line=first + 1,
        free_text=frozenset(column for column, cells in text.items() if hardly_repeats(cells)),
        trimmed=width < len(finder.numeric),
        row_numbers=index_columns((names or [])[:width], counts_rows),
        usual_cells={column: set(cells) for column, cells in text.items() if 2 * len(set(cells)) <= len(cells)},
    )


def _first_lines(file: TextFile, hints: Hints) -> tuple[list[bytes], bytes]:
    """Return the first whole lines, and the bytes that were read beyond them."""
    data, marker = b"", (hints.comment or "\0").encode()
    while True:
        more = file.read(max(_SAMPLE_BYTES, len(data)))
        data = (data + more).removeprefix(b"" if data else b"\xef\xbb\xbf")
        if (at := data.find(0, 0, _SAMPLE_BYTES)) >= 0:
            raise has_nul(f"{file.path}, line {len(data[: at + 1].splitlines())}", hints.encoding)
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
