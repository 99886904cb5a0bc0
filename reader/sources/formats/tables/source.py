"""`sources.table`: its arguments, and reading a text file by them."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.formats.detection import refuse_other_format
from reader.sources.formats.tables.assembly import Part, TableOptions
from reader.sources.formats.tables.body import BodyReader
from reader.sources.formats.tables.cells import LateComma, WidthError
from reader.sources.formats.tables.columns import Categories, Column, Columns, Heading
from reader.sources.formats.tables.dialect import TAB, TAB_RUNS, USUAL_SEPARATORS, WHITESPACE, Separator
from reader.sources.formats.tables.layout import Hints, read_layout
from reader.sources.formats.tables.passes import read_blocks, read_whole
from reader.sources.labels.classes import Classes, LabelType
from reader.sources.labels.vocabulary import Vocabulary
from reader.sources.text.chunks import open_text
from reader.support.arguments import flag, whole_number
from reader.support.dtypes import FloatType


def table(
    path: FilePaths,
    *,
    label: Column | Sequence[Column] | None,
    features: Sequence[Column] | slice | None = None,
    label_type: LabelType = "category",
    classes: Classes | None = None,
    categorical: Sequence[Column] | None = None,
    categories: Categories | None = None,
    dtype: FloatType | None = None,
    missing: Literal["drop"] | float | None = None,
    delimiter: str | tuple[Separator, ...] | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    comment: str | None = "#",
    quote: str | None = "auto",
    encoding: str = "utf-8",
) -> Source:
    r"""Read a CSV, TSV or other text table into memory, as the streams `features` and `labels`.

    Parameters
    ----------
    path : path or list of paths
        The file, which may be gzipped. Several are read as one.
    label : int, str, sequence of them, or None
        The label column, by index or name. Regression takes several. None reads no labels.
    features : sequence of int or str, or slice, optional
        The feature columns. By default all the others, except row numbers.
    label_type : {"category", "regression"}
        Whether labels become class ids or floats.
    classes : sequence, dict or Source, optional
        Class names in id order, a dict from spelling to id, or a source to take them from, such as the training set.
    categorical : sequence of int or str, optional
        Feature columns to make one-hot.
    categories : dict or Source, optional
        The categories of each such column, or a table to take them from.
    dtype : {"float16", "bfloat16", "float32", "float64"}, optional
        The type that numbers are parsed to. By default float32, and whole numbers that it would change are an error.
    missing : float or "drop", optional
        A number for missing cells, or "drop" to leave their rows out. By default they are NaN, with a warning.
    delimiter : str, optional
        What separates cells. " " is any run of spaces and tabs. By default it is detected.
    decimal, thousands : str, optional
        The marks in numbers. By default the decimal mark is detected, and there is no thousands mark.
    header : bool, optional
        Whether a line of column names comes first. By default it is detected.
    skip_lines : int
        Lines to skip at the top.
    comment : str or None
        The character that starts a comment line.
    quote : str or None
        The character around quoted cells. "auto" is the double quote, with a check for stray ones.
    encoding : str
        The text encoding.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("flowers.csv").write_text("length,width,kind\n5.1,3.5,rose\n4.9,3.0,iris\n")
    >>> data = sources.table("flowers.csv", label="kind")
    >>> data.feature_names, data.classes
    (['length', 'width'], ['iris', 'rose'])
    """
    files, options = text_tables(
        path,
        delimiter=delimiter,
        decimal=decimal,
        thousands=thousands,
        header=header,
        skip_lines=skip_lines,
        comment=comment,
        quote=quote,
        encoding=encoding,
        label=label,
        features=features,
        label_type=label_type,
        classes=classes,
        categorical=categorical,
        categories=categories,
        dtype=dtype,
        missing=missing,
    )
    return read_whole(files, options)


def table_blocks(path: FilePaths, **options: Any) -> Iterator[Source]:
    return read_blocks(*text_tables(path, **options))


def text_tables(
    path: FilePaths,
    delimiter: str | tuple[Separator, ...] | None,
    decimal: str | None,
    thousands: str | None,
    header: bool | None,
    skip_lines: int,
    comment: str | None,
    quote: str | None,
    encoding: str,
    **arguments: Any,
) -> tuple[list["_TextTable"], TableOptions]:
    options = TableOptions.checked(**arguments)
    hints = Hints(
        _separators(delimiter),
        _mark("decimal", decimal),
        _mark("thousands", thousands),
        _mark("comment", comment),
        quote if quote in ("auto", '"') else _mark("quote", quote),
        header if header is None else flag("header", header),
        whole_number("skip_lines", skip_lines),
        encoding,
        options.selection.names,
    )
    if decimal is not None and decimal == thousands:
        raise ArgumentError(f"decimal and thousands are both {decimal!r}; they must differ.")
    if quote is not None and (quote in (decimal, thousands, comment) or quote == delimiter or quote in ".,;| \t"):
        raise ArgumentError(f"quote={quote!r} has another meaning in a table. Give one such as '\"', or None.")
    return [_TextTable(file, hints, options) for file in as_paths("path", path)], options


def text_heading(path: Path, delimiter: str | None = None, **options: Any) -> Heading:
    """Read a text table's column names and types. `options` are the format options of `table`."""
    hints = Hints(_separators(delimiter), **options)
    with open_text(path, hints.encoding) as file:
        return read_layout(file, hints).heading


class _TextTable:
    def __init__(self, path: Path, hints: Hints, options: TableOptions) -> None:
        self._path, self._hints, self._options = path, hints, options

    def parts(self, vocabularies: list[Vocabulary], in_blocks: bool) -> Iterator[Part]:
        path, encoding, options = self._path, self._hints.encoding, self._options
        refuse_other_format(path, "table")
        with open_text(path, encoding) as file:
            layout = self._layout = read_layout(file, self._hints)
            columns = Columns(path, layout.heading, options.selection)
            vocabularies += [Vocabulary() for _ in columns.text[len(vocabularies) :]]
            reader = BodyReader(
                file, layout, columns, options.dtype, vocabularies, self._hints, options.rounding_check()
            )
            for body in reader.read(options.fill, in_blocks=in_blocks):
                yield Part(path, columns, body, layout.dialect.number)

    def first_pass(
        self, vocabularies: list[Vocabulary], take: Callable[[Iterator[Part]], Part], in_blocks: bool
    ) -> Part:
        known, hints = [len(vocabulary.places) for vocabulary in vocabularies], self._hints
        try:
            return take(self.parts(vocabularies, in_blocks))
        except WidthError as error:
            # What the first lines suggested may not hold for the whole file.
            if self._layout.trimmed:
                self._hints = dataclasses.replace(hints, keep_last_column=True)
            elif self._layout.dialect.separator == TAB and TAB_RUNS in hints.separators:
                self._hints = dataclasses.replace(hints, separators=(TAB_RUNS,), keep_last_column=False)
            else:
                raise
            first: DataError = error
        except LateComma as error:
            if hints.decimal or hints.thousands or error.could_be_thousands:
                raise
            self._hints, first = dataclasses.replace(hints, decimal=","), error
        del vocabularies[len(known) :]
        for vocabulary, count in zip(vocabularies, known):
            vocabulary.forget_after(count)
        try:
            return self.first_pass(vocabularies, take, in_blocks)
        except DataError as error:
            further = isinstance(first, WidthError) and getattr(error, "line", math.inf) > first.line
            raise (error if further else first) from None


def _mark(name: str, value: Any) -> str | None:
    plain = isinstance(value, str) and len(value) == 1 and not value.isalnum() and value not in '\r\n"+-\0'
    if value is not None and not (plain and (value.isascii() or name == "thousands")):
        raise ArgumentError(f"{name}={value!r} must be one ASCII character that is no letter, digit, sign or quote.")
    return value if plain else None


def _separators(delimiter: str | tuple[Separator, ...] | None) -> tuple[Separator, ...]:
    if delimiter is None:
        return USUAL_SEPARATORS
    if isinstance(delimiter, tuple) and delimiter and all(isinstance(item, Separator) for item in delimiter):
        return delimiter
    if delimiter in (" ", "whitespace"):
        return (WHITESPACE,)
    if isinstance(delimiter, str) and len(delimiter) == 2 and " " in delimiter and delimiter.strip():
        return (Separator(f" \t{_mark('delimiter', delimiter.strip())}", True),)
    return (TAB, TAB_RUNS) if delimiter == "\t" else (Separator(str(_mark("delimiter", delimiter)), False),)
