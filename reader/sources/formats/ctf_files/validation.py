"""Finds the malformed samples in a chunk, and counts errors as CNTK does."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from reader.errors import DataError, DataWarning
from reader.sources.formats.ctf_files.streams import Samples
from reader.sources.text import fields
from reader.sources.text.fields import BEGINS, COUNT, FIRST, GREATEST, KIND, LINE, ODD, START
from reader.sources.text.scanning import Chunk, Problem, first_at_least, odd_pair
from reader.support.dtypes import Array

_NUMBER = rb"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_GLUED, _NEXT_SIGN = re.compile(rb"[+-]?%b(?:[+-]%b)+" % (_NUMBER, _NUMBER)), re.compile(rb"(?<=[\d.])[+-]")


class ErrorBudget:
    """Counts errors, and raises once there are more than `max_errors`."""

    def __init__(self, most: int) -> None:
        self._most, self._count, self.first = most, 0, ""
        self._error = DataError

    @property
    def room(self) -> int:
        return self._most - self._count

    def add(self, count: int, first: str, error: type[DataError] = DataError) -> None:
        self._count += count
        if not self.first:
            self.first, self._error = first, error
        if self._count > self._most:
            if self._most:
                raise self._error(f"{self.first} This is the first of more than the {self._most} errors allowed.")
            raise self._error(
                f"{self.first} Mend the line. If its sequence has other samples, max_errors= can drop this one."
            )

    def warn(self) -> None:
        if self._count:
            message = f"{self.first} This is the first of {self._count} error(s). Bad samples were dropped."
            warnings.warn(message, DataWarning, stacklevel=3)


def part_glued_numbers(chunk: Chunk) -> None:
    """Split a cell such as `1-2` into two numbers, as CNTK and Fortran do."""
    signs = []
    for start, stop in chunk.edges.reshape(-1, 2)[chunk.odd].tolist():
        if _GLUED.fullmatch(chunk.buffer, start, stop) and chunk.buffer[start - 1] != ord(":"):
            signs += [sign.start() for sign in _NEXT_SIGN.finditer(chunk.buffer, start + 1, stop)]
    if signs:
        chunk.part_at(signs)


def valid_fields(chunk: Chunk, owners: Array, streams: Sequence[Samples], budget: ErrorBudget) -> list[Array]:
    """Each stream's rows of `chunk.fields`. `owners` has each field's stream, or -1 for one that is not wanted."""
    bad, problems = np.zeros(len(owners), bool), list[Problem]()
    at = chunk.fields[:, FIRST].searchsorted(chunk.odd, "right") - 1 if len(chunk.odd) else chunk.odd
    for cell, field in zip(chunk.odd[owners[at] >= 0].tolist(), at[owners[at] >= 0].tolist()):
        if not bad[field] and (problem := chunk.parse_cell(cell)):
            bad[field] = True
            problems += [] if problems else [problem]
            if not budget.room:
                break
    kept, filled = [], np.zeros(len(chunk.lines), bool)
    for index, stream in enumerate(streams):
        own = np.flatnonzero(owners == index)
        rows, wrong = chunk.fields.take(own, 0), bad[own]
        for found, describe in _faults(chunk, stream, rows):
            if found.any():
                problems.insert(0, describe(rows[found.argmax()]))
                wrong |= found
        bad[own] = wrong
        kept.append(rows[~wrong] if wrong.any() else rows)
        filled[kept[-1][:, LINE]] = True
    if not filled.all():
        problems += _empty_line(chunk, int(filled.argmin()), bad, streams)
    if problems:
        offset, message, error = min(problems, key=lambda problem: problem.offset)
        budget.add(int(bad.sum() + (~filled).sum()), f"{chunk.place(offset)}: {message}", error)
    return kept


def _faults(chunk: Chunk, stream: Samples, rows: Array) -> Iterator[tuple[Array, Callable[[Array], Problem]]]:
    alias, dim, kinds = stream.spec.alias, stream.spec.dim or fields.WIDEST, rows[:, KIND]
    if stream.format is None and kinds.any():
        stream.format = "dense" if kinds[kinds.astype(bool).argmax()] == fields.DENSE else "sparse"

    def at_cell(number: int, problem: str, row: Array) -> Problem:
        offset = chunk.cell_start(int(chunk.edges[2 * (row[FIRST] + number)]))
        return Problem(offset, problem.replace("{cell}", repr(chunk.word(offset)), 1))

    def too_wide(row: Array) -> Problem:
        offset = first_at_least(chunk, row, dim)
        return Problem(
            offset, f"{chunk.word(offset)!r} lies past the dim of {alias!r}, which is {dim}. Indices start at 0."
        )

    yield (
        np.diff(rows[:, LINE], prepend=-1) == 0,
        lambda row: Problem(int(row[START]), f"{alias!r} is on this line twice."),
    )
    if stream.format == "sparse":
        yield kinds == fields.DENSE, partial(at_cell, 0, f"{{cell}} is not index:value, but {alias!r} is sparse.")
        yield rows[:, ODD] >= 0, lambda row: Problem(int(row[ODD]), f"{odd_pair(chunk, int(row[ODD]))[1]}.")
        yield (rows[:, GREATEST] >= dim) & (rows[:, ODD] < 0), too_wide
    else:
        yield kinds >= fields.SPARSE, partial(at_cell, 0, f"{{cell}} is index:value, but {alias!r} is dense.")
        yield rows[:, COUNT] > dim, partial(at_cell, dim, f"{{cell}} is past the {dim} value(s) of {alias!r}.")


def _empty_line(chunk: Chunk, line: int, bad: Array, streams: Sequence[Samples]) -> list[Problem]:
    begins = int(chunk.lines[line, BEGINS])
    if line not in chunk.fields[:, LINE]:
        return [
            Problem(begins, "a line is a sequence's number if any, and then |name values. A comment starts with |#.")
        ]
    if bad[chunk.fields[:, LINE] == line].any():
        return []
    return [Problem(begins, f"the line has none of the streams {[stream.spec.alias for stream in streams]}.")]
