"""Categorical columns, each made one-hot where it stood among the features."""

import itertools
from collections.abc import Sequence

import numpy as np

from reader.sources.feature_names import Unnamed
from reader.sources.formats.tables.body import NO_CODE, Body
from reader.sources.formats.tables.columns import ColumnError, Columns
from reader.sources.labels.numbering import Number, Numbering, distinct_names, look_up
from reader.sources.labels.vocabulary import Vocabulary
from reader.support.dtypes import Array

MOST_CATEGORIES = 10_000


class Encoder:
    def __init__(self, columns: Columns, vocabularies: list[Vocabulary], number: Number) -> None:
        self._columns = columns
        self._numberings: dict[int, Numbering] = {}
        self.categories: dict[int | str, Sequence[str]] = {}
        for column, vocabulary in zip(columns.categorical, vocabularies):
            names = columns.categories.get(column, vocabulary.names)
            names = _in_order(vocabulary, column, number) if names is None else names
            self.categories[columns.name(column) or column] = names
            self._numberings[column] = look_up(vocabulary, names, number, "the categories given")

    def feature_names(self) -> list[str]:
        names: list[str] = []
        for column in self._columns.features:
            name, width = self._columns.name(column) or str(column), self._columns.widths.get(column, 1)
            if column in self._numberings:
                own = [f"{name}={category}" for category in self._numberings[column].classes]
            else:
                own = [name] if width == 1 else [f"{name}[{index}]" for index in range(width)]
            names += own if self._columns.name(column) else map(Unnamed, own)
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


def _in_order(vocabulary: Vocabulary, column: int, number: Number) -> list[str]:
    if len(vocabulary.codes) > MOST_CATEGORIES:
        raise ColumnError(
            f"{vocabulary.places[MOST_CATEGORIES]()}: the column has over {MOST_CATEGORIES} different values, "
            "the limit for a categorical one. Leave it out with features=[...].",
            column,
        )
    return distinct_names(vocabulary, number, "categories")
