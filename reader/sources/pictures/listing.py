"""Which image files make a data set: a folder, a darknet list or `.data` file, or a CNTK map file."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.files import as_path, as_paths, open_bytes
from reader.sources.labels.classes import NumberedClasses, checked_classes
from reader.sources.pictures.decoding import IN_ARCHIVE, image_suffixes, is_image
from reader.support.arguments import suggest
from reader.support.dtypes import Ids


class Listing(NamedTuple):
    paths: list[str]
    classes: Sequence[str] | None
    labels: Ids | None = None
    skipped: int = 0
    """Files in a folder that are no images."""


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that holds something, after words that name its place. A comment starts with # and a blank."""
    with open_bytes(path) as file:
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    for number, line in enumerate(re.split("\r\n|\r|\n", text), 1):
        if line.strip() and not re.match(r"#\s", line.strip()):
            yield f"{path}, line {number}", line.strip()


def class_names(classes: Any) -> Sequence[str] | None:
    """From a count, a list, a source, or a file with one name a line."""
    if isinstance(classes, int):
        return NumberedClasses(classes)
    if isinstance(classes, str | os.PathLike):
        return [name for _, name in lines_of(as_path("classes", classes))]
    names: Any = checked_classes(classes)
    return None if names is None else names


def list_images(path: Any, classes: Any, part: str, *, labelled: bool) -> Listing:
    places, names = [Path(os.path.abspath(item)) for item in as_paths("path", path)], class_names(classes)
    place = places[0]
    if isinstance(path, list | tuple) or (place.suffix.lower() in image_suffixes() and not place.is_dir()):
        listing = Listing(list(map(str, places)), names)
        listing = _labelled_by_path(listing, [("path", image) for image in listing.paths]) if labelled else listing
    elif place.is_dir():
        listing = _folder(place, names, labelled=labelled)
    elif place.suffix.lower() == ".data":
        listing = _data_file(place, names, part, labelled=labelled)
    else:
        listing = _list_file(place, names, labelled=labelled)
    if not listing.paths:
        raise DataError(f"{place} has no images.")
    return listing


def _folder(root: Path, classes: Sequence[str] | None, *, labelled: bool) -> Listing:
    images, folders, skipped = list[str](), list[str](), 0
    for folder, inner, names in os.walk(root, followlinks=True):
        if inner:  # A link may lead back to where it is.
            above = {os.path.realpath(parent) for parent in (Path(folder), *Path(folder).parents)}
            inner[:] = sorted(n for n in inner if _is_content(n) and os.path.realpath(Path(folder, n)) not in above)
        prefix = os.path.join(folder, "")
        found = [prefix + name for name in sorted(names) if is_image(prefix, name)]
        images += found
        skipped += len(names) - len(found)
        folders += Path(folder).relative_to(root).parts[:1] * len(found)
    listing = Listing(images, classes, skipped=skipped)
    if not labelled or (not folders and classes is None):
        return listing
    if len(folders) < len(images):
        raise DataError(f"{images[0]} lies beside the classes' folders, so it has no class. Move it into one.")
    # An empty folder keeps its number, so that training and test sets agree.
    own = sorted(entry.name for entry in root.iterdir() if entry.is_dir() and _is_content(entry.name))
    ids = _ids(classes or own)
    for unknown in sorted(set(folders) - set(ids)):
        raise DataError(f"{root / unknown}: this folder is none of the classes given. {suggest(unknown, ids)}")
    return listing._replace(classes=list(ids), labels=np.array([ids[name] for name in folders], np.int64))


def _is_content(folder: str) -> bool:
    return not folder.startswith(".") and folder != "__MACOSX"


def _ids(classes: Sequence[str]) -> dict[str, int]:
    ids = {name: index for index, name in enumerate(classes)}
    if len(ids) < len(classes):
        twice = next(name for index, name in enumerate(classes) if ids[name] != index)
        raise DataError(f"The classes list {twice!r} twice, so a path cannot tell which is meant.")
    return ids


def _root(file: Path, names: Sequence[str]) -> Path:
    """darknet's paths start at the working folder, but a data set that was moved has them start at its list."""
    return max(
        (file.parent, Path.cwd()),
        key=lambda root: sum((root / IN_ARCHIVE.split(name)[0]).exists() for name in names[:20]),
    )


def _beside(file: Path, name: str) -> Path:
    name = name.replace("\\", "/")
    return _root(file, [name]) / name


def _data_file(file: Path, classes: Sequence[str] | None, part: str, *, labelled: bool) -> Listing:
    settings: dict[str, str] = {}
    for place, line in lines_of(file):
        key, equals, value = map(str.strip, line.partition("="))
        if not equals and not line.startswith((";", "#")):
            raise DataError(f"{place}: {line!r} must have the form key = value.")
        settings.setdefault(key, value)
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
    entries = [_map_line(place, line, classes) if is_map else (line, 0) for place, line in lines]
    names = [re.sub(r"^\.\.\.[/\\]?", "", name).replace("\\", "/") for name, _ in entries]
    root = _root(file, names)
    paths = [str(root / name) for name in names]
    if not labelled or not paths:
        return Listing(paths, classes)
    if is_map:
        labels = np.array([label for _, label in entries], np.int64)
        return Listing(paths, classes or NumberedClasses(int(labels.max()) + 1), labels)
    return _labelled_by_path(Listing(paths, classes), [(place, name) for (place, _), name in zip(lines, names)])


def _labelled_by_path(listing: Listing, places_and_paths: list[tuple[str, str]]) -> Listing:
    if not listing.classes:
        return listing
    if isinstance(listing.classes, NumberedClasses):
        # Numbers in a file's name are far likelier its own than its class's.
        raise ArgumentError("classes= must name the classes that the images' paths hold, and not only count them.")
    ids = _ids(listing.classes)
    return listing._replace(labels=np.array([_class_in(*entry, ids) for entry in places_and_paths], np.int64))


def _map_line(place: str, line: str, classes: Sequence[str] | None) -> tuple[str, int]:
    cells = [cell.strip(' "') for cell in line.split("\t")]
    if len(cells) not in (2, 3):
        raise DataError(
            f"{place}: a map file's line is a path, a tab and a class, but this has {len(cells)} column(s)."
        )
    if not re.fullmatch("[0-9]{1,15}", cells[-1]) or (classes and int(cells[-1]) >= len(classes)):
        limit = f" to {len(classes) - 1}" if classes else " up"
        raise DataError(f"{place}: the class {cells[-1]!r} must be a whole number from 0{limit}.")
    return cells[-2], int(cells[-1])


def _class_in(place: str, path: str, ids: dict[str, int]) -> int:
    """A class is a folder's whole name, or whole words of the file's. So `cat` is not found in `bobcat`."""
    *folders, name = path.split("/")
    stem = name.rpartition(".")[0] or name
    words = [match.span() for match in re.finditer(r"[^\W_]+", stem)]
    spans = [(a, b) for i, (a, _) in enumerate(words) for _, b in words[i:] if stem[a:b] in ids]
    # Of `dog` within `hot_dog`, only the longer counts.
    found = {stem[a:b] for a, b in spans if not any(c <= a and b <= d and (c, d) != (a, b) for c, d in spans)}
    found.update(folder for folder in folders if folder in ids)
    if len(found) != 1:
        held = f"holds the classes {sorted(found)}" if found else "holds none of the classes as a whole word"
        raise DataError(f"{place}: {path!r} {held}, but must hold just one. Rename it, or use a map file.")
    return ids[found.pop()]
