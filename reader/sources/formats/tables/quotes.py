"""Tells a cell that holds line breaks from rows that a stray quote has swallowed."""

from pathlib import Path

from reader.errors import DataError
from reader.sources.formats.tables.layout import Layout
from reader.sources.text.missing import MISSING_NUMBER


def refuse_swallowed_rows(path: Path, line: int, record: str, layout: Layout) -> None:
    """Raise if most lines of this record, which spans several, are rows of the table when quotes are ignored."""
    dialect = layout.dialect._replace(quote=None)
    rows = [cells for _, cells in dialect.records(record.replace("\r", "\n").split("\n"))]
    fitting = sum(_is_row(cells, layout) for cells in rows)
    if layout.width > 1 and 2 * fitting > len(rows) > 1:
        raise DataError(
            f"{path}, line {line}: a quote joins {len(rows)} lines that each look like a row. If quotes are ordinary "
            f"text in this file, pass quote=None. If the cell does hold these lines, pass quote='\"'."
        )


def _is_row(cells: list[str], layout: Layout) -> bool:
    if len(cells) < layout.width or any(cells[layout.width :]):
        return False
    numbers = (cell for cell, numeric in zip(cells, layout.numeric) if numeric and cell not in MISSING_NUMBER)
    if any(layout.dialect.value(cell) is None for cell in numbers):
        return False
    # Prose has commas of its own, so with those the columns of classes have to fit too.
    in_prose = layout.dialect.separator.characters[0] in ", "
    quote = layout.dialect.quote or ""
    return not in_prose or all(cells[column].strip(quote) in usual for column, usual in layout.usual_cells.items())
