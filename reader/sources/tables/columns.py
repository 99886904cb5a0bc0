"""Which of a table's columns go where."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from reader.arguments import suggest, whole_number
from reader.errors import ArgumentError
from reader.sources.tables.layout import Layout


class Selection(NamedTuple):
    """The user's choice of columns, by index or name."""

    label: Any
    label_is_text: bool
    features: Any
    categorical: Any

    @property
    def names(self) -> frozenset[str]:
        parts = (part for part in (self.label, self.features, self.categorical) if not isinstance(part, range))
        return frozenset(item for part in parts for item in _listed(part) if isinstance(item, str))


class Columns:
    def __init__(self, place: object, layout: Layout, selection: Selection) -> None:
        self._place, self._layout = place, layout
        self.labels = self._indices("label", selection.label)
        self.categorical = self._indices("categorical", selection.categorical)
        labels, categorical = set(self.labels), set(self.categorical)
        if selection.features is None:
            # pandas and R write row numbers under no name. In sorted data they would give the label away.
            first = 1 if layout.names and not layout.names[0] and 0 not in categorical else 0
            self.features = [column for column in range(first, layout.width) if column not in labels]
        else:
            self.features = self._indices("features", selection.features)
        if both := labels.intersection(self.features):
            raise ArgumentError(f"{place}: {self.describe(min(both))} is both the label and a feature.")
        if strays := categorical.difference(self.features):
            raise ArgumentError(f"{place}: {self.describe(min(strays))} is categorical, but is no feature.")
        if not self.features:
            raise ArgumentError(
                f"{place}: no column is left for the features. The rows have {layout.width} cell(s) when "
                f"split at {layout.dialect.separator}; pass delimiter= if that is wrong."
            )
        self.numeric = [column for column in self.features if column not in categorical]
        self.responses = [] if selection.label_is_text else self.labels
        self.text = (self.labels if selection.label_is_text else []) + self.categorical

    def name(self, column: int) -> str | None:
        names = self._layout.names or ()
        return names[column] or None if column < len(names) else None

    def describe(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1} ({repr(name) + ', ' if name else ''}index {column})"

    def _indices(self, argument: str, chosen: Any) -> list[int]:
        if isinstance(chosen, slice) and any(isinstance(end, str) for end in (chosen.start, chosen.stop, chosen.step)):
            raise ArgumentError(f"{argument}={chosen!r}: a slice takes indices. List the names instead.")
        items = range(self._layout.width)[chosen] if isinstance(chosen, slice) else _listed(chosen)
        indices = [self._index(argument, item) for item in items]
        if len(set(indices)) < len(indices):
            raise ArgumentError(f"{argument}={chosen!r} names a column twice.")
        return indices

    def _index(self, argument: str, item: Any) -> int:
        width, names = self._layout.width, self._layout.names
        if not isinstance(item, str):
            index = whole_number(argument, item, -(2**63))
            if not -width <= index < width:
                raise ArgumentError(
                    f"{self._place}: {argument}={index} is out of range. The rows have {width} cell(s) when "
                    f"split at {self._layout.dialect.separator}, so indices run from 0 to {width - 1}."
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
