"""The `classes=` of image sources, and the ids that it gives to folders, paths and numbers."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.files import FilePath, as_path
from reader.sources.formats.pictures.text_files import lines_of, other_format
from reader.sources.labels.classes import Classes, MappedClasses, NumberedClasses, checked_classes, ids_by_spelling
from reader.sources.labels.spelling import normalized, refuse_near_duplicates
from reader.support.arguments import whole_number

ImageClasses: TypeAlias = Classes | int | FilePath
"""Image sources also take the number of classes, or a file with one name a line."""


class _FromFile(list[str]):
    """The names in a class file, with the place of each."""

    def __init__(self, lines: list[tuple[str, str]]) -> None:
        super().__init__(normalized(name) for _, name in lines)
        self.places = {name: place for name, (place, _) in zip(self, lines)}


def class_names(classes: Any) -> Sequence[str] | None:
    """Return the class names for a count, a list, a dict, a source, or a file with one name a line."""
    if isinstance(classes, int | np.integer):
        return NumberedClasses(whole_number("classes", classes))
    if isinstance(classes, str | os.PathLike):
        return _class_file(as_path("classes", classes))
    names: Any = checked_classes(classes)
    return None if names is None else names


def _class_file(file: Path) -> Sequence[str]:
    lines = list(lines_of(file))
    if kind := other_format(file, [line for _, line in lines]):
        raise DataError(
            f"{file} looks like {kind}, but a file of classes has just one name a line. "
            "Read it yourself, and pass the names as classes=[...], in the order of their ids."
        )
    if not lines:
        raise DataError(f"{file} lists no classes. Write one name a line, or pass classes=[...].")
    return _FromFile(lines)


def whole_value(name: str) -> int | None:
    """The whole number that a name spells, such as 7 for `007`, `+7` or `7.0`."""
    found = re.fullmatch(r"([+-]?[0-9]{1,255})(\.0*)?", normalized(name))
    return int(found[1]) if found else None


class ClassIds:
    """Finds a name among the classes: as it is written, or else as it looks, or else as the number it spells."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._count = len(classes) if isinstance(classes, NumberedClasses) else 0
        self._written = {} if self._count else ids_by_spelling(classes)
        if not (self._count or isinstance(classes, MappedClasses)) and len(self._written) < len(classes):
            twice = next(name for index, name in enumerate(classes) if self._written[name] != index)
            raise DataError(f"The classes list {twice!r} twice, so a path cannot tell which is meant. Mend classes=.")
        if isinstance(classes, _FromFile):
            refuse_near_duplicates(classes, classes.places.__getitem__)
        self._alike, self._by_value = self._unambiguous(normalized), self._unambiguous(whole_value)

    def _unambiguous(self, key: Callable[[str], Any]) -> dict[Any, int]:
        found: dict[Any, set[int]] = {}
        for name, index in self._written.items():
            found.setdefault(key(name), set()).add(index)
        return {name: min(ids) for name, ids in found.items() if len(ids) == 1 and name is not None}

    def of_name(self, name: str) -> int | None:
        return self._written[name] if name in self._written else self._alike.get(normalized(name))

    def of_folder(self, name: str) -> int | None:
        found = self.of_name(name)
        if found is not None or (value := whole_value(name)) is None:
            return found
        return value if 0 <= value < self._count else self._by_value.get(value)


def labels_in_paths(classes: Sequence[str], places_and_paths: list[tuple[str, str]]) -> list[int]:
    """The class that each path holds."""
    ids = ClassIds(classes)
    find = _numbered_folder if isinstance(classes, NumberedClasses) else _named_class
    of_folder = cache(ids.of_folder)
    return [find(place, path, ids, of_folder) for place, path in places_and_paths]


def _numbered_folder(place: str, path: str, _: ClassIds, of_folder: Callable[[str], int | None]) -> int:
    """Take the class from the image's folder. Numbers in a file's name are rarely its class."""
    *above, folder, _name = ["", *path.split("/")]
    if whole_value(folder) is None:
        raise ArgumentError("classes= must name the classes that the images' paths hold, and not only count them.")
    label = of_folder(folder)
    if label is None or set(map(of_folder, above)) - {None, label}:
        raise DataError(f"{place}: {path!r} must have just one numbered folder that is among classes=. Use a map file.")
    return label


def _named_class(place: str, path: str, ids: ClassIds, of_folder: Callable[[str], int | None]) -> int:
    """A class is a folder's whole name, or whole words of the file's. So `cat` is not found in `bobcat`."""
    *folders, name = path.split("/")
    stem = normalized(name.rpartition(".")[0] or name)
    words = [match.span() for match in re.finditer(r"[^\W_]+", stem)]
    spans = [(a, b) for i, (a, _) in enumerate(words) for _, b in words[i:] if ids.of_name(stem[a:b]) is not None]
    # Of `dog` within `hot_dog`, only the longer counts.
    names = {stem[a:b] for a, b in spans if not any(c <= a and b <= d and (c, d) != (a, b) for c, d in spans)}
    names.update(folder for folder in folders if ids.of_name(folder) is not None)
    names.update(folder for folder in folders[-1:] if of_folder(folder) is not None)
    found = {label for label in map(ids.of_folder, names) if label is not None}
    if len(found) != 1:
        held = f"holds the classes {sorted(names)}" if found else "holds none of the classes as a whole word"
        raise DataError(f"{place}: {path!r} {held}, but must hold just one. Rename it, or use a map file.")
    return found.pop()


def renumbering(classes: Sequence[str] | None) -> dict[int, int] | None:
    """For files that hold ids: what each becomes, if `classes` is a dict whose spellings are all numbers."""
    if not isinstance(classes, MappedClasses):
        return None
    ids = {value: index for name, index in classes.ids.items() if (value := whole_value(name)) is not None}
    return ids if len(ids) == len(classes.ids) else None
