"""LIBSVM and SVMlight text: a label, perhaps `qid:n`, and then `index:value` for each feature that is not zero."""

import itertools
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.native.segments import count_from, offsets_of
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.formats.detection import refuse_other_format
from reader.sources.labels.classes import Classes, LabelType, checked_classes
from reader.sources.labels.numbering import number_labels, refuse_quantities
from reader.sources.labels.vocabulary import Vocabulary
from reader.sources.memory import Arrays
from reader.sources.ragged import Sparse
from reader.sources.rounding import RoundingCheck, fractional_columns, parsed_dtype
from reader.sources.text import fields
from reader.sources.text.chunks import open_text
from reader.sources.text.fields import COUNT, FIRST, GREATEST, ID, KIND, NUMBER, ODD, START
from reader.sources.text.numbers import parse_number
from reader.sources.text.scanning import (
    Chunk,
    GrowingArray,
    Problem,
    distinct_cells,
    first_at_least,
    no_rows,
    odd_pair,
    scanned,
)
from reader.support.arguments import flag, one_of, whole_number
from reader.support.dtypes import Array, DType, FloatType

_HEADER_BYTES = 1 << 16
_ZERO_BASED = re.compile(
    r"\s*#\W*((column |feature )?(indices|indexes|indexing) (are |is )?)?(zero|0)[- ]based", re.IGNORECASE
)
_LABEL_COLUMN = -1


def libsvm(
    path: FilePaths,
    *,
    width: int | Source | None = None,
    zero_based: bool | None = None,
    label_type: LabelType = "category",
    classes: Classes | None = None,
    dtype: FloatType | None = None,
    encoding: str = "utf-8",
) -> Source:
    r"""Read a LIBSVM or SVMlight file into memory, as sparse `features`, `labels`, and `qid` if the file has it.

    Parameters
    ----------
    path : path or list of paths
        The file, which may be gzipped. Several are read as one.
    width : int or Source, optional
        The number of features, or a source to take it from. By default the greatest index decides.
    zero_based : bool, optional
        Whether indices count from 0. By default they count from 1, unless a comment at the top says otherwise.
    label_type : {"category", "regression"}
        Whether labels become class ids or floats.
    classes : sequence, dict or Source, optional
        Class names in id order, a dict from spelling to id, or a source to take them from, such as the training set.
    dtype : {"float16", "bfloat16", "float32", "float64"}, optional
        The type that numbers are parsed to. By default float32, and whole numbers that it would change are an error.
    encoding : str
        The text encoding.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("train.svm").write_text("+1 1:0.5 3:2\n-1 2:1\n")
    >>> sources.libsvm("train.svm").read([0])["features"].toarray().tolist()
    [[0.5, 0.0, 2.0]]
    """
    width = math.prod(width.stream("features").shape) if isinstance(width, Source) else width
    width = None if width is None else whole_number("width", width, 1, fields.WIDEST)
    is_category = one_of("label_type", label_type, ("category", "regression")) == "category"
    if classes is not None and not is_category:
        raise ArgumentError("classes= names category labels, but label_type is 'regression'.")
    precision, names, files = parsed_dtype(dtype), checked_classes(classes), as_paths("path", path)
    for file in files:
        refuse_other_format(file, "libsvm")
    base = int(not (_says_zero_based(files, encoding) if zero_based is None else flag("zero_based", zero_based)))
    vocabulary = Vocabulary(None if names else refuse_quantities) if is_category else None
    rows = _Rows(precision, width, base, vocabulary, names, RoundingCheck() if dtype is None else None)
    for file in files:
        for chunk in scanned(file, fields.split_libsvm, precision, encoding, base):
            rows.add(chunk)
    return rows.source(files[0])


def _says_zero_based(files: list[Path], encoding: str) -> bool:
    """Whether the comments at the top say that indices count from 0, as scikit-learn's do."""
    says = {}
    for path in files:
        with open_text(path, encoding) as file:
            lines = file.read(_HEADER_BYTES).decode("utf-8-sig", "replace").splitlines()
        comments = itertools.takewhile(lambda line: line.lstrip()[:1] in "#", lines)
        says[any(map(_ZERO_BASED.match, comments))] = path
    if len(says) > 1:
        raise DataError(
            f"{says[True]} says that its indices count from 0, and {says[False]} does not. Pass zero_based= if both "
            "count alike, or else open each with the same width= and join them with sources.concat."
        )
    return True in says


class _Rows:
    def __init__(
        self,
        dtype: DType,
        width: int | None,
        base: int,
        vocabulary: Vocabulary | None,
        classes: Any,
        rounding: RoundingCheck | None,
    ) -> None:
        self._rounding = rounding
        self._width, self._base, self._vocabulary, self._classes = width, base, vocabulary, classes
        self._values, self._indices, self._counts = GrowingArray(dtype), GrowingArray(np.int32), GrowingArray(np.int32)
        self._labels, self._queries = GrowingArray(np.int32 if vocabulary else dtype), GrowingArray(np.int64)
        self._greatest, self._sorted = -1, True
        self._has_queries: bool | None = None

    def add(self, chunk: Chunk) -> None:
        rows, share = chunk.fields, chunk.share
        if not len(rows):
            return
        has_query = chunk.lines[:, ID] >= 0
        self._has_queries = bool(has_query[0]) if self._has_queries is None else self._has_queries
        if problems := list(self._problems(chunk, has_query)):
            first = min(problems, key=lambda problem: problem.offset)
            raise first.error(f"{chunk.place(first.offset)}: {first.message}")
        if self._rounding and len(large := chunk.large_cells()):
            is_label = np.isin(large, rows[:, FIRST] - 1)
            chunk.note_rounding(self._rounding, large[~is_label], chunk.indices[large[~is_label]])
            if not self._vocabulary:
                chunk.note_rounding(self._rounding, large[is_label], np.full(is_label.sum(), _LABEL_COLUMN))
        self._values.add_runs(chunk.values, rows[:, FIRST], rows[:, COUNT], share)
        self._indices.add_runs(chunk.indices, rows[:, FIRST], rows[:, COUNT], share)
        self._counts.add(rows[:, COUNT], share)
        self._labels.add(
            self._codes(chunk, self._vocabulary) if self._vocabulary else chunk.values[rows[:, FIRST] - 1], share
        )
        if self._has_queries:
            self._queries.add(chunk.lines[:, ID], share)
        self._greatest = max(self._greatest, int(rows[:, GREATEST].max()))

    def _problems(self, chunk: Chunk, has_query: Array) -> Iterator[Problem]:
        """Yield the chunk's first problem of each kind."""
        rows = chunk.fields
        for offset in rows[rows[:, ODD] >= 0, ODD][:1].tolist():
            index, problem = odd_pair(chunk, offset)
            if index == 0 < self._base:
                problem = "the index is 0, but LIBSVM counts from 1. If this file counts from 0, pass zero_based=True"
            yield Problem(offset, f"{problem}.")
        for cell in chunk.odd:
            if found := chunk.parse_cell(cell):
                advice = " A line starts with one label, which is a number." * (found.offset in rows[:, START])
                yield found._replace(message=found.message + advice)
                break
        for row in rows[rows[:, GREATEST] >= (self._width or fields.WIDEST)][:1]:
            offset = first_at_least(chunk, row, self._width or 0)
            yield Problem(offset, f"{chunk.word(offset)!r} lies past width={self._width}. Pass a larger width.")
        for row in rows[has_query != self._has_queries][:1]:
            yield Problem(int(row[START]), "some lines have a qid and others have none. Give every line one.")
        if len(unsorted := rows[(rows[:, KIND] == fields.UNSORTED) & (rows[:, ODD] < 0)]):
            self._sorted, counts = False, unsorted[:, COUNT].astype(np.int64)
            cells = count_from(unsorted[:, FIRST].astype(np.int64), counts)
            keys = np.arange(len(counts)).repeat(counts) << 32 | chunk.indices[cells]
            order = keys.argsort(kind="stable")
            for cell in np.sort(cells[order[1:][np.diff(keys[order]) == 0]])[:1]:
                offset = chunk.cell_start(int(chunk.edges[2 * cell]))
                yield Problem(offset, f"{chunk.word(offset)!r} repeats an index of its line. Keep one of the two.")

    def _codes(self, chunk: Chunk, vocabulary: Vocabulary) -> Array:
        """Labels are told apart by their text, since the precision may not tell large neighbours apart."""
        spans = chunk.edges.reshape(-1, 2)[chunk.fields[:, FIRST] - 1]
        firsts, found = distinct_cells(chunk, spans)
        codes = np.empty(len(firsts), np.int32)
        for index in firsts.argsort().tolist():
            (start, stop), line = spans[firsts[index]], chunk.first_line + chunk.lines[firsts[index], NUMBER]
            label, place = chunk.buffer[start:stop].decode(), partial(str, f"{chunk.path}, line {line}, column 1")
            codes[index] = vocabulary.code(label, place)
        return codes[found]

    def source(self, path: Path) -> Source:
        counts, labels, classes = self._counts.whole(), self._labels.whole(), self._classes
        if not len(counts):
            raise no_rows(path)
        features = Sparse(
            offsets_of(counts), self._indices.whole(), self._values.whole(), self._width or max(self._greatest + 1, 1)
        )
        if self._rounding and self._rounding.suspects:
            self._rounding.add_fractional(fractional_columns(features))
            self._rounding.add_fractional([_LABEL_COLUMN] * bool((labels != np.floor(labels)).any()))
            self._rounding.refuse()
        streams = {"features": features if self._sorted else features.in_order(), "labels": labels}
        if self._vocabulary:
            classes, ids = number_labels(self._vocabulary, classes, parse_number, partial(np.bincount, labels))
            streams["labels"] = ids[labels]
        return Arrays({**streams, "qid": self._queries.whole()} if self._has_queries else streams, classes)
