"""`sources.table`: its arguments, and reading a text file by them."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reader.arguments import flag, whole_number
from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.formats import refuse_other_format
from reader.sources.tables.assembly import Part, Request, assemble
from reader.sources.tables.body import BodyReader
from reader.sources.tables.cells import LateComma, Vocabulary, WidthError
from reader.sources.tables.columns import Columns, Heading
from reader.sources.tables.dialect import TAB, TAB_RUNS, USUAL_SEPARATORS, WHITESPACE, Separator
from reader.sources.tables.layout import Hints, read_layout
from reader.sources.text.chunks import open_text

Column = int | str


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
    request = Request.checked(label, features, label_type, classes, categorical, categories, dtype, missing)
    hints = Hints(
        _separators(delimiter),
        _mark("decimal", decimal),
        _mark("thousands", thousands),
        _mark("comment", comment),
        header if header is None else flag("header", header),
        whole_number("skip_lines", skip_lines),
        encoding,
        request.selection.names,
    )
    if decimal is not None and decimal == thousands:
        raise ArgumentError(f"decimal and thousands are both {decimal!r}; they must differ.")
    vocabularies: list[Vocabulary] = []
    return assemble(
        [_read(file, hints, request, vocabularies) for file in as_paths("path", path)], vocabularies, request
    )


def text_heading(path: Path, delimiter: str | None = None, **options: Any) -> Heading:
    """`options` are those of `table` that tell the file's form."""
    hints = Hints(_separators(delimiter), **options)
    with open_text(path, hints.encoding) as file:
        return read_layout(file, hints).heading


def _read(path: Path, hints: Hints, request: Request, vocabularies: list[Vocabulary]) -> Part:
    refuse_other_format(path, "table")
    known = [len(vocabulary.places) for vocabulary in vocabularies]
    with open_text(path, hints.encoding) as file:
        layout = read_layout(file, hints)
        columns = Columns(path, layout.heading, request.selection)
        vocabularies += [Vocabulary() for _ in columns.text[len(vocabularies) :]]
        try:
            body = BodyReader(file, layout, columns, request.dtype, vocabularies, hints.encoding).read(request.fill)
            return Part(path, columns, body, layout.dialect.number)
        except WidthError as error:
            # What the first lines suggested may not hold for the whole file.
            if layout.trimmed:
                hints = dataclasses.replace(hints, keep_last_column=True)
            elif layout.dialect.separator == TAB and TAB_RUNS in hints.separators:
                hints = dataclasses.replace(hints, separators=(TAB_RUNS,), keep_last_column=False)
            else:
                raise
            first: DataError = error
        except LateComma as error:
            if hints.decimal or hints.thousands or error.could_be_thousands:
                raise
            hints, first = dataclasses.replace(hints, decimal=","), error
    del vocabularies[len(known) :]
    for vocabulary, count in zip(vocabularies, known):
        vocabulary.forget_after(count)
    try:
        return _read(path, hints, request, vocabularies)
    except DataError as error:
        further = isinstance(first, WidthError) and getattr(error, "line", math.inf) > first.line
        raise (error if further else first) from None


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
