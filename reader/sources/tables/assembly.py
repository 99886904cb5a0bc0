"""What text and columnar tables share: the request, and making a source of the files' matrices."""

import math
import warnings
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from reader.arguments import one_of
from reader.dtypes import DType, float_dtype
from reader.errors import ArgumentError, DataError, DataWarning
from reader.sources.base import Source
from reader.sources.memory import Arrays
from reader.sources.tables.body import Body
from reader.sources.tables.categories import Encoder
from reader.sources.tables.cells import Vocabulary
from reader.sources.tables.columns import Columns, Selection
from reader.sources.tables.labels import Number, checked_classes, number_labels
from reader.sources.views import concat


class Request(NamedTuple):
    selection: Selection
    several_labels: bool
    classes: Any
    categories: Any
    dtype: DType
    fill: float | None
    """For a missing feature, or None to drop its row."""
    warns: bool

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
    ) -> "Request":
        is_category = one_of("label_type", label_type, ("category", "regression")) == "category"
        if classes is not None and (label is None or not is_category):
            raise ArgumentError("classes= names category labels, but this table is to have none.")
        several = isinstance(label, slice) or (hasattr(label, "__len__") and not isinstance(label, str))
        if is_category and several:
            raise ArgumentError(f"label={label!r}: only label_type='regression' takes several columns.")
        selection, precision = Selection(label, is_category, features, categorical), float_dtype("dtype", dtype)
        return cls(selection, several, checked_classes(classes), categories, precision, _fill(missing), missing is None)


class Part(NamedTuple):
    """One file."""

    path: Path
    columns: Columns
    body: Body
    number: Number


def assemble(parts: list[Part], vocabularies: list[Vocabulary], request: Request) -> Source:
    _check_alike(parts)
    _report_missing(parts, request)
    _, columns, _, number = parts[0]
    numbering = None
    if columns.labels and request.selection.label_is_text:
        numbering = number_labels(
            vocabularies.pop(0), request.classes, number, [part.body.codes[:, 0] for part in parts]
        )
    encoder = Encoder(columns, vocabularies, request.categories, number)
    sources = []
    for _, _, body, _ in parts:
        streams = {"features": encoder.features(body, request.fill)}
        if numbering:
            streams["labels"] = numbering.ids.take(body.codes[:, 0])
        elif columns.labels:
            one = body.responses.shape[1] == 1 and not request.several_labels
            streams["labels"] = body.responses[:, 0] if one else body.responses
        sources.append(Arrays(streams, numbering.classes if numbering else None, encoder.categories))
    source = concat(*sources)
    source.feature_names = encoder.feature_names()
    return source


def _fill(missing: object) -> float | None:
    if isinstance(missing, Real) and not isinstance(missing, bool):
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


def _report_missing(parts: list[Part], request: Request) -> None:
    count = sum(part.body.missing for part in parts)
    if not any(len(part.body.features) for part in parts):
        why = "every row has a missing cell, so missing='drop' leaves none" if count else "the file holds no rows"
        raise DataError(f"{parts[0].path}: {why}.")
    if count and request.warns:
        first = next(part.body.first_missing for part in parts if part.body.missing)
        warnings.warn(
            f"{first}: this is the first of {count} missing cell(s), which are read as NaN. "
            "Pass missing='drop' to leave their rows out, or a number to fill them with.",
            DataWarning,
            stacklevel=4,
        )
