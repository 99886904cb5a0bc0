"""What text and columnar tables share: their options, and building a source from the files' matrices."""

import math
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError, DataError, DataWarning
from reader.sources.base import Source
from reader.sources.feature_names import refuse_reordered
from reader.sources.formats.tables.body import Body
from reader.sources.formats.tables.categories import Encoder
from reader.sources.formats.tables.columns import Columns, Selection
from reader.sources.labels.classes import checked_classes
from reader.sources.labels.numbering import Number, number_labels, refuse_quantities
from reader.sources.labels.vocabulary import Vocabulary
from reader.sources.memory import Arrays
from reader.sources.rounding import RoundingCheck, parsed_dtype
from reader.sources.views import concat
from reader.support.arguments import one_of
from reader.support.dtypes import Array, DType, overflow_threshold


class TableOptions(NamedTuple):
    """The checked options that `table` and `parquet` have in common."""

    selection: Selection
    several_labels: bool
    classes: Any
    like: list[Sequence[str]]
    """The feature names of the tables that classes or categories are taken from."""
    dtype: DType
    may_round: bool
    """Whether the user chose the type, and so accepts what it does to whole numbers."""
    fill: float | None
    """For a missing feature, or None to drop its row."""
    warns: bool

    def vocabularies(self) -> list[Vocabulary]:
        """Return the initial vocabularies: one for the labels, if they need ids. The first file adds the others."""
        numbered = self.selection.label_is_text and self.selection.label is not None and self.classes is None
        return [Vocabulary(refuse_quantities)] * numbered

    def rounding_check(self) -> RoundingCheck | None:
        return None if self.may_round else RoundingCheck("leave the column out with features=, make it categorical=, ")

    @classmethod
    def checked(
        cls,
        label: Any,
        features: Any,
        label_type: str,
        classes: Any,
        categorical: Any,
        categories: Any,
        dtype: Any,
        missing: Any,
    ) -> "TableOptions":
        is_category = one_of("label_type", label_type, ("category", "regression")) == "category"
        if classes is not None and (label is None or not is_category):
            raise ArgumentError("classes= names category labels, but this table is to have none.")
        several = isinstance(label, slice) or (hasattr(label, "__len__") and not isinstance(label, str))
        if is_category and several:
            raise ArgumentError(f"label={label!r}: only label_type='regression' takes several columns.")
        selection, precision = Selection(label, is_category, features, categorical, categories), parsed_dtype(dtype)
        return cls(
            selection,
            several,
            checked_classes(classes),
            [table.feature_names for table in (classes, categories) if isinstance(table, Source)],
            precision,
            dtype is not None,
            _fill(missing, precision),
            missing is None,
        )


class Part(NamedTuple):
    """Rows of one file."""

    path: Path
    columns: Columns
    body: Body
    number: Number
    tally: Array | None = None
    """If these are only a sample: how many of the file's rows have each code of the first text column."""


def sample_of(blocks: Iterable[Part], most_bytes: int) -> Part:
    """Every 2**k-th row of a file, for the least k that fits."""
    kept: list[Array] = []
    stride, seen, tally = 1, 0, np.zeros(0, np.int64)
    for part in blocks:
        fresh = [matrix[-seen % stride :: stride] for matrix in part.body[:3]]
        if len(fresh[0]):
            kept = [np.concatenate(pair) for pair in zip(kept, fresh)] if seen else fresh
        while sum(matrix.nbytes for matrix in kept) > most_bytes and len(kept[0]) > 1:
            kept, stride = [matrix[::2].copy() for matrix in kept], stride * 2
        seen += len(part.body.features)
        counts = _counts(part.body, len(tally))
        tally = counts + np.pad(tally, (0, len(counts) - len(tally)))
    features, responses, codes = kept or part.body[:3]
    return part._replace(body=Body(features, responses, codes, *part.body[3:]), tally=tally)


def _counts(body: Body, least: int) -> Array:
    codes = body.codes[:, :1].ravel()
    return np.bincount(codes[codes >= 0], minlength=least)


class SourceBuilder:
    """Numbers the labels and categories of some files, once all their rows have been seen."""

    def __init__(self, parts: list[Part], vocabularies: list[Vocabulary], options: TableOptions) -> None:
        _check_alike(parts)
        _report_missing(parts, options)
        self._options, self._columns, number = options, parts[0].columns, parts[0].number
        self._numbering = None
        if self._columns.labels and options.selection.label_is_text:
            labels, *vocabularies = vocabularies
            self._numbering = number_labels(labels, options.classes, number, partial(_label_counts, parts, labels))
        self._encoder = Encoder(self._columns, vocabularies, number)
        self._feature_names = self._encoder.feature_names()
        for names in options.like:
            refuse_reordered(self._feature_names, names, parts[0].path)

    @property
    def row_bytes(self) -> int:
        """The size of one row's features, once its categories are one-hot."""
        return max(len(self._feature_names), 1) * self._options.dtype.itemsize

    def source(self, bodies: Iterable[Body]) -> Source:
        return concat(*map(self._arrays, bodies))

    def _arrays(self, body: Body) -> Source:
        streams, numbering = {"features": self._encoder.features(body, self._options.fill)}, self._numbering
        if numbering:
            streams["labels"] = numbering.ids.take(body.codes[:, 0])
        elif self._columns.labels:
            one = body.responses.shape[1] == 1 and not self._options.several_labels
            streams["labels"] = body.responses[:, 0] if one else body.responses
        classes = numbering.classes if numbering else None
        return Arrays(streams, classes, categories=self._encoder.categories, feature_names=self._feature_names)


def _label_counts(parts: list[Part], labels: Vocabulary) -> Array:
    total = np.zeros(len(labels.codes), np.int64)
    for part in parts:
        counts = _counts(part.body, 0) if part.tally is None else part.tally
        total[: len(counts)] += counts
    return total


def _fill(missing: object, dtype: DType) -> float | None:
    if isinstance(missing, Real) and not isinstance(missing, bool):
        if overflow_threshold(dtype) <= abs(float(missing)) < math.inf:
            raise ArgumentError(f"missing={missing!r} is too large for {dtype}.")
        return float(missing)
    if missing not in (None, "drop"):
        raise ArgumentError(f"missing={missing!r} is unknown. Give 'drop', or a number to fill missing cells with.")
    return math.nan if missing is None else None


def _check_alike(parts: list[Part]) -> None:
    first, *others = ([part.columns.name(c) for c in part.columns.features + part.columns.labels] for part in parts)
    for part, names in zip(parts[1:], others):
        if len(names) != len(first) or (all(names) and all(first) and names != first):
            raise DataError(
                f"{part.path} does not have the columns of {parts[0].path}. Choose the same ones with features=[...]."
            )


def _report_missing(parts: list[Part], options: TableOptions) -> None:
    count = sum(part.body.missing for part in parts)
    if not any(len(part.body.features) for part in parts):
        why = "every row has a missing cell, so missing='drop' leaves none" if count else "the file holds no rows"
        raise DataError(f"{parts[0].path}: {why}.")
    if count and options.warns:
        first = next(part.body.first_missing for part in parts if part.body.missing)
        warnings.warn(
            f"{first}: this is the first of {count} missing cell(s), which are read as NaN. "
            "Pass missing='drop' to leave their rows out, or a number to fill them with.",
            DataWarning,
            stacklevel=5,
        )
