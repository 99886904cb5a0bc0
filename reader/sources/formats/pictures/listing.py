"""Which image files make a data set: a folder, a darknet list or `.data` file, or a CNTK map file."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.files import as_paths
from reader.sources.formats.pictures.class_folders import folder_ids, own_classes
from reader.sources.formats.pictures.class_names import ClassIds, class_names, labels_in_paths, renumbering
from reader.sources.formats.pictures.decoding import IN_ARCHIVE, image_suffixes
from reader.sources.formats.pictures.folders import subfolders, walk
from reader.sources.formats.pictures.layouts import refuse_annotations, refuse_layout
from reader.sources.formats.pictures.text_files import lines_of, other_format
from reader.sources.labels.classes import NumberedClasses
from reader.sources.text.numbers import parse_number
from reader.support.arguments import suggest
from reader.support.dtypes import Ids


class Listing(NamedTuple):
    paths: list[str]
    classes: Sequence[str] | None
    labels: Ids | None = None
    skipped: int = 0
    """Files in a folder that are no images."""


def list_images(path: Any, classes: Any, part: str, *, labelled: bool) -> Listing:
    paths, names = [Path(os.path.abspath(item)) for item in as_paths("path", path)], class_names(classes)
    first = paths[0]
    if part != "train" and (first.suffix.lower() != ".data" or first.is_dir()):
        raise ArgumentError(f"part={part!r} picks a list of a .data file, but {first} is none. Open that part's path.")
    if isinstance(path, list | tuple) or (first.suffix.lower() in image_suffixes() and not first.is_dir()):
        listing = Listing(list(map(str, paths)), names)
        listing = _labelled_by_path(listing, [("path", image) for image in listing.paths]) if labelled else listing
    elif first.is_dir():
        listing = _folder(first, names, labelled=labelled)
    elif first.suffix.lower() == ".data":
        listing = _data_file(first, names, part, labelled=labelled)
    else:
        listing = _list_file(first, names, labelled=labelled)
    if not listing.paths:
        raise DataError(f"{first} has no images.")
    return listing


def _folder(root: Path, classes: Sequence[str] | None, *, labelled: bool) -> Listing:
    images, owners, inner, skipped = walk(root)
    if not labelled:
        refuse_annotations(root, inner)
    if not labelled or not images or (not owners and classes is None):
        return Listing(images, classes, skipped=skipped)
    # An empty folder keeps its number, so that training and test sets agree.
    folders = subfolders(root)
    if not classes or None in map(ClassIds(classes).of_folder, inner):
        refuse_layout(root, folders, inner)
    if len(owners) < len(images):
        raise DataError(f"{images[0]} lies beside the classes' folders, so it has no class. Move it into one.")
    classes = classes or own_classes(root, folders)
    ids = folder_ids(root, inner, classes)
    return Listing(images, classes, np.array([ids[name] for name in owners], np.int64), skipped)


def _root(file: Path, names: Sequence[str]) -> Path:
    """Choose where a list's paths start: the working folder as in darknet, or the list's own if more are there."""
    return max((file.parent, Path.cwd()), key=lambda root: _count_found(root, names))


def _count_found(root: Path, names: Sequence[str]) -> int:
    return sum(os.path.exists(_existing_path(root, IN_ARCHIVE.split(name)[0])) for name in names[:20])


def _existing_path(root: Path, name: str) -> Path:
    """Join the two, in the Unicode form that exists. macOS lists accents as separate characters, and Linux does not."""
    if name.isascii():
        return root / name
    forms = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    return root / next((form for form in forms if os.path.exists(root / form)), name)


def _beside(file: Path, name: str) -> Path:
    name = name.replace("\\", "/")
    return _existing_path(_root(file, [name]), name)


def _data_file(file: Path, classes: Sequence[str] | None, part: str, *, labelled: bool) -> Listing:
    settings: dict[str, str] = {}
    for place, line in lines_of(file):
        key, equals, value = map(str.strip, line.partition("="))
        if not equals and not line.startswith((";", "#")):
            raise DataError(f"{place}: {line!r} must have the form key = value.")
        settings.setdefault(key, value)
    if not settings:
        raise DataError(f"{file} is empty, but must have lines such as train = train.txt.")
    if part not in settings:
        raise DataError(f"{file} has no list for part={part!r}. {suggest(part, settings)}")
    names = settings.get("labels") or settings.get("names")
    classes = classes or (class_names(_beside(file, names)) if names else None)
    if not (classes or labelled) and re.fullmatch("[0-9]{1,8}", settings.get("classes", "")):
        classes = NumberedClasses(int(settings["classes"]))
    if classes and settings.get("classes", str(len(classes))) != str(len(classes)):
        raise DataError(f"{file} says classes = {settings['classes']}, but {len(classes)} are listed.")
    return _list_file(_beside(file, settings[part]), classes, labelled=labelled)


def _list_file(file: Path, classes: Sequence[str] | None, *, labelled: bool) -> Listing:
    lines = list(lines_of(file))
    is_map = any("\t" in line for _, line in lines)
    new_ids = renumbering(classes)
    entries = [_map_line(place, line, classes, new_ids) if is_map else (line, 0) for place, line in lines]
    names = [re.sub(r"^\.\.\.[/\\]?", "", name).replace("\\", "/") for name, _ in entries]
    root = _root(file, names)
    if not (is_map or _count_found(root, names)) and (kind := other_format(file, [line for _, line in lines])):
        raise DataError(
            f"{file} looks like {kind}, but a list of images has one path a line, or a path, a tab and a class id. "
            "Open the folder of images or such a list, and pass the classes' names as classes=[...]."
        )
    paths = [str(_existing_path(root, name)) for name in names]
    if not labelled or not paths:
        return Listing(paths, classes)
    if is_map:
        labels = np.array([label for _, label in entries], np.int64)
        return Listing(paths, classes or NumberedClasses(int(labels.max()) + 1), labels)
    return _labelled_by_path(Listing(paths, classes), [(place, name) for (place, _), name in zip(lines, names)])


def _labelled_by_path(listing: Listing, places_and_paths: list[tuple[str, str]]) -> Listing:
    if not listing.classes:
        return listing
    return listing._replace(labels=np.array(labels_in_paths(listing.classes, places_and_paths), np.int64))


def _map_line(place: str, line: str, classes: Sequence[str] | None, new_ids: dict[int, int] | None) -> tuple[str, int]:
    cells = [cell.strip(' "') for cell in line.split("\t")]
    if len(cells) not in (2, 3):
        raise DataError(
            f"{place}: a map file's line is a path, a tab and a class, but this has {len(cells)} column(s)."
        )
    # pandas and NumPy write ids as 1.0 or 1e+00 once a column has become floats.
    number = parse_number(cells[-1])
    label = int(number) if number is not None and number.is_integer() and abs(number) < 1e15 else None
    if new_ids is not None:
        if label is None or label not in new_ids:
            raise DataError(f"{place}: the class {cells[-1]!r} is not among the numbers that classes= maps to ids.")
        return cells[-2], new_ids[label]
    if label is None or label < 0 or (classes and label >= len(classes)):
        limit = f" to {len(classes) - 1}" if classes else " up"
        raise DataError(f"{place}: the class {cells[-1]!r} must be a whole number from 0{limit}.")
    return cells[-2], label
