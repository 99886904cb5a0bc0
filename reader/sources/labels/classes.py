"""The forms that a list of class names takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError


class NumberedClasses(Sequence[str]):
    """The list ["0", "1", ...], which takes no memory however large the largest label is."""

    def __init__(self, count: int) -> None:
        self._ids = range(count)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        return list(map(str, self._ids[index])) if isinstance(index, slice) else str(self._ids[index])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NumberedClasses):
            return self._ids == other._ids
        return isinstance(other, list | tuple) and len(other) == len(self) and list(other) == list(self)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"['0', '1', ..., {self[-1]!r}]"


class AsWritten(NamedTuple):
    """In place of `classes`, for CNTK: labels match as text, or with no names are numbered as they appear."""

    names: list[str] | None
    origin: str


def checked_classes(classes: Any) -> Sequence[str] | AsWritten | None:
    """A list of names, or the source that has them."""
    if classes is None or isinstance(classes, AsWritten):
        return classes
    names = getattr(classes, "classes", classes)
    if isinstance(names, NumberedClasses):
        return names
    if not isinstance(names, list | tuple | range | np.ndarray) or len(set(map(str, names))) != len(names):
        raise ArgumentError(f"classes={classes!r} must list different names, or be a source that has classes.")
    return [str(name) for name in names]


def shared_classes(parts: list[Sequence[str] | None]) -> Sequence[str] | None:
    if all(classes is None or isinstance(classes, NumberedClasses) for classes in parts):
        # Labels that are their own ids agree, even where a part lacks the highest ones.
        return max(parts, key=lambda classes: len(classes or ()))
    for index, classes in enumerate(parts):
        if classes != parts[0]:
            raise ArgumentError(
                f"Source {index} has the classes {classes}, but source 0 has {parts[0]}. "
                "Open both with the same classes=[...]."
            )
    return parts[0]
