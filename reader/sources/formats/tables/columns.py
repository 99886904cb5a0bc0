"""Resolves the user's choice of label, feature and categorical columns."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.support.arguments import suggest, whole_number

Column: TypeAlias = int | str
"""A column's index or name."""
Categories: TypeAlias = Source | Mapping[Any, Sequence[str] | Sequence[int]]
"""A table to take the categories from, or a list of them for each column."""

_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")
_LEADING_INDEX = re.compile(rf"|Unnamed: \d+|\.\.\.1|row[._]?names|{_STORED_INDEX.pattern}")
_PERHAPS_INDEX = re.compile("index|level_0|row_nr")


class ColumnError(DataError):
    """One column cannot be read as it was asked for."""

    def __init__(self, message: str, column: int = -1) -> None:
        super().__init__(message)
        self.column = column


class Heading(NamedTuple):
    """A file's columns. `remark` tells how they were found, for when there are fewer than the user thinks."""

    width: int
    names: list[str] | None
    numeric: list[bool]
    """For each, whether its first cells are mostly numbers."""
    free_text: frozenset[int]
    """The other columns whose first cells hardly repeat, and so are no categories."""
    row_numbers: frozenset[int]
    """The index columns, which are no default features. In sorted data they would give the label away."""
    remark: str = ""
    class_names: Mapping[int, list[str]] = MappingProxyType({})
    """For each column of class ids whose names the file's metadata has."""


def index_columns(names: Sequence[str], counts_rows: Callable[[int], bool]) -> frozenset[int]:
    """The columns that pandas, Polars, Dask or R wrote an index to. `counts_rows` says if one holds row numbers."""

    def is_leading_index(column: int) -> bool:
        name = names[column]
        return bool(_LEADING_INDEX.fullmatch(name) or (_PERHAPS_INDEX.fullmatch(name) and counts_rows(column)))

    leading = list(itertools.takewhile(is_leading_index, range(len(names))))
    # A header of empty cells marks no column as special.
    leading = leading[:1] if len(leading) == len(names) else leading
    return frozenset([*leading, *(column for column, name in enumerate(names) if _STORED_INDEX.fullmatch(name))])


def hardly_repeats(cells: Sequence[object]) -> bool:
    return len(set(cells)) > max(10, len(cells) // 2)


class Selection(NamedTuple):
    """The user's choice of columns, by index or name."""

    label: Any
    label_is_text: bool
    features: Any
    categorical: Any
    categories: Any = None

    @property
    def names(self) -> frozenset[str]:
        parts = (part for part in (self.label, self.features, self.categorical) if not isinstance(part, range))
        return frozenset(item for part in parts for item in _listed(part) if isinstance(item, str))


class Columns:
    def __init__(self, place: object, heading: Heading, selection: Selection) -> None:
        self._place, self._heading = place, heading
        self.labels = self._indices("label", selection.label)
        self.categorical = self._indices("categorical", selection.categorical)
        labels, categorical = set(self.labels), set(self.categorical)
        if selection.features is None:
            left_out = labels | (heading.row_numbers - categorical)
            self.features = [column for column in range(heading.width) if column not in left_out]
        else:
            self.features = self._indices("features", selection.features)
        if both := labels.intersection(self.features):
            raise ArgumentError(f"{place}: {self.describe(min(both))} is both the label and a feature.")
        if strays := categorical.difference(self.features):
            raise ArgumentError(f"{place}: {self.describe(min(strays))} is categorical, but is no feature.")
        if not self.features:
            raise ArgumentError(
                f"{place}: of {heading.width} column(s), none is left for the features. {heading.remark}"
            )
        self.numeric = [column for column in self.features if column not in categorical]
        self.responses = [] if selection.label_is_text else self.labels
        self.text = (self.labels if selection.label_is_text else []) + self.categorical
        self.categories = self._categories(selection.categories)
        """For each categorical column, those that the user listed."""
        self.widths: dict[int, int] = {}
        """For a column whose cells are lists, their length."""

    def _categories(self, given: Any) -> dict[int, list[str]]:
        """`given` is another table, or a dict from a column's name or index to its categories."""
        if given is None:
            return {}
        given = getattr(given, "categories", given)
        if not isinstance(given, Mapping) or not self.categorical:
            raise ArgumentError("categories= goes with categorical=[...], and is a table or a dict of lists.")
        listed = {}
        for column in self.categorical:
            names = given.get(self.name(column) or column, given.get(column))
            if not isinstance(names, list | tuple | range | np.ndarray):
                raise ArgumentError(f"categories= has no list for {self.describe(column)}, only for {list(given)}.")
            listed[column] = list(map(str, names))
        return listed

    def name(self, column: int) -> str | None:
        names = self._heading.names or ()
        return names[column] or None if column < len(names) else None

    def describe(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1} ({repr(name) + ', ' if name else ''}index {column})"

    def _indices(self, argument: str, chosen: Any) -> list[int]:
        if isinstance(chosen, slice) and any(isinstance(end, str) for end in (chosen.start, chosen.stop, chosen.step)):
            raise ArgumentError(f"{argument}={chosen!r}: a slice takes indices. List the names instead.")
        items = range(self._heading.width)[chosen] if isinstance(chosen, slice) else _listed(chosen)
        indices = [self._index(argument, item) for item in items]
        if len(set(indices)) < len(indices):
            raise ArgumentError(f"{argument}={chosen!r} names a column twice.")
        return indices

    def _index(self, argument: str, item: Any) -> int:
        width, names = self._heading.width, self._heading.names
        if not isinstance(item, str):
            index = whole_number(argument, item, -(2**63))
            if not -width <= index < width:
                raise ArgumentError(
                    f"{self._place}: {argument}={index} is out of range: indices run from 0 to {width - 1}. "
                    + self._heading.remark
                )
            return index % width
        if names is None:
            raise ArgumentError(
                f"{self._place} has no header, so {argument}={item!r} must be an index. Or pass header=True."
            )
        if names.count(item) != 1:
            problem = "is there twice; give its index." if item in names else f"is not there. {suggest(item, names)}"
            raise ArgumentError(f"{self._place}: the header's name {argument}={item!r} {problem}")
        return names.index(item)


def _listed(chosen: Any) -> Iterable[Any]:
    if chosen is None:
        return ()
    return chosen if isinstance(chosen, list | tuple | range | np.ndarray) else [chosen]
