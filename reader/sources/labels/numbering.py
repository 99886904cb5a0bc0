"""From a text column's distinct cells to class ids."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reader.errors import DataError
from reader.sources.labels.classes import AsWritten, NumberedClasses
from reader.sources.labels.vocabulary import Vocabulary, missing_label
from reader.sources.text.missing import MISSING_NUMBER, MISSING_TEXT
from reader.sources.text.numbers import parse_number
from reader.support.arguments import suggest
from reader.support.dtypes import Array, Ids

Number = Callable[[str], float | None]
# Above this, float64 no longer tells neighbouring labels apart.
_LARGEST_ID = 2**53


class Numbering(NamedTuple):
    classes: Sequence[str]
    ids: Ids
    """By the cell's code in its vocabulary."""


def number_labels(
    vocabulary: Vocabulary, classes: Sequence[str] | AsWritten | None, number: Number, counts: Callable[[], Array]
) -> Numbering:
    cells = list(vocabulary.codes)
    listed = classes.names if isinstance(classes, AsWritten) else classes
    for cell in MISSING_TEXT.intersection(cells):
        if not isinstance(listed, list) or cell not in listed:
            raise missing_label(vocabulary.places[vocabulary.codes[cell]](), cell)
    if isinstance(classes, AsWritten):
        return look_up(vocabulary, classes.names or cells, lambda _: None, f"the labels in {classes.origin}")
    if classes is not None:
        return look_up(vocabulary, classes, number, "the classes given")
    values = [value for value in map(number, cells) if value is not None]
    if len(values) < len(cells):
        if values:
            _refuse_strays(vocabulary, number, counts())
        return look_up(vocabulary, sorted(cells), number, "")
    for cell, value, place in zip(cells, values, vocabulary.places):
        _refuse_fraction(cell, value, place)
    if min(values) >= 0:
        return Numbering(NumberedClasses(int(max(values)) + 1), np.array(values, np.int64))
    return look_up(vocabulary, [str(int(value)) for value in sorted(set(values))], number, "")


def refuse_quantities(vocabulary: Vocabulary) -> None:
    """Before they have all been collected, which could take more memory than the table."""
    values = [parse_number(cell) for cell in vocabulary.codes]
    for cell, value, place in zip(vocabulary.codes, values, vocabulary.places) if None not in values else ():
        _refuse_fraction(cell, value or 0.0, place)


def _refuse_fraction(cell: str, value: float, place: Callable[[], str]) -> None:
    if not value.is_integer() or abs(value) >= _LARGEST_ID:
        raise DataError(
            f"{place()}: the label {cell} is no class id. Pass "
            "label_type='regression' for a quantity, or list such labels in classes=[...]."
        )


def _refuse_strays(vocabulary: Vocabulary, number: Number, counts: Any) -> None:
    """One cell of text would renumber a whole column of numbers, so it must look like a class."""
    strays = {cell: code for cell, code in vocabulary.codes.items() if number(cell) is None}
    rows = counts[list(strays.values())].sum()
    placeholders = all(cell in MISSING_NUMBER or not any(map(str.isalnum, cell)) for cell in strays)
    if placeholders or (rows == len(strays) and 4 * rows <= counts.sum()):
        cell, code = next(iter(strays.items()))
        raise DataError(
            f"{vocabulary.places[code]()}: the label {cell!r} is missing or damaged, since the others are numbers. "
            "Mend it, list it in classes=[...], or if this line is the header, pass header=True."
        )


def look_up(vocabulary: Vocabulary, classes: Sequence[str], number: Number, origin: str) -> Numbering:
    """Match cells to names as text, or failing that as numbers, so that 1.0 is the class 1."""
    counted = isinstance(classes, NumberedClasses)
    by_text = {} if counted else {name: index for index, name in enumerate(classes)}
    by_value = {value: index for name, index in by_text.items() if (value := number(name)) is not None}
    ids = []
    for cell, place in zip(vocabulary.codes, vocabulary.places):
        found = by_text.get(cell)
        if found is None and (value := number(cell)) is not None and math.isfinite(value):
            found = int(value) if counted and value.is_integer() and 0 <= value < len(classes) else by_value.get(value)
        if found is None:
            raise DataError(f"{place()}: {cell!r} is not among {origin}. {suggest(cell, classes[:1000])}")
        ids.append(found)
    return Numbering(classes, np.array(ids, np.int64))
