"""darknet's label files: one beside each image, with lines of numbers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from reader.errors import DataError
from reader.sources.pictures.listing import lines_of


def label_file(image: str) -> Path:
    """In the nearest `images` folder's twin, `labels`; or else beside the image."""
    parts = list(Path(image).with_suffix(".txt").parts)
    nearest = [index for index, part in enumerate(parts[:-1]) if part in ("images", "JPEGImages", "imgs")][-1:]
    places = [*(Path(*parts[:index], "labels", *parts[index + 1 :]) for index in nearest), Path(*parts)]
    return next((file for place in places for file in (place, place.with_suffix(".TXT")) if file.exists()), places[0])


def number_rows(file: Path, width: int | None) -> Iterator[tuple[str, list[float]]]:
    for place, line in lines_of(file):
        try:
            numbers = list(map(float, line.split()))
        except ValueError:
            numbers = []
        if not numbers or width not in (None, len(numbers)) or not np.isfinite(numbers).all():
            raise DataError(f"{place}: {line[:80]!r} must be {width or 'some'} numbers, parted by spaces.")
        yield place, numbers


def class_id(place: str, number: float, classes: Sequence[str] | None) -> int:
    limit = len(classes) if classes else 2**24
    if not number.is_integer() or not 0 <= number < limit:
        raise DataError(f"{place}: the class {number:g} must be a whole number from 0 to {limit - 1}.")
    return int(number)
