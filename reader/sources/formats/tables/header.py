"""Telling titles and headers from data, by what the columns below them hold."""

import itertools
import re

from reader.errors import DataError
from reader.sources.formats.tables.dialect import Dialect, Record
from reader.sources.text.missing import BOOLEANS, MISSING_NUMBER

# A number with a sign of money or a percentage, or with one stray letter, is damaged data and no name.
_DAMAGED_NUMBER = re.compile(r"\W*\d[\d.,' ]*\W*|\W*\d+[.,]\d*[^\W\d]\d*|\d+[lOx]\d*")


class HeaderFinder:
    """Finds the header and the first row of data among a table's first lines."""

    def __init__(self, place: object, dialect: Dialect, lines: list[str], records: list[Record], width: int) -> None:
        self._place, self._dialect, self._records, self._width = place, dialect, records, width
        self._lines = lines
        even = [record.cells for record in records if len(record.cells) == width]
        self._numbers = {cell for cell in set(itertools.chain(*even)) if dialect.number(cell) is not None}
        self._numbers |= BOOLEANS.keys() & itertools.chain(*even[1:])
        self.numeric = [self._is_numeric(column) for column in zip(*even[len(even) // 2 :])]

    def _is_numeric(self, column: tuple[str, ...]) -> bool:
        if self._numbers.issuperset(column):
            return True
        filled = [cell in self._numbers for cell in column if cell not in MISSING_NUMBER]
        return 2 * sum(filled) >= len(filled) > 0

    def find_header(self, stated: bool | None, names: frozenset[str]) -> tuple[Record | None, int]:
        """The header, if any, and the index of the first record of data. `names` are those the user chose by."""
        records = self._records
        start = next((i for i, record in enumerate(records) if self._spans_table(record)), 0)
        above = records[start - 1] if start else None
        is_name = above and (stated or not self._could_be_data(above.cells))
        rows_follow = self._could_be_data(records[start].cells) or self._are_quoted([above, *records[start:]])
        if above and is_name and stated is not False and rows_follow:
            like_names = len(above.cells) > 1 and all(re.fullmatch(r"[^\W\d]\S*", cell) for cell in above.cells)
            if len(above.cells) == self._width - 1 and (
                stated or names & set(above.cells) or self._has_row_names(above, records[start:], like_names)
            ):
                return above._replace(cells=["", *above.cells]), start
            parted = not self._dialect.separator.collapse and abs(len(above.cells) - self._width) == 1
            if stated or (like_names and parted):
                raise DataError(
                    f"{self._place}, line {above.line + 1}: the header has {len(above.cells)} cell(s), but the rows "
                    f"have {self._width}. Mend it, or pass over it with skip_lines=."
                )
        if self._is_header(start, names) if stated is None else stated:
            return records[start], start + 1
        return None, next((i for i in range(start) if self._could_be_data(records[i].cells)), start)

    def _are_quoted(self, records: list[Record | None]) -> bool:
        """Whether each record's first cell is quoted."""
        quote = self._dialect.quote
        return bool(quote) and all(r and self._lines[r.line].lstrip()[:1] == quote for r in records)

    def _has_row_names(self, above: Record, rows: list[Record], like_names: bool) -> bool:
        """Whether the rows start with R's row names, which have no header cell and are quoted by default."""
        firsts = [record.cells[0] for record in rows]
        if len(set(firsts)) < len(firsts):
            return False
        counted = self._width > 2 and any(firsts == list(map(str, range(n, n + len(firsts)))) for n in (0, 1))
        if counted or self._are_quoted([above, *rows]):
            return True
        if like_names and self._dialect.separator.collapse and all(map(str.isdecimal, firsts)):
            raise DataError(
                f"{self._place}, line {above.line + 1}: this could be a title, or a header above rows that start with "
                f"their names. Pass skip_lines={above.line + 1} for a title, or header=True."
            )
        return False

    def _spans_table(self, record: Record) -> bool:
        """Whether a record is as wide as the table. A title padded with empty cells is not."""
        cells, last_two = record.cells, self._records[-2:]
        lacks_last = len(cells) == self._width - 1 and not any(other.cells[-1] for other in last_two)
        if len(cells) < self._width and not lacks_last:
            return False
        padded_title = self._width > 2 and not any(cells[1:]) and not self._could_be_data(cells)
        return not any(cells[self._width :]) and not padded_title

    def _recurs(self, cells: list[str]) -> bool:
        """Whether one of these cells comes again in its column of text, as a class does and a name does not."""
        return any(
            other is not cells and other[column : column + 1] == [cell]
            for column, (cell, numeric) in enumerate(zip(cells, self.numeric))
            if not numeric and cell not in MISSING_NUMBER
            for _, other in self._records
        )

    def _could_be_data(self, cells: list[str]) -> bool:
        def is_value(cell: str) -> bool:
            return bool(cell) and (cell in MISSING_NUMBER or self._dialect.value(cell) is not None)

        values = list(map(is_value, cells))
        if (values[0] and self.numeric[0]) or (any(values) and values[:3] == self.numeric[: len(values[:3])]):
            return True
        # A row with the wrong separator is one cell, made mostly of numbers.
        words = re.findall(r"[^\s;|,]+", " ".join(cells))
        return 2 * sum(map(is_value, words)) > len(words) or self._recurs(cells)

    def _is_header(self, index: int, chosen: frozenset[str]) -> bool:
        line, cells = self._records[index]
        below = [row for _, row in self._records[index + 1 :] if len(row) >= self._width]
        over_numbers = [cell for cell, numeric in zip(cells, self.numeric) if numeric]
        names = [cell for cell in over_numbers if cell not in MISSING_NUMBER and cell not in self._numbers]
        if chosen & set(cells) or (chosen and names) or not (below or over_numbers):
            return True
        if self._recurs(cells):
            return False
        if over_numbers and self._numbers.isdisjoint(over_numbers):
            return not all(map(_DAMAGED_NUMBER.fullmatch, names))
        counted = [row[0] for row in below[:3]] == ["0", "1", "2"]
        if not cells[0] and (counted or (len(cells) > 2 and cells[1:] == list(map(str, range(len(cells) - 1))))):
            return True  # As pandas writes its index, and unnamed columns.
        if not over_numbers or self._looks_like_a_scale(over_numbers, below):
            shown = ", ".join(cells[:6]) + (", ..." if len(cells) > 6 else "")
            raise DataError(
                f"{self._place}, line {line + 1}: [{shown}] could be a header or a row. "
                "Pass header=True or header=False."
            )
        return False

    def _looks_like_a_scale(self, cells: list[str], below: list[list[str]]) -> bool:
        """Whether these are column numbers, years or the like: evenly spaced, and unlike the rows below."""
        rows = [[cell for cell, numeric in zip(row, self.numeric) if numeric] for row in below]
        scale = [cell for cell in cells if cell in self._numbers]
        if cells == ["0"] and self._width == 1:
            return len(rows) > 4 and all(self._dialect.point in cell for (cell,) in rows)
        if cells == list(map(str, range(len(cells)))) and _stands_apart(rows):
            return True
        if not rows or not _evenly_spaced(scale) or _evenly_spaced(rows[0][1:-1] if len(scale) >= 8 else rows[0]):
            return False
        if len(scale) >= 8 or (not all(self.numeric) and 1900 <= int(scale[0]) < int(scale[-1]) <= 2100):
            return True
        fractional = all(sum(self._dialect.point not in cell for cell in row) <= 1 for row in rows)
        return fractional and len(rows) > 1 and (int(scale[0]) >= 100 or scale[:3] == ["0", "1", "2"])


def _stands_apart(rows: list[list[str]]) -> bool:
    """Whether most columns hold whole numbers that are well clear of the column's own number."""
    apart = []
    for number, column in enumerate(zip(*rows)):
        values = [int(cell) for cell in column if re.fullmatch(r"-?\d{1,18}", cell)]
        gap = max(min(values) - number, number - max(values)) if len(values) > 4 else 0
        apart.append(gap > 1 and gap * (len(values) - 1) > 2 * (max(values) - min(values)))
    return 2 * sum(apart) > len(apart) > 1


def _evenly_spaced(cells: list[str]) -> bool:
    if not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    steps = {int(right) - int(left) for left, right in itertools.pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0
