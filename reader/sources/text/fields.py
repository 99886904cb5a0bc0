"""The compiled part of the CTF and LIBSVM readers.

A line holds *fields*, which are runs of *cells*. First a chunk is split, which leaves the start and stop of each
cell's number in `edges`. Then all its numbers are scanned together, so that even short fields fill the vector lanes.
Nothing is judged here: what is unusual is only noted, for Python to decide.
"""

from typing import Any

from numpy import int64, uint64

from reader.native.jit import inline, kernel
from reader.sources.text.chunks import CR, LF, ends_line, is_blank, next_line, note_edges
from reader.sources.text.numbers import digit_run, scan_number
from reader.sources.text.simd import REACH, scan_decimals, scan_short_wholes
from reader.sources.text.words import matches, trailing_zeros, word_at
from reader.support.dtypes import Array

_SPACE, _TAB, _PIPE, _HASH, _COLON, _POINT, _ZERO = b" \t|#:.0"
_QID = uint64(int.from_bytes(b"qid:", "little"))
TILE = 256
MOST_NAMES = 4096
WIDEST = 2**31 - 1
"""So that indices are int32, as SciPy's and CuPy's usually are."""

# The columns of `fields`. ODD is where a cell starts that should be index:value, or -1.
LINE, START, NAME, FIRST, COUNT, KIND, ODD, GREATEST = range(8)
FIELD_SIZE = 8
EMPTY, DENSE, SPARSE, UNSORTED = range(4)
# The columns of `lines`, which leaves out blank lines and comments.
NUMBER, BEGINS, ID = range(3)
NO_ID = -1


@inline
def _split(text: Array, at: int, ender: int, edges: Array, cells: int) -> tuple[int, int]:
    """Add the cells up to `ender` or the line's end. Returns the new count, and where they end."""
    count, after_blank = uint64(2 * cells), uint64(1)
    while True:
        ends = matches(text, at, LF) | matches(text, at, CR) | matches(text, at, ender)
        end = ends & (~ends + uint64(1))
        blanks = matches(text, at, _SPACE) | matches(text, at, _TAB) | ~(end - uint64(1))
        count, after_blank = note_edges(blanks, after_blank, at, edges, count), blanks >> uint64(63)
        if end:
            return int(int64(count >> uint64(1))), at + trailing_zeros(end)
        at += 64


@inline
def _whole_number(text: Array, at: int) -> tuple[Any, int]:
    """Parse a whole number, modulo 2**63. Returns it, and where it ends."""
    value, count = digit_run(text, at)
    at += count
    while count == 8 and uint64(text[at] - _ZERO) < 10:
        value, at = value * uint64(10) + uint64(text[at] - _ZERO), at + 1
    return int64(value & uint64(2**63 - 1)), at


@inline
def _take_indices(text: Array, edges: Array, indices: Array, field: Array, base: int) -> None:
    """Read the index at the front of each of a field's cells, and move the cell's start past its colon."""
    last = greatest = odd = -1
    ascends = True
    for cell in range(field[FIRST], field[FIRST] + field[COUNT]):
        start = int(edges[uint64(2 * cell)])
        index, colon = _whole_number(text, start)
        index -= base
        if (text[uint64(colon)] == _COLON) & (uint64(colon - start - 1) < 18) & (uint64(index) < WIDEST):
            edges[uint64(2 * cell)], indices[uint64(cell)] = colon + 1, index
            ascends, last, greatest = ascends & (index > last), index, max(greatest, index)
        elif odd < 0:
            odd = start
    field[KIND], field[ODD], field[GREATEST] = SPARSE if ascends else UNSORTED, odd, greatest


@inline
def _name(text: Array, start: int, stop: int, names: Array, count: int, guess: int) -> int:
    """The number of this name among a chunk's, where it is added if it is new."""
    for turn in range(count):
        name = guess + turn - (count if guess + turn >= count else 0)
        same = names[name, 1] - names[name, 0] == stop - start
        for at in range(stop - start if same else 0):
            same &= text[start + at] == text[names[name, 0] + at]
        if same:
            return name
    names[count, 0], names[count, 1] = start, stop
    return count


@inline
def _skip_blanks(text: Array, at: int) -> int:
    while is_blank(text[at]):
        at += 1
    return at


@inline
def _up_to(text: Array, at: int, ender: int) -> int:
    while not (ends_line(text[at]) or text[at] == ender):
        at += 1
    return at


@kernel
def split_ctf(text: Array, stop: int, work: Any, _base: int) -> tuple[int, int, int, int]:
    """Returns the counts of lines, fields, cells and names. It stops early at MOST_NAMES.

    A malformed line has no fields. The id of a line with only a comment passes to the next, even past the last.
    """
    lines, fields, edges, indices, names = work
    at = number = line = count = cells = named = name = 0
    lines[0, ID] = NO_ID
    while at < stop:
        begins, first = at, _skip_blanks(text, at)
        sequence, after = _whole_number(text, first)
        at, before = _skip_blanks(text, after), count
        malformed = text[at] != _PIPE and (after > first or not ends_line(text[at]))
        at = _up_to(text, at, LF) if malformed else at
        while text[at] == _PIPE:
            if text[at + 1] == _HASH:
                at = _up_to(text, at + 1, _PIPE)
                continue
            field, end = fields[count], at + 1
            while not (is_blank(text[end]) or ends_line(text[end]) or text[end] == _PIPE):
                end += 1
            name = _name(text, at + 1, end, names, named, name + 1 if name + 1 < named else 0)
            named += name == named
            if named == MOST_NAMES:
                return line, count, cells, named
            field[LINE], field[START], field[NAME], field[FIRST], field[ODD] = line, at, name, cells, -1
            cells, at = _split(text, end, _PIPE, edges, cells)
            field[COUNT], field[GREATEST] = cells - field[FIRST], -1
            field[KIND] = DENSE if field[COUNT] else EMPTY
            if field[COUNT] and text[_whole_number(text, edges[2 * field[FIRST]])[1]] == _COLON:
                _take_indices(text, edges, indices, field, 0)
            count += 1
        if after > first:
            lines[line, ID] = sequence
        if malformed or count > before:
            lines[line, NUMBER], lines[line, BEGINS], lines[line + 1, ID] = number, begins, NO_ID
            line += 1
        at, number = next_line(text, at, stop), number + 1
    return line, count, cells, named


@kernel
def split_libsvm(text: Array, stop: int, work: Any, base: int) -> tuple[int, int, int, int]:
    """A line is one field, whose label is the cell before its first. Its `qid` is the line's ID."""
    lines, fields, edges, indices, _ = work
    at = number = line = cells = 0
    while at < stop:
        begins, label = at, _skip_blanks(text, at)
        at = label
        while not (is_blank(text[at]) or ends_line(text[at]) or text[at] == _HASH):
            at += 1
        if at > label:
            edges[2 * cells], edges[2 * cells + 1], query = label, at, NO_ID
            at = _skip_blanks(text, at)
            if word_at(text, at) & uint64(0xFFFFFFFF) == _QID:
                query, after = _whole_number(text, at + 4)
                sound = 0 < after - at - 4 <= 18 and (
                    is_blank(text[after]) or ends_line(text[after]) or text[after] == _HASH
                )
                query, at = (query, after) if sound else (NO_ID, at)
            field = fields[line]
            field[LINE], field[START], field[FIRST] = line, label, cells + 1
            cells, at = _split(text, at, _HASH, edges, cells + 1)
            field[COUNT] = cells - field[FIRST]
            _take_indices(text, edges, indices, field, base)
            lines[line, NUMBER], lines[line, BEGINS], lines[line, ID] = number, begins, query
            line += 1
        at, number = next_line(text, _up_to(text, at, LF), stop), number + 1
    return line, line, cells, 0


@kernel
def scan_cells(text: Array, edges: Array, out: Array, largest: float, words: Array, odd: Array) -> int:
    """Fill `out`, and list in `odd` the cells that are left to Python. Returns how many those are."""
    count, pause = 0, 0
    for first in range(0, len(out), TILE):
        tile, own = out[first : first + TILE], edges[2 * first :]
        # The lanes check no range, and a chunk's first cells have nothing before them to read.
        in_lanes = largest > 1e38 and own[0] >= REACH
        if in_lanes and not pause and scan_short_wholes(text, own, tile, words):
            continue
        pause = (pause + 1) % 16 if in_lanes else 0
        if in_lanes and scan_decimals(text, own, tile, _POINT, words):
            continue
        for i in range(len(tile)):
            if not (in_lanes and tile[i] == tile[i]):
                value, reached = scan_number(text, own[2 * i], own[2 * i + 1], _POINT)
                tile[i], odd[count] = value, first + i
                count += not (reached == own[2 * i + 1] and abs(value) <= largest)
    return count
