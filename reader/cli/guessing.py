"""The options that a table needs but the user did not give. Only the command guesses, and it shows its guess."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from reader import sources
from reader.errors import DataError
from reader.sources.tables.columnar import columnar_heading, parquet_sample
from reader.sources.tables.columns import Columns, Heading, Selection
from reader.sources.tables.source import table_sample, text_heading
from reader.support.dtypes import Array

_LABEL_NAMES = ("label", "labels", "class", "target", "y")
_FORM = ("delimiter", "decimal", "thousands", "header", "skip_lines", "comment", "encoding")
_MOST_CLASSES = 1000


def table_options(path: Path, function: str, given: dict[str, Any]) -> dict[str, Any]:
    form = {name: value for name, value in given.items() if name in _FORM}
    names = Selection(given.get("label"), True, given.get("features"), given.get("categorical")).names
    heading = columnar_heading(path, names) if function == "parquet" else text_heading(path, names=names, **form)

    def key(column: int) -> int | str:
        name = (heading.names or [])[column : column + 1]
        return name[0] if name and name[0] and (heading.names or []).count(name[0]) == 1 else column

    @cache
    def values(column: int) -> Array:
        """Text is numbered as a label would be, beside the last column, which is numeric whenever this is asked."""
        read = partial(
            parquet_sample if function == "parquet" else table_sample, path, dtype="float64", missing=math.nan, **form
        )
        if heading.numeric[column]:
            return np.asarray(read(label=None, features=[column]).stored[0]["features"])
        try:
            return np.asarray(read(label=column, features=[-1]).stored[0]["labels"])[:, None]
        except DataError:  # Some are missing, so these are no labels.
            return np.full((1, 1), np.nan)

    options = dict(given)
    if "label" not in options:
        label = _guess_label(heading, values)
        options = {"label": None if label is None else key(label), **options}
    label_type = options.get("label_type")
    labels = Columns(path, heading, Selection(options["label"], False, options.get("features"), None)).labels
    if labels and not label_type and heading.numeric[labels[0]] and not _are_classes(values(labels[0])):
        options["label_type"] = "regression"
    if "features" in options or "categorical" in options:
        return options
    others = [column for column in range(heading.width) if column not in {*labels, *heading.row_numbers}]
    text = [column for column in others if not heading.numeric[column]]
    free_text = [column for column in text if column in heading.free_text]
    if free_text:
        options["features"] = [key(column) for column in others if column not in free_text]
    if categorical := [key(column) for column in text if column not in free_text]:
        options["categorical"] = categorical
    return options


def libsvm_options(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    labels = sources.libsvm(path, **given, label_type="regression").stored[0]["labels"]
    return {} if _are_classes(labels[:, None]) else {"label_type": "regression"}


def _guess_label(heading: Heading, values: Any) -> int | None:
    ends = [column for column in (heading.width - 1, 0) if column not in heading.row_numbers]
    named = [column for column, name in enumerate(heading.names or ()) if name.lower() in _LABEL_NAMES]
    if heading.width - len(heading.row_numbers) < 2:
        return None
    if named or not heading.numeric[ends[0]]:
        return (named or ends)[0]
    # A corner pixel has few values too, but nearly always the same one. In a tie the last column wins.
    cells = {column: values(column) for column in ends}
    whole = [column for column in ends if np.isfinite(cells[column]).all()]
    return max(whole, key=lambda column: _evenness(cells[column]), default=None)


def _evenness(cells: Array) -> float:
    """The share of rows outside the commonest class; 0 if these are no classes."""
    return 1 - int(np.unique(cells, return_counts=True)[1].max()) / len(cells) if _are_classes(cells) else 0.0


def _are_classes(cells: Array) -> bool:
    distinct = np.unique(cells[cells == cells])
    few = len(distinct) <= min(_MOST_CLASSES, max(10, len(cells) // 4))
    return cells.shape[1] == 1 and few and bool((distinct == np.floor(distinct)).all())
