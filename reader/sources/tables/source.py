"""`sources.table`: its arguments, and the source that it makes of one file or several."""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from reader.arguments import flag, one_of, whole_number
from reader.dtypes import DType, float_dtype
from reader.errors import ArgumentError, DataError, DataWarning
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.memory import Arrays
from reader.sources.tables.body import Body, BodyReader
from reader.sources.tables.categories import Encoder
from reader.sources.tables.cells import Vocabulary, WidthError
from reader.sources.tables.columns import Columns, Selection
from reader.sources.tables.dialect import TAB, TAB_RUNS, USUAL_SEPARATORS, WHITESPACE, Separator
from reader.sources.tables.labels import checked_classes, number_labels
from reader.sources.tables.layout import Hints, Layout, read_layout
from reader.sources.text.chunks import open_text
from reader.sources.views import concat

Column = int | str


class _Part(NamedTuple):
    layout: Layout
    columns: Columns
    body: Body


def table(
    path: FilePaths,
    *,
    label: Column | Sequence[Column] | None,
    features: Sequence[Column] | slice | None = None,
    label_type: str = "category",
    classes: Any = None,
    categorical: Sequence[Column] | None = None,
    categories: Any = None,
    dtype: Any = "float32",
    missing: str | float | None = None,
    delimiter: Any = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    comment: str | None = "#",
    encoding: str = "utf-8",
) -> Source:
    """A text table, or a list of them, read into memory. docs/formats.md describes every option."""
    is_category = one_of("label_type", label_type, ("category", "regression")) == "category"
    if classes is not None and (label is None or not is_category):
        raise ArgumentError("classes= names category labels, but this table is to have none.")
    several = isinstance(label, slice) or (hasattr(label, "__len__") and not isinstance(label, str))
    if is_category and several:
        raise ArgumentError(f"label={label!r}: only label_type='regression' takes several columns.")
    classes, fill = checked_classes(classes), _fill_value(missing)
    selection = Selection(label, is_category, features, categorical)
    hints = Hints(
        _separators(delimiter),
        _mark("decimal", decimal),
        _mark("thousands", thousands),
        _mark("comment", comment),
        header if header is None else flag("header", header),
        whole_number("skip_lines", skip_lines),
        encoding,
        selection.names,
    )
    if decimal is not None and decimal == thousands:
        raise ArgumentError(f"decimal and thousands are both {decimal!r}; they must differ.")
    vocabularies: list[Vocabulary] = []
    paths = as_paths("path", path)
    parts = [_read(file, hints, selection, float_dtype("dtype", dtype), vocabularies, fill) for file in paths]
    _check_alike(paths, parts)
    _report_missing(path, [part.body for part in parts], missing)
    number = parts[0].layout.dialect.number
    numbering = None
    if is_category and label is not None:
        numbering = number_labels(vocabularies.pop(0), classes, number, [part.body.codes[:, 0] for part in parts])
    encoder = Encoder(parts[0].columns, vocabularies, categories, number)
    sources = []
    for _, _, body in parts:
        streams = {"features": encoder.features(body, fill)}
        if numbering:
            streams["labels"] = numbering.ids.take(body.codes[:, 0])
        elif label is not None:
            streams["labels"] = body.responses if several else body.responses[:, 0]
        sources.append(Arrays(streams, numbering.classes if numbering else None, encoder.categories))
    return concat(*sources)


def _read(
    path: Path, hints: Hints, selection: Selection, dtype: DType, vocabularies: list[Vocabulary], fill: float | None
) -> _Part:
    known = [len(vocabulary.places) for vocabulary in vocabularies]
    with open_text(path, hints.encoding) as file:
        layout = read_layout(file, hints)
        columns = Columns(path, layout, selection)
        vocabularies += [Vocabulary() for _ in columns.text[len(vocabularies) :]]
        try:
            return _Part(
                layout, columns, BodyReader(file, layout, columns, dtype, vocabularies, hints.encoding).read(fill)
            )
        except WidthError as error:
            # What the first lines suggested may not hold for the whole file.
            if layout.trimmed:
                hints = dataclasses.replace(hints, keep_last_column=True)
            elif layout.dialect.separator == TAB and TAB_RUNS in hints.separators:
                hints = dataclasses.replace(hints, separators=(TAB_RUNS,), keep_last_column=False)
            else:
                raise
            uneven = error
    del vocabularies[len(known) :]
    for vocabulary, count in zip(vocabularies, known):
        vocabulary.forget_after(count)
    try:
        return _read(path, hints, selection, dtype, vocabularies, fill)
    except WidthError as error:
        raise (error if error.line > uneven.line else uneven) from None


def _check_alike(paths: list[Path], parts: list[_Part]) -> None:
    def names(part: _Part) -> list[str | None]:
        return [part.columns.name(column) for column in part.columns.features + part.columns.labels]

    for path, part in zip(paths[1:], parts[1:]):
        mine, first = names(part), names(parts[0])
        if len(mine) != len(first) or (all(mine) and all(first) and mine != first):
            raise DataError(
                f"{path} does not have the columns of {paths[0]}. Choose the same ones with features=[...]."
            )


def _report_missing(path: FilePaths, bodies: list[Body], missing: object) -> None:
    if not any(len(body.features) for body in bodies):
        raise DataError(f"{path}: every row has a missing cell, so missing='drop' leaves none.")
    count = sum(body.missing for body in bodies)
    if count and missing is None:
        first = next(body.first_missing for body in bodies if body.missing)
        warnings.warn(
            f"{first}: this is the first of {count} missing cell(s), which are read as NaN. "
            "Pass missing='drop' to leave their rows out, or a number to fill them with.",
            DataWarning,
            stacklevel=3,
        )


def _fill_value(missing: object) -> float | None:
    if isinstance(missing, Real) and not isinstance(missing, bool):
        return float(missing)
    if missing not in (None, "drop"):
        raise ArgumentError(f"missing={missing!r} is unknown. Give 'drop', or a number to fill missing cells with.")
    return math.nan if missing is None else None


def _mark(name: str, value: Any) -> str | None:
    plain = isinstance(value, str) and len(value) == 1 and not value.isalnum() and value not in '\r\n"+-\0'
    if value is not None and not (plain and (value.isascii() or name == "thousands")):
        raise ArgumentError(f"{name}={value!r} must be one ASCII character that is no letter, digit, sign or quote.")
    return value if plain else None


def _separators(delimiter: Any) -> tuple[Separator, ...]:
    if delimiter is None:
        return USUAL_SEPARATORS
    if isinstance(delimiter, tuple) and delimiter and all(isinstance(item, Separator) for item in delimiter):
        return delimiter
    if delimiter in (" ", "whitespace"):
        return (WHITESPACE,)
    if isinstance(delimiter, str) and len(delimiter) == 2 and " " in delimiter and delimiter.strip():
        return (Separator(f" \t{_mark('delimiter', delimiter.strip())}", True),)
    return (TAB, TAB_RUNS) if delimiter == "\t" else (Separator(str(_mark("delimiter", delimiter)), False),)
