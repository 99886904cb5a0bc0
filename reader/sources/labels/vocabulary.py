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

    def code(self, cell: str, place: Callable[[], str]) -> int:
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
