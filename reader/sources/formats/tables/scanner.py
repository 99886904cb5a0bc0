"""The compiled part of the table reader: rows into cells, and cells into numbers.

Whatever is not a plain number is only noted, as an *entry* (start, stop, column) with equal ones merged.
Python then decides once for each entry whether it is a label, a missing value or an error.
"""

from typing import Any, NamedTuple

from numpy import int64, uint64

from reader.native.jit import inline, kernel
from reader.sources.text.chunks import CR, LF, ends_line, is_blank, next_line, note_edges
from reader.sources.text.numbers import scan_number
from reader.sources.text.simd import REACH, scan_decimals, scan_short_wholes
from reader.sources.text.words import matches, ones, trailing_zeros, word_at
from reader.support.dtypes import Array

_SPACE = ord(" ")
NO_QUOTE = 256
_NOT_AVAILABLE = uint64(int.from_bytes(b"#N/A", "little"))
SKIPPED, TEXT, RESPONSE, FEATURE = range(4)
COMMENT, SEVERAL_LINES = -1, -2
"""The column of an entry that is a whole comment line, or a whole record that spans lines."""
OPEN_QUOTE, TEXT_AFTER_QUOTE = -1, -2
"""In place of a count of cells."""
MERGE_SLOTS = 1 << 14


class Syntax(NamedTuple):
    """Bytes, of which any of the three `separator`s parts cells. `comment` may be -1, and `quote` NO_QUOTE."""

    separator: int
    second: int
    third: int
    collapse: bool
    point: int
    comment: int
    quote: int


@inline
def _separates(byte: int, syntax: Syntax) -> bool:
    return (byte == syntax.separator) | (byte == syntax.second) | (byte == syntax.third)


@inline
def _split_quoted(text: Array, at: int, stop: int, syntax: Syntax, edges: Array) -> tuple[int, int]:
    """As `_split`, a byte at a time. A quote counts only at the start of a cell."""
    cells = 0
    while True:
        while (_separates(text[at], syntax) and syntax.collapse) or (
            is_blank(text[at]) and not _separates(text[at], syntax)
        ):
            at += 1
        if syntax.collapse and ends_line(text[at]):
            return cells, at
        start = at
        quoted = text[at] == syntax.quote
        while text[at] == syntax.quote:
            at += 1
            while at < stop and text[at] != syntax.quote:
                at += 1
            if at >= stop:
                return OPEN_QUOTE, stop
            at += 1
        while not (_separates(text[at], syntax) or ends_line(text[at])):
            if quoted and not is_blank(text[at]):
                return TEXT_AFTER_QUOTE, at
            at += 1
        if 2 * cells + 1 < len(edges):
            edges[2 * cells], edges[2 * cells + 1] = start, at
        cells += 1
        if ends_line(text[at]):
            return cells, at
        at += 1


@inline
def _unquote(text: Array, edges: Array, cells: int, quotes: int, syntax: Syntax) -> bool:
    """Move the edges inside the quotes. False unless each of the line's `quotes` opens or closes a whole cell."""
    for cell in range(cells):
        start, stop = edges[2 * cell], edges[2 * cell + 1]
        if stop - start > 1 and text[start] == syntax.quote and text[stop - 1] == syntax.quote:
            edges[2 * cell], edges[2 * cell + 1], quotes = start + 1, stop - 1, quotes - 2
    return quotes == 0


@inline
def _split(text: Array, start: int, stop: int, syntax: Syntax, edges: Array) -> tuple[int, int, bool]:
    """Write each cell's start and stop to `edges`. Returns their count, the record's end, and if it spans lines.

    It finds separators 64 bytes at a time, so that no cell has to wait for the one before it to be parsed.
    """
    count, at, after_separator = uint64(0 if syntax.collapse else 1), start, uint64(1)
    edges[0], quotes = start, 0
    while True:
        ends = matches(text, at, LF) | matches(text, at, CR)
        end = ends & (~ends + uint64(1))
        in_line = end - uint64(1)
        quotes += ones(matches(text, at, syntax.quote) & in_line)
        if count + uint64(130) > uint64(len(edges)):
            break
        marks = matches(text, at, syntax.separator)
        if syntax.collapse:
            marks |= matches(text, at, syntax.second) | matches(text, at, syntax.third) | ~in_line
            count, after_separator = note_edges(marks, after_separator, at, edges, count), marks >> uint64(63)
        else:
            marks = marks & in_line | end
            while marks:
                edges[count] = at + trailing_zeros(marks)
                edges[count + uint64(1)] = at + trailing_zeros(marks) + 1
                count += uint64(2)
                marks &= marks - uint64(1)
        if end:
            cells = int(int64(count >> uint64(1)))
            if quotes and not _unquote(text, edges, cells, quotes, syntax):
                break
            return cells, at + trailing_zeros(end), False
        at += 64
    cells, last = _split_quoted(text, start, stop, syntax, edges)
    while not ends_line(text[at]):
        at += 1
    return cells, last, at < last


@inline
def _trim(text: Array, start: int, stop: int) -> tuple[int, int]:
    while start < stop and is_blank(text[start]):
        start += 1
    while start < stop and is_blank(text[stop - 1]):
        stop -= 1
    return start, stop


@inline
def _content(text: Array, start: int, stop: int, syntax: Syntax) -> tuple[int, int]:
    start, stop = _trim(text, start, stop)
    return _trim(text, start + 1, stop - 1) if start < stop and text[start] == syntax.quote else (start, stop)


@inline
def _are_empty(text: Array, edges: Array, first: int, cells: int, syntax: Syntax) -> bool:
    for cell in range(first, cells):
        if 2 * cell + 1 >= len(edges):
            return False
        start, stop = _content(text, edges[2 * cell], edges[2 * cell + 1], syntax)
        if start < stop:
            return False
    return True


@inline
def _comment_end(text: Array, at: int, syntax: Syntax) -> int:
    """Where the line ends if it is a comment, or -1."""
    while text[at] == _SPACE:
        at += 1
    if text[at] != syntax.comment or word_at(text, at) & uint64(0xFFFFFFFF) == _NOT_AVAILABLE:
        return -1
    while not ends_line(text[at]):
        at += 1
    return at


@inline
def _entry(text: Array, start: int, stop: int, column: int, entries: Array, count: int, slots: Array) -> int:
    """The number of an equal entry, or else `count`, where this one is then written."""
    size, key = stop - start, uint64(column + 2)
    for at in range(start, stop, 8):
        key = (key ^ word_at(text, at) << uint64(8 * max(0, at + 8 - stop))) * uint64(0x9E3779B97F4A7C15)
        key ^= key >> uint64(32)
    key *= uint64(0x9E3779B97F4A7C15)
    # When the slots around are full, the entry is simply listed twice.
    for probe in range(8):
        slot = ((key >> uint64(50)) + uint64(probe)) % uint64(MERGE_SLOTS)
        known = slots[slot]
        if known < 0:
            slots[slot] = count
            break
        other = entries[known, 0]
        same = entries[known, 1] - other == size and entries[known, 2] == column
        for at in range(0, size if same else 0, 8):
            differing = word_at(text, start + at) ^ word_at(text, other + at)
            same &= differing << uint64(8 * max(0, at + 8 - size)) == 0
        if same:
            return int(known)
    entries[count, 0], entries[count, 1], entries[count, 2] = start, stop, column
    return count


@kernel
def whole_records(text: Array, stop: int, syntax: Syntax, edges: Array) -> int:
    """How many of these lines' bytes come before a record whose quote is still open."""
    at = 0
    while at < stop:
        end = _comment_end(text, at, syntax)
        if end < 0:
            cells, end, _ = _split(text, at, stop, syntax, edges)
            if cells < 0:
                return at if cells == OPEN_QUOTE else stop
        at = next_line(text, end, stop)
    return stop


@kernel
def scan_rows(
    text: Array, stop: int, syntax: Syntax, columns: Array, largest: float, out: Any, scratch: Any
) -> tuple[int, int, int, int, int]:
    """Parse whole lines. `columns` has three rows: each one's role, its place in that role's matrix, and how
    many columns in a row, from it on, are also neighbours there.

    A text cell gets its entry's number. A numeric cell that needs Python is listed in `odd` as (row, entry).
    Returns the counts of rows, entries and odd cells; then, if a row is malformed, its start and its cells.
    """
    features, responses, codes = out
    edges, words, entries, odd, slots = scratch
    roles, out_columns, runs = columns[0], columns[1], columns[2]
    # So many more times, a run that is not all short whole numbers is still tried as if it were.
    wholes = 16
    slots[:] = -1
    width, point = len(roles), syntax.point
    row = entry_count = odd_count = at = 0
    while at < stop:
        line = at
        end = _comment_end(text, line, syntax)
        if end >= 0:
            entry_count += _entry(text, line, end, COMMENT, entries, entry_count, slots) == entry_count
            at = next_line(text, end, stop)
            continue
        cells, end, spans_lines = _split(text, line, stop, syntax, edges)
        if cells < 0:
            return row, entry_count, odd_count, line, cells
        if spans_lines:
            entry_count += _entry(text, line, end, SEVERAL_LINES, entries, entry_count, slots) == entry_count
        at = next_line(text, end, stop)
        # A lone "" is how a table of one column writes a missing cell.
        if _are_empty(text, edges, 0, cells, syntax) and not (width == cells == 1 and text[line] == syntax.quote):
            continue
        if cells != width and (cells < width or not _are_empty(text, edges, width, cells, syntax)):
            return row, entry_count, odd_count, line, cells
        first = 0
        while first < width:
            role, out_column, count = roles[first], out_columns[first], runs[first]
            column, first = first, first + count
            if role == SKIPPED:
                continue
            run = (features if role == FEATURE else responses)[row, out_column : out_column + count]
            # The lanes check no range, and a chunk's first cells have nothing before them to read.
            in_lanes = role != TEXT and count >= 3 and largest > 1e38 and edges[2 * column] >= REACH
            if in_lanes and wholes:
                if scan_short_wholes(text, edges[2 * column :], run, words):
                    continue
                wholes -= 1
            if in_lanes and scan_decimals(text, edges[2 * column :], run, point, words):
                continue
            for i in range(count):
                if in_lanes and run[i] == run[i]:
                    continue
                start, end = _content(text, edges[2 * (column + i)], edges[2 * (column + i) + 1], syntax)
                if role != TEXT:
                    value, reached = scan_number(text, start, end, point)
                    if reached == end and abs(value) <= largest:
                        run[i] = value
                        continue
                entry = _entry(text, start, end, column + i, entries, entry_count, slots)
                entry_count += entry == entry_count
                if role == TEXT:
                    codes[row, out_column + i] = entry
                else:
                    odd[odd_count, 0], odd[odd_count, 1] = row, entry
                    odd_count += 1
        row += 1
    return row, entry_count, odd_count, -1, 0


@kernel
def has_large(values: Array, least: Any) -> bool:
    """Whether any of a flat array's magnitudes is `least` or more."""
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) >= least
    return found
