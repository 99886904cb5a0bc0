"""darknet's label files: one beside each image, with lines of numbers."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from reader.errors import DataError
from reader.sources.formats.pictures.class_names import renumbering
from reader.sources.formats.pictures.layouts import is_split
from reader.sources.formats.pictures.text_files import lines_of
from reader.sources.labels.spelling import normalized


def label_files(images: Sequence[str]) -> list[Path]:
    """For each image, the file that labels it, or where that was sought first."""
    candidates = list(map(_candidates, images))
    exact = [next((file for file in own if file.exists()), None) for own in candidates]
    listed, taken = cache(_by_loose_name), set(exact)
    files = []
    for image, own, file in zip(images, candidates, exact):
        if file is None:
            # Missing means no objects, so a file that is spelt a little otherwise must not be missed.
            names = _loose(own[0].name), _loose(os.path.basename(image) + ".txt")
            alike = (other for path in own for name in names for other in listed(path.parent).get(name, ()))
            file = next((other for other in alike if other not in taken), own[0])
        files.append(file)
    _refuse_unlabelled_splits(images, files)
    return files


def _candidates(image: str) -> list[Path]:
    """Where an image's label file may be: under `labels` in place of the nearest `images` folder, or beside it."""
    parts = list(Path(image).with_suffix(".txt").parts)
    nearest = [index for index, part in enumerate(parts[:-1]) if part in ("images", "JPEGImages", "imgs")][-1:]
    return [*(Path(*parts[:index], "labels", *parts[index + 1 :]) for index in nearest), Path(*parts)]


def _loose(name: str) -> str:
    return normalized(name).casefold()


def _by_loose_name(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for file in sorted(folder.glob("*.[tT][xX][tT]")):
        files.setdefault(_loose(file.name), []).append(file)
    return files


def _refuse_unlabelled_splits(images: Sequence[str], files: Sequence[Path]) -> None:
    """A test set that comes without labels is not a set of backgrounds."""
    labelled: dict[str, bool] = {}
    for folder, file in zip(map(os.path.dirname, images), files):
        labelled[folder] = labelled.get(folder) or file.exists()
    top = os.path.commonpath(list(labelled))
    splits: dict[Path, bool] = {}
    for folder, found in labelled.items():
        parts = Path(folder).relative_to(top).parts
        for end in [index + 1 for index, part in enumerate(parts) if is_split(part)][:1]:
            split = Path(top, *parts[:end])
            splits[split] = splits.get(split) or found
    if any(splits.values()) and not all(splits.values()):
        bare, other = min(splits, key=splits.__getitem__), max(splits, key=splits.__getitem__)
        raise DataError(f"No image in {bare} has a label file, so all would count as empty. Open {other} alone.")


def number_rows(file: Path, width: int | None) -> Iterator[tuple[str, list[float]]]:
    for place, line in lines_of(file):
        try:
            numbers = list(map(float, line.split()))
        except ValueError:
            numbers = []
        if not numbers or width not in (None, len(numbers)) or not np.isfinite(numbers).all():
            raise DataError(f"{place}: {line[:80]!r} must be {width or 'some'} numbers, parted by spaces.")
        yield place, numbers


def class_checker(classes: Sequence[str] | None) -> Callable[[str, float], int]:
    """A function from a place in a label file and the number there to its class id."""
    limit, new_ids = len(classes) if classes else 2**24, renumbering(classes)

    def class_id(place: str, number: float) -> int:
        if new_ids is not None:
            if not number.is_integer() or new_ids.get(int(number), -1) < 0:
                raise DataError(f"{place}: classes= must map the class {number:g} to an id from 0 up.")
            return new_ids[int(number)]
        if not number.is_integer() or not 0 <= number < limit:
            raise DataError(f"{place}: the class {number:g} must be a whole number from 0 to {limit - 1}.")
        if number > 2**24 and int(np.float32(number)) != number:
            raise DataError(f"{place}: the class {number:.0f} does not fit float32. Map it to an id with classes=.")
        return int(number)

    return class_id
