"""The cells that the scanner leaves to Python: text, missing values, rare numbers and mistakes."""

import math
import re
from pathlib import Path

from reader.errors import DataError
from reader.sources.formats.tables.columns import ColumnError, Columns
from reader.sources.formats.tables.layout import Layout
from reader.sources.labels.vocabulary import missing_label
from reader.sources.rounding import TooLargeError
from reader.sources.text.missing import MISSING_NUMBER
from reader.support.dtypes import DType, overflow_threshold

_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!)")


class WidthError(DataError):
    """A row has too few or too many cells."""

    line = 0


class LateComma(ColumnError):
    """A cell would be a number with a decimal comma, which the first lines did not show."""

    def __init__(self, message: str, column: int = -1, cell: str = "") -> None:
        super().__init__(message, column)
        self.could_be_thousands = bool(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell))


class Cells:
    def __init__(self, path: Path, layout: Layout, columns: Columns, dtype: DType) -> None:
        self._path, self._layout, self._columns, self._dtype = path, layout, columns, dtype
        self.largest = math.nextafter(overflow_threshold(dtype), 0)

    def place(self, line: int, column: int) -> str:
        return f"{self._path}, line {line}, {self._columns.describe(column)}"

    def number(self, cell: str, line: int, column: int) -> float:
        """NaN for a missing feature."""
        value = math.nan if cell in MISSING_NUMBER else self._layout.dialect.value(cell)
        if value is None and self._layout.dialect._replace(point=",").number(cell) is not None:
            raise LateComma(
                f"{self.place(line, column)}: {cell!r} is not a number. {self._advice(cell, line, column)}",
                column,
                cell,
            )
        if value is None:
            shown = cell if len(cell) < 60 else cell[:60] + "..."
            raise ColumnError(
                f"{self.place(line, column)}: {shown!r} is not a number. {self._advice(cell, line, column)}", column
            )
        if math.isnan(value) and column in self._columns.responses:
            raise missing_label(self.place(line, column), cell)
        if self.largest < abs(value) < math.inf:
            raise TooLargeError(
                f"{self.place(line, column)}: {cell} is too large for {self._dtype}. Pass dtype='float64'."
            )
        return value

    def _advice(self, cell: str, line: int, column: int) -> str:
        dialect = self._layout.dialect
        if re.fullmatch(r"[+-]?\d[\d.,' \xa0\u202f]*[.,' \xa0\u202f]\d+", cell):
            return (
                f"Cells are split at {dialect.separator} and decimals marked by {dialect.point!r}. "
                "Mend the cell, or pass decimal=, thousands= or delimiter=."
            )
        if self._layout.numeric[column]:
            at_top = line == self._layout.first_line
            return "Mend the cell" + (", or if this line is no row, pass header= or skip_lines=." if at_top else ".")
        if column in self._columns.responses:
            return "If the labels are classes, pass label_type='category'."
        return f"The column holds text: leave it out with features=[...], or pass categorical=[{column}]."

    def check_comment(self, text: str, line: int) -> None:
        """Refuse a comment that may be a row whose first cell begins with the comment mark."""
        layout = self._layout
        dialect = layout.dialect._replace(comment=None)
        for _, cells in dialect.records([text]):
            fits = len(cells) == layout.width > 1 and all(
                not numeric or cell in MISSING_NUMBER or dialect.value(cell) is not None
                for cell, numeric in zip(cells[1:], layout.numeric[1:])
            )
            prose = cells[0][1:2] == " " or (len(cells[0]) == 1 and not any(layout.numeric))
            could_be_cell = _SPREADSHEET_ERROR.match(cells[0]) or not (layout.numeric[0] or prose)
            if fits and could_be_cell:
                raise DataError(
                    f"{self._path}, line {line}: this could be a comment, or a row that starts with {cells[0]!r}. "
                    "Pass comment=None if the file has no comments, or else remove the line."
                )

    def malformed(self, line: int, cells: int) -> DataError:
        if cells < 0:
            return DataError(
                f"{self._path}, line {line}: a quote is not closed at the end of its cell. Mend the line, "
                "or pass quote=None if quotes are ordinary text."
            )
        layout = self._layout
        way_out = ", or pass skip_lines= if it is a title" if line == layout.first_line else ""
        error = WidthError(
            f"{self._path}, line {line}, column {min(cells, layout.width) + 1}: the row has {cells} cell(s) where "
            f"the table has {layout.width}, split at {layout.dialect.separator}. Mend the line{way_out}."
        )
        error.line = line
        return error
