"""Parquet and Arrow files, through PyArrow, with the options of a text table."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reader.errors import DataError
from reader.execution.threads import run_parallel
from reader.sources.base import Source
from reader.sources.files import BLOCK_BYTES, FilePaths, as_paths
from reader.sources.formats.detection import refuse_other_format
from reader.sources.formats.tables.assembly import Part, TableOptions
from reader.sources.formats.tables.body import NO_CODE, Body
from reader.sources.formats.tables.columns import (
    Categories,
    Column,
    ColumnError,
    Columns,
    Heading,
    hardly_repeats,
    index_columns,
)
from reader.sources.formats.tables.passes import read_blocks, read_whole
from reader.sources.labels.classes import Classes, LabelType
from reader.sources.labels.vocabulary import Vocabulary, missing_label
from reader.sources.rounding import RoundingCheck, TooLargeError
from reader.sources.text.missing import MISSING_TEXT
from reader.sources.text.numbers import parse_number
from reader.support.dtypes import Array, FloatType, overflow_threshold
from reader.support.extras import from_extra
from reader.support.machine import cores
from reader.support.progress import showing_progress

# Columns are written into rows, which is fast only while these rows stay in the cache.
_TILE_BYTES = 1 << 19
_BATCH_ROWS = 1 << 16


def parquet(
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
) -> Source:
    """Read a Parquet, Arrow or Feather file into memory, as the streams `features` and `labels`.

    A column of equally long lists gives one feature for each element. This needs the extra `parquet`.
    `sources.arrow` is the same function.

    Parameters
    ----------
    path : path or list of paths
        The file. Several are read as one.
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

    Returns
    -------
    Source

    Examples
    --------
    >>> import pyarrow.parquet
    >>> from reader import sources
    >>> pyarrow.parquet.write_table(pyarrow.table({"size": [5.1, 4.9], "kind": ["rose", "iris"]}), "flowers.parquet")
    >>> sources.parquet("flowers.parquet", label="kind").classes
    ['iris', 'rose']
    """
    files, options = columnar_tables(
        path,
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


def parquet_blocks(path: FilePaths, **options: Any) -> Iterator[Source]:
    return read_blocks(*columnar_tables(path, **options))


def columnar_tables(path: FilePaths, **arguments: Any) -> tuple[list["_ColumnarTable"], TableOptions]:
    options = TableOptions.checked(**arguments)
    return [_ColumnarTable(file, options) for file in as_paths("path", path)], options


def columnar_heading(path: Path, named: frozenset[str]) -> Heading:
    with _opened(path, named) as file:
        text = [column for column, numeric in enumerate(file.heading.numeric) if not numeric]
        nested = [column for column in text if file.arrow.types.is_nested(file.schema.types[column])]
        flat = [column for column in text if column not in nested]
        first = next(file.batches(flat), {}) if flat else {}
        values = {column: _python_values(file.arrow, cells[:400]) for column, cells in first.items()}
        free = (column for column, cells in values.items() if hardly_repeats(list(map(str, cells))))
        return file.heading._replace(free_text=frozenset({*free, *nested}))


class _ColumnarTable(NamedTuple):
    path: Path
    options: TableOptions

    def parts(self, vocabularies: list[Vocabulary], in_blocks: bool) -> Iterator[Part]:
        path, options = self
        with _opened(path, options.selection.names) as file, showing_progress(path) as show:
            columns = Columns(path, file.heading, options.selection)
            vocabularies += [Vocabulary() for _ in columns.text[len(vocabularies) :]]
            builder = _MatrixBuilder(file, columns, options, vocabularies)
            for batch in file.batches(sorted(columns.features + columns.labels), small=in_blocks):
                show(builder.add(batch, 0 if in_blocks else file.rows) / max(file.rows, 1))
                if in_blocks:
                    yield Part(path, columns, builder.take(), parse_number)
            yield Part(path, columns, builder.take(), parse_number)

    def first_pass(
        self, vocabularies: list[Vocabulary], take: Callable[[Iterator[Part]], Part], in_blocks: bool
    ) -> Part:
        return take(self.parts(vocabularies, in_blocks))


class _File:
    def __init__(self, arrow: Any, path: Path, named: frozenset[str]) -> None:
        self.arrow, self.path = arrow, path
        with open(path, "rb") as file:
            magic = file.read(4)
        self._parquet = (
            arrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) if magic == b"PAR1" else None
        )
        if self._parquet:
            self.schema, self.rows = self._parquet.schema_arrow, self._parquet.metadata.num_rows
        else:
            self._open = arrow.ipc.open_file if magic == b"ARRO" else arrow.ipc.open_stream
            with arrow.memory_map(str(path)) as mapped:  # So that counting the rows does not read them.
                self.schema, self.rows = (
                    self._open(path).schema,
                    sum(map(len, self._record_batches(mapped, check_values=False))),
                )
        metadata, pandas = self.schema.metadata or {}, self.schema.pandas_metadata or {}
        self.declares_categories = {c["name"] for c in pandas.get("columns", ()) if c["pandas_type"] == "categorical"}
        # pandas stores its index as columns, last. It is no column to count from, unless it is asked for by name.
        hidden = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
        self.schema = arrow.schema([field for field in self.schema if field.name not in hidden or field.name in named])
        names, types = self.schema.names, self.schema.types
        self.heading = Heading(
            len(names),
            names,
            list(map(self._is_numeric, types)),
            frozenset(),
            index_columns(names, lambda column: arrow.types.is_integer(types[column])),
            class_names={
                column: listed
                for column, name in enumerate(names)
                if arrow.types.is_integer(types[column]) and (listed := _class_names(metadata, name))
            },
        )

    def _is_numeric(self, kind: Any) -> bool:
        is_a = self.arrow.types
        if hasattr(kind, "value_type"):
            return self._is_numeric(kind.value_type)
        return any(
            test(kind) for test in (is_a.is_integer, is_a.is_floating, is_a.is_boolean, is_a.is_decimal, is_a.is_null)
        )

    def _record_batches(self, file: Any, *, check_values: bool) -> Iterator[Any]:
        opened = self._open(file)
        for batch in (
            map(opened.get_batch, range(opened.num_record_batches)) if hasattr(opened, "get_batch") else opened
        ):
            batch.validate(full=check_values)
            yield batch

    def batches(self, wanted: list[int], *, small: bool = True) -> Iterator[dict[int, Any]]:
        names, rows = [self.schema.names[column] for column in wanted], _BATCH_ROWS
        if len(set(self.schema.names)) < len(self.schema):
            raise DataError(f"{self.path}: two columns have one name. Rename one of them.")
        if self._parquet:
            facts = self._parquet.metadata
            if small and facts.num_row_groups and (group := facts.row_group(0)).num_rows:
                values = sum(group.column(index).num_values for index in range(group.num_columns))
                rows = max(1, min(rows, BLOCK_BYTES * group.num_rows // max(values, 1)))
            batches = self._parquet.iter_batches(rows, columns=names)
        else:
            stored = self._record_batches(self.path, check_values=True)
            batches = (whole[at : at + rows] for whole in stored for at in range(0, len(whole), rows))
        for batch in batches:
            if len(batch):
                yield {column: batch.column(name) for column, name in zip(wanted, names)}


def _python_values(arrow: Any, cells: Any) -> list[Any]:
    """Convert an Arrow array to a list. A time with nanoseconds becomes text, since `datetime` cannot hold it."""
    cells = cells.dictionary_decode() if arrow.types.is_dictionary(cells.type) else cells
    if getattr(cells.type, "unit", None) != "ns":
        return list(cells.to_pylist())
    if arrow.types.is_timestamp(cells.type):
        microseconds = arrow.timestamp("us", cells.type.tz)
    else:
        microseconds = arrow.duration("us") if arrow.types.is_duration(cells.type) else arrow.time64("us")
    forms = (cells.cast(kind, safe=False).to_pylist() for kind in (arrow.int64(), arrow.string(), microseconds))
    return [text if count and count % 1000 else value for count, text, value in zip(*forms)]


def _class_names(metadata: dict[bytes, bytes], column: str) -> list[str] | None:
    """The names that Hugging Face's datasets store for a column of class ids."""
    with suppress(KeyError, TypeError, ValueError):
        return list(map(str, json.loads(metadata[b"huggingface"])["info"]["features"][column]["names"]))
    return None


@contextmanager
def _opened(path: Path, named: frozenset[str]) -> Iterator[_File]:
    pyarrow = from_extra("pyarrow", "parquet")
    from_extra("pyarrow.parquet", "parquet")
    refuse_other_format(path, "parquet")
    try:
        yield _File(pyarrow, path, named)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"{path} is cut short, damaged, or neither Parquet nor Arrow: {error}") from error


class _MatrixBuilder:
    """Converts a file's record batches into matrices of features, responses and codes."""

    def __init__(self, file: _File, columns: Columns, options: TableOptions, vocabularies: list[Vocabulary]) -> None:
        self._file, self._columns, self._options, self._vocabularies = file, columns, options, vocabularies
        self._matrices: list[Array] = []
        self._read = self._kept = self._missing = 0
        self._first_missing, self._rounding = "", options.rounding_check()
        for column, vocabulary in zip(columns.text, vocabularies):
            names = file.heading.class_names.get(column)
            if vocabulary.codes and names != vocabulary.names:
                raise DataError(
                    f"{file.path}, {columns.describe(column)}: the file names other classes than the earlier ones. "
                    "Open each with the same classes=[...], and join them with sources.concat."
                )
            vocabulary.names = names
        for column in columns.numeric + columns.responses:
            if not file.heading.numeric[column]:
                raise ColumnError(
                    f"{file.path}, {columns.describe(column)} holds {file.schema.types[column]}: leave it out with "
                    f"features=[...], or pass categorical=[{columns.name(column)!r}].",
                    column,
                )

    def _place(self, row: int, column: int) -> str:
        return f"{self._file.path}, row {row + 1}, {self._columns.describe(column)}"

    def add(self, batch: dict[int, Any], room: int) -> int:
        """`room` is how many rows may come before the next `take`. Returns the rows read so far."""
        columns, count, fill = self._columns, len(next(iter(batch.values()))), self._options.fill
        groups = [[self._numbers(batch[c], c) for c in members] for members in (columns.numeric, columns.responses)]
        if self._rounding:
            self._rounding.refuse()
        groups.append([self._codes(batch[c], c, words) for c, words in zip(columns.text, self._vocabularies)])
        dtypes = self._options.dtype, self._options.dtype, np.dtype(np.int32)
        # The header's row count only sizes untouched pages.
        self._matrices = self._matrices or [
            np.empty((max(room, count), sum(c.shape[1] for c in g)), t) for g, t in zip(groups, dtypes)
        ]
        written, kept = [matrix[self._kept : self._kept + count] for matrix in self._matrices], count
        finite = list(map(_interleave, groups, written))
        if not all(finite) or (written[2] == NO_CODE).any():
            whole = self._whole_rows([cells for group in groups for cells in group])
            if fill is None:
                kept = int(whole.sum())
                for matrix in written:
                    matrix[:kept] = matrix[whole]
            else:
                written[0][written[0] != written[0]] = fill
        self._read, self._kept = self._read + count, self._kept + kept
        return self._read

    def _whole_rows(self, batch: list[Array]) -> Array:
        """Return a mask of the rows with no missing cell. A missing label or too large a number is an error."""
        columns, dtype, whole = self._columns, self._options.dtype, np.ones(len(batch[0]), bool)
        for column, cells in zip(columns.numeric + columns.responses, batch):
            too_large = (np.abs(cells, dtype=float) >= overflow_threshold(dtype)) & np.isfinite(cells)
            if too_large.any():
                place = self._place(self._read + int(too_large.any(axis=1).argmax()), column)
                raise TooLargeError(f"{place}: the number is too large for {dtype}. Pass dtype='float64'.")
        for column, cells in zip(columns.numeric + columns.responses + columns.text, batch):
            gaps = cells == NO_CODE if column in columns.text else cells != cells
            if gaps.any():
                place = self._place(self._read + int(gaps.any(axis=1).argmax()), column)
                if column in columns.labels:
                    raise missing_label(place, "null")
                self._first_missing, self._missing = self._first_missing or place, self._missing + int(gaps.sum())
                whole &= ~gaps.any(axis=1)
        return whole

    def take(self) -> Body:
        features, responses, codes = [matrix[: self._kept] for matrix in self._matrices] or [
            np.empty((0, 0), np.int32)
        ] * 3
        self._matrices, self._kept = [], 0
        return Body(features, responses, codes, self._missing, self._first_missing)

    def _numbers(self, cells: Any, column: int) -> Array:
        """Convert a column to a matrix with one row for each cell, and NaN for nulls."""
        arrow, count = self._file.arrow, len(cells)
        cells = cells.dictionary_decode() if arrow.types.is_dictionary(cells.type) else cells
        while hasattr(cells, "value_lengths"):
            lengths = cells.value_lengths().fill_null(-1).to_numpy()
            if len(uneven := np.flatnonzero((lengths != lengths[0]) | (lengths < 1))):
                row = self._read + int(uneven[0]) * count // len(lengths)
                raise ColumnError(
                    f"{self._place(row, column)}: the list is missing, or not as long as the others.", column
                )
            cells = cells.flatten()
        if self._rounding:
            self._note_rounding(self._rounding, cells, count, column)
        if cells.null_count or not (arrow.types.is_integer(cells.type) or arrow.types.is_floating(cells.type)):
            cells = cells.cast(arrow.float64(), safe=False)
        values: Array = cells.to_numpy(zero_copy_only=False).reshape(count, -1)
        if self._columns.widths.setdefault(column, values.shape[1]) != values.shape[1]:
            raise ColumnError(
                f"{self._place(self._read, column)}: the list is not as long as the earlier ones.", column
            )
        return values

    def _note_rounding(self, check: RoundingCheck, cells: Any, rows: int, column: int) -> None:
        arrow = self._file.arrow
        if arrow.types.is_decimal(cells.type):  # Databases export ids in this type.
            try:
                cells = cells.cast(arrow.int64())
            except arrow.ArrowInvalid:
                cells = cells.cast(arrow.float64(), safe=False)
        if arrow.types.is_integer(cells.type) or arrow.types.is_float64(cells.type):
            values = (cells.fill_null(0) if cells.null_count else cells).to_numpy().reshape(rows, -1)
            check.add_values(column, values, lambda row: self._place(self._read + row, column))

    def _codes(self, cells: Any, column: int, vocabulary: Vocabulary) -> Array:
        if self._file.arrow.types.is_nested(cells.type):
            raise ColumnError(f"{self._place(self._read, column)} holds {cells.type}, which is no class.", column)
        encoded = cells if hasattr(cells, "dictionary") else cells.dictionary_encode()
        indices = encoded.indices.cast(self._file.arrow.int64()).fill_null(-1).to_numpy()
        words = _python_values(self._file.arrow, encoded.dictionary)
        codes = np.full(len(words) + 1, NO_CODE, np.int32)
        first_rows = dict(zip(*(part.tolist() for part in np.unique(indices, return_index=True))))
        # pandas lists every class of a categorical label, so a file that lacks some still agrees with the others.
        is_label = column in self._columns.labels and self._options.classes is None
        if is_label and self._columns.name(column) in self._file.declares_categories:
            first_rows = {
                i: 0 for i, w in enumerate(words) if isinstance(w, str) and w not in MISSING_TEXT
            } | first_rows
        empty = (None,) if "" in self._columns.categories.get(column, ()) else (None, "")
        for index, row in first_rows.items():
            if index >= 0 and (word := words[index]) == word and word not in empty:
                place = partial(self._place, self._read + row, column)
                codes[index] = vocabulary.code(str(word), place, literal=isinstance(word, str))
        return codes[indices, None]


def _interleave(columns: list[Array], out: Array) -> bool:
    """Write the columns side by side into `out`. Returns whether all values are finite."""
    step, finite = max(256, _TILE_BYTES // max(out[:1].nbytes, 1)), []

    def write(start: int) -> None:
        tile = out[start : start + step]
        with np.errstate(over="ignore"):
            np.concatenate([cells[start : start + step] for cells in columns], 1, tile, casting="unsafe")
        finite.append(np.isfinite(tile).all())

    run_parallel([partial(write, start) for start in range(0, len(out) if columns else 0, step)], min(cores(), 4))
    return all(finite)
