"""The forms that a list of class names takes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Source
from reader.support.arguments import whole_number
from reader.support.dtypes import Array

Classes: TypeAlias = Sequence[str] | Sequence[int] | Array | Mapping[str, int] | Mapping[int, int] | Source
"""Class names in id order, a dict from spelling to id, or a source to take them from."""
LabelType: TypeAlias = Literal["category", "regression"]

# More names than this are made only when they are asked for.
_MOST_LISTED = 1 << 20


class NumberedClasses(Sequence[str]):
    """The list ["0", "1", ...], which takes no memory however large the largest label is."""

    def __init__(self, count: int) -> None:
        self._ids = range(count)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        return list(map(str, self._ids[index])) if isinstance(index, slice) else str(self._ids[index])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.isdecimal() and name == str(int(name)) and int(name) in self._ids

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        if name not in self or int(name) not in self._ids[start:stop]:
            raise ValueError(f"{name!r} is not among the classes")
        return int(name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NumberedClasses):
            return self._ids == other._ids
        return isinstance(other, list | tuple) and len(other) == len(self) and list(other) == list(self)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"['0', '1', ..., {self[-1]!r}]"


class MappedClasses(list[str]):
    """The names for `classes={spelling: id}`. An id is named by its first spelling, and a negative one has no name."""

    def __init__(self, ids: dict[str, int]) -> None:
        names = {index: spelling for spelling, index in reversed(ids.items())}
        super().__init__(names.get(index, str(index)) for index in range(max(names) + 1))
        self.ids = ids


class AsWritten(NamedTuple):
    """CNTK's form of `classes`: labels match as exact text or, with no names, are numbered as they appear."""

    names: list[str] | None
    origin: str


class _NamesById(Mapping[int, str]):
    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes

    def __getitem__(self, label: int) -> str:
        if not (isinstance(label, int | np.integer) and 0 <= label < len(self)):
            raise KeyError(label)
        return self._classes[label]

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self._classes)


def names_by_id(classes: Sequence[str]) -> Mapping[int, str]:
    """A dict from id to name, or a view in its place where one huge label would make it fill the memory."""
    return dict(enumerate(classes)) if len(classes) <= _MOST_LISTED else _NamesById(classes)


def ids_by_spelling(classes: Sequence[str]) -> dict[str, int]:
    """Each spelling that listed classes accept, with its id."""
    return classes.ids if isinstance(classes, MappedClasses) else {name: index for index, name in enumerate(classes)}


def checked_classes(classes: Any, argument: str = "classes") -> Sequence[str] | AsWritten | None:
    """The names for a list of them, a dict from spelling to id, or a source that has them."""
    if classes is None or isinstance(classes, AsWritten):
        return classes
    names = getattr(classes, "classes", classes)
    if isinstance(names, NumberedClasses | MappedClasses):
        return names
    if isinstance(names, range) and names == range(len(names)) and len(names) > _MOST_LISTED:
        return NumberedClasses(len(names))
    if not isinstance(names, Mapping | list | tuple | range | np.ndarray) or len(set(map(str, names))) != len(names):
        raise ArgumentError(
            f"{argument}={classes!r} must list different names, map spellings to ids, or be a source that has them."
        )
    if isinstance(names, Mapping) and names:
        most = max(len(names), _MOST_LISTED)
        return MappedClasses({str(k): whole_number(f"{argument}[{k!r}]", v, -(2**63), most) for k, v in names.items()})
    return [str(name) for name in names]


def shared_classes(parts: list[Sequence[str] | None]) -> Sequence[str] | None:
    """The classes of sources that are joined. They must agree."""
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
