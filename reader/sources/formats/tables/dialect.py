"""Detects a table's separator and number format from its first lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from reader.errors import DataError
from reader.sources.text.missing import BOOLEANS, MISSING_NUMBER
from reader.sources.text.numbers import parse_number

_COMMA_NUMBER = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Separator(NamedTuple):
    """Any of `characters`. With `collapse`, a run of them is one separator."""

    characters: str
    collapse: bool

    def __str__(self) -> str:
        return "spaces or tabs" if self == WHITESPACE else " or ".join(map(repr, self.characters))


WHITESPACE = Separator(" \t", True)
TAB, TAB_RUNS = Separator("\t", False), Separator("\t", True)
# Of two that read the first lines alike, the earlier is taken.
USUAL_SEPARATORS = (TAB, TAB_RUNS, Separator(";", False), Separator(",", False), Separator("|", False), WHITESPACE)


class Record(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]


class Dialect(NamedTuple):
    separator: Separator
    point: str
    thousands: str | None
    comment: str | None
    quote: str | None

    def number(self, cell: str) -> float | None:
        if cell.isascii() and cell.isdigit():
            return float(cell)
        return parse_number(cell, self.point, self.thousands)

    def value(self, cell: str) -> float | None:
        """As `number`, where True and False are 1 and 0."""
        return BOOLEANS[cell] if cell in BOOLEANS else self.number(cell)

    def plain(self, cell: str) -> str:
        """Respell a number as Python would write it."""
        return cell.replace(self.thousands or "_", "").replace(self.point, ".").replace("\N{MINUS SIGN}", "-")

    def is_comment(self, line: str) -> bool:
        return self.comment is not None and line.lstrip(" ").startswith(self.comment) and line.lstrip(" ")[:4] != "#N/A"

    def records(self, lines: list[str]) -> Iterator[Record]:
        """Split lines into records, skipping comments and empty rows."""
        (characters, collapse), quote = self.separator, self.quote
        numbered = iter(enumerate(lines))
        for index, line in numbered:
            if self.is_comment(line):
                continue
            if quote is None or quote not in line:
                for other in characters[1:]:
                    line = line.replace(other, characters[0])
                cells = line.split(characters[0])
            elif collapse:
                pattern = "(?:{0}[^{0}]*{0})+|[^{1}\r\n]+".format(re.escape(quote), re.escape(characters))
                cells = [cell.strip().strip(quote) or "?" for cell in re.findall(pattern, line)]
            else:
                rest = itertools.chain([line], (text for _, text in numbered))
                try:
                    cells = next(csv.reader(rest, delimiter=characters, quotechar=quote, skipinitialspace=True))
                except csv.Error:
                    cells = [line]
            if collapse:
                cells = [cell for cell in cells if cell.strip("\r\n")]
            cells = list(map(str.strip, cells))
            if any(cells):
                yield Record(index, cells)


class _Candidate(NamedTuple):
    fit: float
    dialect: Dialect
    records: list[Record]


def usual_width(records: list[Record]) -> int:
    """The commonest number of cells. In a tie a row with more wins, since titles and damage have fewer."""
    return max(Counter(len(record.cells) for record in records).items(), key=lambda item: item[::-1])[0]


def choose_dialect(
    place: object, lines: list[str], separators: tuple[Separator, ...], point: str | None, base: Dialect
) -> tuple[Dialect, list[Record]]:
    """Choose the dialect under which most cells are numbers, in rows of one width."""
    text = "".join(line for line in lines if not base.is_comment(line))
    present = [s for s in separators if any(character in text for character in s.characters)]
    points = [point] if point else ["," if base.thousands == "." else "."]
    if point is None and base.thousands not in (".", ",") and "," in text:
        points.append(",")
    candidates = []
    for separator in present or separators[-1:]:
        records = list(base._replace(separator=separator).records(lines))
        for mark in points if records else ():
            dialect = base._replace(separator=separator, point=mark)
            candidates.append(_Candidate(_fit(dialect, records), dialect, records))
    if not candidates:
        raise DataError(f"{place}: the file holds no rows.")
    if any(candidate.dialect.separator == TAB and _holds_prose(candidate) for candidate in candidates):
        candidates = [candidate for candidate in candidates if candidate.dialect.separator != WHITESPACE]
    _, dialect, records = max(candidates, key=lambda candidate: candidate.fit)
    if dialect.separator.characters == "," and len(separators) > 1 and _may_be_one_column(lines, records, point):
        if point != ",":
            raise DataError(
                f"{place}, line {records[-1].line + 1}: {lines[records[-1].line].strip()!r} could be two cells or one "
                "number. Pass delimiter=',' or decimal=','."
            )
        return choose_dialect(place, lines, (Separator(";", False),), point, base)
    if dialect.point == "," and point is None:
        _refuse_possible_thousands(place, records)
    if dialect.separator == WHITESPACE and len(separators) > 1 and point is None:
        _refuse_second_separator(place, lines, records)
    return dialect, records


def _fit(dialect: Dialect, records: list[Record]) -> float:
    width = usual_width(records)
    even = [record.cells for record in records if len(record.cells) == width]
    score = 0.0
    for cell, count in Counter(itertools.chain.from_iterable(even)).items():
        # "1," is a number under a decimal comma, but far likelier a cell and its separator.
        if cell in MISSING_NUMBER or (dialect.number(cell) is not None and not cell.endswith(",")):
            score += count
        elif dialect.separator == WHITESPACE and re.search("[,;|]", cell):
            score -= count
    evenness = len(even) / len(records)
    # Evenness alone settles a table of text. One column is the last resort.
    return (score / (width * len(even)) + 0.01) * evenness - (3 if width == 1 else 0)


def _holds_prose(candidate: _Candidate) -> bool:
    """Whether most rows have a cell of several words. Numbers among those words must not become cells."""
    width, value = usual_width(candidate.records), candidate.dialect.value

    def is_prose(cell: str) -> bool:
        words = cell.split()
        return len(words) > 1 and 2 * sum(value(w) is None and w not in MISSING_NUMBER for w in words) >= len(words)

    rows = [cells for _, cells in candidate.records if len(cells) == width]
    return width > 1 and 2 * sum(any(map(is_prose, cells)) for cells in rows) > len(candidate.records)


def _refuse_possible_thousands(place: object, records: list[Record]) -> None:
    with_comma = [(line, cell) for line, cells in records for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
    if with_comma and all(_COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        line, cell = with_comma[0]
        raise DataError(
            f"{place}, line {line + 1}: the comma in {cell!r} could mark decimals or thousands. "
            "Pass decimal=',' or thousands=','."
        )


def _refuse_second_separator(place: object, lines: list[str], records: list[Record]) -> None:
    """Raise for rows such as `0,70 80 82`, which have a label, a comma, and then values separated by spaces."""
    rows = records[len(records) // 2 :]
    marked = {column for _, cells in rows for column, cell in enumerate(cells) if "," in cell}
    everywhere = all("," in lines[line] and '"' not in lines[line] for line, _ in rows)
    if everywhere and marked in ({0}, {len(rows[0].cells) - 1}) and len(rows[0].cells) > 2:
        raise DataError(
            f"{place}, line {rows[0].line + 1}: the comma in {rows[0].cells[marked.pop()]!r} could part two cells, "
            "as the spaces do. Pass delimiter=', ' if it does, and else delimiter=' ' or decimal=','."
        )


def _may_be_one_column(lines: list[str], records: list[Record], point: str | None) -> bool:
    """Whether the commas may be decimal marks, as a single column name or a fraction such as 05 suggests."""
    named = len(records[0].cells) == 1 and len(records) > 1
    rows = [lines[line].strip() for line, _ in records[named:]]
    if point == "." or not all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows) or usual_width(records) != 2:
        return False
    return point == "," or (named and " " not in records[0].cells[0]) or any(re.search(r",0\d", row) for row in rows)
