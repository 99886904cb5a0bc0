"""From a text column's distinct cells to class ids."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reader.errors import DataError
from reader.sources.labels.classes import AsWritten, NumberedClasses, ids_by_spelling
from reader.sources.labels.spelling import normalized, refuse_near_duplicates
from reader.sources.labels.vocabulary import Vocabulary, missing_label
from reader.sources.rounding import EXACT_IN_FLOAT64
from reader.sources.text.missing import BOOLEANS, MISSING_NUMBER, MISSING_TEXT
from reader.sources.text.numbers import parse_number
from reader.support.arguments import suggest
from reader.support.dtypes import Array, Ids

Number = Callable[[str], float | None]
_ZERO_PADDED, _INTEGER = re.compile(r"[+-]?0\d"), re.compile(r"([+-]?\d{1,4000})(\.0*)?")


class Numbering(NamedTuple):
    classes: Sequence[str]
    ids: Ids
    """By the cell's code in its vocabulary."""


def number_labels(
    vocabulary: Vocabulary, classes: Sequence[str] | AsWritten | None, number: Number, counts: Callable[[], Array]
) -> Numbering:
    """Give each label an id: by `classes`, or else so that two files of one data set agree where possible."""
    cells = list(vocabulary.codes)
    listed = classes.names if isinstance(classes, AsWritten) else classes
    for cell in MISSING_TEXT.intersection(cells):
        if not isinstance(listed, list) or cell not in ids_by_spelling(listed):
            raise missing_label(vocabulary.place(cell), cell)
    if isinstance(classes, AsWritten):
        return look_up(vocabulary, classes.names or cells, None, f"the labels in {classes.origin}")
    if classes is not None or vocabulary.names:
        return look_up(vocabulary, classes, number, "the classes given")
    names = {normalized(cell): cell for cell in reversed(cells)}
    if names.keys() <= BOOLEANS.keys():
        style = list(BOOLEANS).index(next(iter(names))) % 3
        return look_up(vocabulary, list(BOOLEANS)[style::3], number, "")
    numbers = sum(number(name) is not None for name in names)
    if numbers == len(names):
        return _by_value(vocabulary, number)
    if numbers:
        _refuse_strays(vocabulary, number, counts())
    refuse_near_duplicates(reversed(names), lambda name: vocabulary.place(names[name]))
    return look_up(vocabulary, sorted(names), number, "")


def _by_value(vocabulary: Vocabulary, number: Number) -> Numbering:
    values = [number(normalized(cell)) or 0.0 for cell in vocabulary.codes]
    names = distinct_names(vocabulary, number, "classes") if vocabulary.literal else []
    if len(names) > len({_value(name, number) for name in names}):  # Codes such as "07" and "7".
        return look_up(vocabulary, names, number, "")
    first: dict[float, str] = {}
    for cell, value, place in zip(vocabulary.codes, values, vocabulary.places):
        _refuse_fraction(cell, value, place)
        other = first.setdefault(value, cell)
        if len(other) != len(cell) and any(map(_ZERO_PADDED.match, (other, cell))):
            raise _one_or_two(place(), other, cell, "classes")
    if min(values) >= 0:
        return Numbering(NumberedClasses(int(max(values)) + 1), np.array(values, np.int64))
    if set(values) <= {-1, 1}:
        return Numbering(["-1", "1"], np.array([value > 0 for value in values], np.int64))
    raise _negative(vocabulary.place(first[min(values)]), sorted(map(int, first)))


def _negative(place: str, labels: list[int]) -> DataError:
    more = ", ..." * (len(labels) > 6)
    listed, mapped = ", ".join(map(str, labels[:6])), ", ".join(f"{label}: {label}" for label in labels[:6])
    return DataError(
        f"{place}: the label {labels[0]} is negative, which often marks a row with no label. If it is a class, pass "
        f"classes=[{listed}{more}]. To serve the labels as they are, pass classes={{{mapped}{more}}}."
    )


def _one_or_two(place: str, first: str, second: str, argument: str) -> DataError:
    return DataError(
        f"{place}: {first} and {second} could be one number or two codes. List one or both of them in {argument}=."
    )


def refuse_quantities(vocabulary: Vocabulary) -> None:
    """Raise early if the labels look like measurements, since collecting them all could fill the memory."""
    values = [parse_number(cell) for cell in vocabulary.codes]
    for cell, value, place in zip(vocabulary.codes, values, vocabulary.places) if None not in values else ():
        _refuse_fraction(cell, value or 0.0, place)


def _refuse_fraction(cell: str, value: float, place: Callable[[], str]) -> None:
    if not value.is_integer() or abs(value) >= EXACT_IN_FLOAT64:
        raise DataError(
            f"{place()}: the label {cell} is no class id. Pass "
            "label_type='regression' for a quantity, or list such labels in classes=[...]."
        )


def _refuse_strays(vocabulary: Vocabulary, number: Number, counts: Any) -> None:
    """Raise for stray text among numeric labels, which would otherwise renumber the whole column."""
    strays = {cell: code for cell, code in vocabulary.codes.items() if number(normalized(cell)) is None}
    rows = counts[list(strays.values())].sum()
    placeholders = all(cell in MISSING_NUMBER or not any(map(str.isalnum, cell)) for cell in strays)
    if placeholders or (rows == len(strays) and 4 * rows <= counts.sum()):
        cell = next(iter(strays))
        raise DataError(
            f"{vocabulary.place(cell)}: the label {cell!r} is missing or damaged, since the others are numbers. "
            "Mend it, list it in classes=[...], or if this line is the header, pass header=True."
        )


def _value(name: str, number: Number) -> float | None:
    """The number that a name spells. A whole one is exact, however long it is."""
    if digits := _INTEGER.fullmatch(name):
        value = number(name)
        return int(digits[1]) if value and abs(value) >= EXACT_IN_FLOAT64 else value
    return BOOLEANS[name] if name in BOOLEANS else number(name)


def distinct_names(vocabulary: Vocabulary, number: Number, argument: str) -> list[str]:
    """The different values of a column, sorted as text or, if all are numbers, by value.

    1 and 1.0 are one number. A cell that is quoted, typed as text or padded with zeros is a code, and stays apart.
    """
    names = {normalized(cell): cell for cell in vocabulary.codes}
    by_value: dict[Any, list[str]] = {}
    for name in names:
        by_value.setdefault(_value(name, number), []).append(name)
    if None in by_value:
        return sorted(names)
    distinct = []
    for value in sorted(by_value):
        plain = [
            name for name in by_value[value] if not (names[name] in vocabulary.literal or _ZERO_PADDED.match(name))
        ]
        if value % 1 and len({name.rstrip("0") for name in plain}) < len(plain):
            raise _one_or_two(vocabulary.place(names[plain[-1]]), plain[0], plain[-1], argument)
        distinct += sorted(set(by_value[value]) - set(plain[:-1]))
    return distinct


def look_up(vocabulary: Vocabulary, classes: Sequence[str] | None, number: Number | None, origin: str) -> Numbering:
    """Match cells to names as text or, with a `number`, failing that by value, so that 1.0 is the class 1."""
    names, counted = vocabulary.names, isinstance(classes, NumberedClasses)
    ids = {} if counted or classes is None else ids_by_spelling(classes)
    if names and (classes is None or ids.keys() >= set(names)):
        return _by_stored_names(vocabulary, names, classes)
    assert classes is not None
    ids = {**{normalized(name): index for name, index in ids.items()}, **ids}
    # Of several spellings of one number, the plain one stands for it.
    spellings = sorted(ids, key=lambda name: not _ZERO_PADDED.match(name))
    by_value = {_value(name, number): name for name in spellings} if number else {}
    found = []
    for cell, place in zip(vocabulary.codes, vocabulary.places):
        name = normalized(cell)
        index = ids.get(cell, ids.get(name))
        if index is None and number and (value := _value(name, number)) is not None and math.isfinite(value):
            if counted:
                index = int(value) if value % 1 == 0 and 0 <= value < len(classes) else None
            elif value in by_value and not _are_two_codes(name, by_value[value], value, cell in vocabulary.literal):
                index = ids[by_value[value]]
        if index is None:
            raise DataError(f"{place()}: {cell!r} is not among {origin}. {suggest(cell, list(ids) or classes[:1000])}")
        found.append(index)
    return Numbering(classes, np.array(found, np.int64))


def _are_two_codes(cell: str, name: str, value: float, is_literal: bool) -> bool:
    """Whether a cell and a listed name that spell the same number still mean different things."""
    padded = any(map(_ZERO_PADDED.match, (cell, name)))
    return (is_literal or padded) if value % 1 else (is_literal and padded)


def _by_stored_names(vocabulary: Vocabulary, names: list[str], classes: Sequence[str] | None) -> Numbering:
    """Number labels that are indices into the class names in the file's metadata."""
    indices = list(map(int, vocabulary.codes))
    for index, place in zip(indices, vocabulary.places):
        if index < 0:
            raise _negative(place(), [index, *range(len(names))])
        if index >= len(names):
            raise DataError(f"{place()}: {index} is none of the {len(names)} classes that the file names.")
    if classes is None or classes == names:
        return Numbering(names, np.array(indices, np.int64))
    ids = ids_by_spelling(classes)
    return Numbering(classes, np.array([ids[names[index]] for index in indices], np.int64))
