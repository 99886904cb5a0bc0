"""A column's distinct cells, collected while a file is read."""

import itertools
from collections.abc import Callable

from reader.errors import DataError

_MANY = 10_000


class Vocabulary:
    """A text column's distinct cells, numbered as they first appear."""

    def __init__(self, when_many: Callable[["Vocabulary"], None] | None = None) -> None:
        self._when_many = when_many
        self.codes: dict[str, int] = {}
        self.places: list[Callable[[], str]] = []
        self.literal: set[str] = set()
        """The cells that the file marks as text, by quotes or by their type."""
        self.names: list[str] | None = None
        """If the cells are class ids, the names that the file's metadata gives them."""

    def place(self, cell: str) -> str:
        return self.places[self.codes[cell]]()

    def code(self, cell: str, place: Callable[[], str], *, literal: bool = False) -> int:
        if literal:
            self.literal.add(cell)
        code = self.codes.setdefault(cell, len(self.codes))
        if code == len(self.places):
            self.places.append(place)
            if code == _MANY and self._when_many:
                self._when_many(self)
        return code

    def forget_after(self, count: int) -> None:
        self.codes, self.places = dict(itertools.islice(self.codes.items(), count)), self.places[:count]


def missing_label(place: str, cell: str) -> DataError:
    return DataError(f"{place}: the label is missing ({cell!r}). Remove the row, or give it a label.")
