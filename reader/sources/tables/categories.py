"""Categorical columns, each made one-hot where it stood among the features."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.labels.numbering import Number, Numbering, look_up
from reader.sources.labels.vocabulary import Vocabulary
from reader.sources.tables.body import NO_CODE, Body
from reader.sources.tables.columns import Columns
from reader.support.dtypes import Array

MOST_CATEGORIES = 10_000


class Encoder:
    def __init__(self, columns: Columns, vocabularies: list[Vocabulary], given: Any, number: Number) -> None:
        """`given` is another table, or a dict from a column's name or index to its categories."""
        given = getattr(given, "categories", given)
        if not isinstance(given, Mapping | None) or (given is not None and not columns.categorical):
            raise ArgumentError("categories= goes with categorical=[...], and is a table or a dict of lists.")
        self._columns = columns
        self._numberings: dict[int, Numbering] = {}
        self.categories: dict[int | str, Sequence[str]] = {}
        for column, vocabulary in zip(columns.categorical, vocabularies):
            key = columns.name(column) or column
            names = _in_order(vocabulary, number) if given is None else given.get(key, given.get(column))
            if not isinstance(names, list | tuple | range | np.ndarray):
                raise ArgumentError(
                    f"categories= has no list for {columns.describe(column)}, only for {list(given or ())}."
                )
            self.categories[key] = list(map(str, names))
            self._numberings[column] = look_up(vocabulary, self.categories[key], number, "the categories given")

    def feature_names(self) -> list[str]:
        names = []
        for column in self._columns.features:
            name, width = self._columns.name(column) or str(column), self._columns.widths.get(column, 1)
            if column in self._numberings:
                names += [f"{name}={category}" for category in self._numberings[column].classes]
            else:
                names += [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]
        return names

    def features(self, body: Body, fill: float | None) -> Array:
        if not self._numberings:
            return body.features
        widths = [
            len(self._numberings[c].classes) if c in self._numberings else self._columns.widths.get(c, 1)
            for c in self._columns.features
        ]
        starts = dict(zip(self._columns.features, itertools.accumulate(widths, initial=0)))
        out = np.zeros((len(body.features), sum(widths)), body.features.dtype)
        numeric = [starts[c] + i for c in self._columns.numeric for i in range(self._columns.widths.get(c, 1))]
        out[:, numeric] = body.features
        for (column, (names, ids)), codes in zip(self._numberings.items(), body.codes.T[-len(self._numberings) :]):
            block, present = out[:, starts[column] : starts[column] + len(names)], codes != NO_CODE
            block[present, ids[codes[present]]] = 1
            block[~present] = fill or 0
        return out


def _in_order(vocabulary: Vocabulary, number: Number) -> list[str]:
    """Sorted as text, or as numbers if all are, when 1 and 1.0 are one category."""
    if len(vocabulary.codes) > MOST_CATEGORIES:
        raise DataError(
            f"{vocabulary.places[MOST_CATEGORIES]()}: the column has over {MOST_CATEGORIES} different values, "
            "the limit for a categorical one. Leave it out with features=[...]."
        )
    by_value = {number(cell): cell for cell in vocabulary.codes}
    if None in by_value:
        return sorted(vocabulary.codes)
    return [by_value[value] for value in sorted(value for value in by_value if value is not None)]
