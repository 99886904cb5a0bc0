"""Images with classes, tags, masks, partners or their own larger selves."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import FilePath, FilePaths
from reader.sources.formats.pictures.column import Pictures
from reader.sources.formats.pictures.label_files import class_checker, label_files, number_rows
from reader.sources.formats.pictures.listing import list_images
from reader.sources.labels.spelling import normalized
from reader.support.arguments import whole_number

UNDECIDED = -1234.0
"""darknet's mark for a comparison that its loss ignores."""


def images(
    path: FilePaths, *, classes: Any = None, part: str = "train", color: str = "rgb", cache_bytes: int = 0
) -> Source:
    """uint8 `features`, channels first and upright, and `labels` if there are classes."""
    paths, names, labels, skipped = list_images(path, classes, part, labelled=True)
    arrays = {} if labels is None else {"labels": labels}
    return Pictures({"features": paths}, arrays, color=color, cache_bytes=cache_bytes, classes=names, skipped=skipped)


def tagged(path: FilePath, *, classes: Any, part: str = "train", color: str = "rgb", cache_bytes: int = 0) -> Source:
    """Multi-hot `labels`, from a file of class ids for each image. An image with no such file has no tag."""
    paths, names, _, skipped = list_images(path, classes, part, labelled=False)
    labels = np.zeros((len(paths), _count(names)), np.float32)
    files, class_id = label_files(paths), class_checker(names)
    for row, file in zip(labels, files):
        for place, tags in number_rows(file, None) if file.exists() else ():
            row[[class_id(place, tag) for tag in tags]] = 1
    if not labels.any():
        raise DataError(f"{path}: no image has a tag. The first one's were sought at {files[0]}.")
    return Pictures(
        {"features": paths}, {"labels": labels}, color=color, cache_bytes=cache_bytes, classes=names, skipped=skipped
    )


def masks(
    path: FilePath, masks: FilePath | None = None, *, part: str = "train", color: str = "rgb", cache_bytes: int = 0
) -> Source:
    """Each image with the `mask` of its name in the folder `masks` or, as in darknet, with NAME-label beside it."""
    listing = list_images(path, None, part, labelled=False)
    if masks is None:
        paths = [image for image in listing.paths if not Path(image).stem.endswith("-label")]
        folders = sorted({os.path.dirname(image) for image in paths})
        known = {file for folder in folders for file in list_images(folder, None, "train", labelled=False).paths}
        wanted, names = [_stem(image) + "-label" for image in paths], list(map(_stem, known))
    else:
        own_part = part if str(masks).lower().endswith(".data") else "train"
        paths, known = listing.paths, set(list_images(masks, None, own_part, labelled=False).paths)
        # The masks may mirror the images' subfolders, or lie in one folder.
        unique = len({Path(image).stem for image in paths}) == len(set(paths))
        wanted, names = (_names(list(files), whole=not unique) for files in (paths, known))
    partners: dict[str, list[str]] = {}
    for name, file in zip(names, known):
        partners.setdefault(normalized(name), []).append(file)
    wanted = list(map(normalized, wanted))
    for image, name in zip(paths, wanted):
        if len(partners.get(name, ())) != 1:
            raise DataError(f"{image} needs just one mask named {name}, but has {sorted(partners.get(name, ()))}.")
    if not paths:
        raise DataError(f"{path} has masks, but no images.")
    files = {"features": paths, "mask": [partners[name][0] for name in wanted]}
    return Pictures(
        files, {}, color=color, cache_bytes=cache_bytes, followers={"mask": "mask"}, skipped=listing.skipped
    )


def super_resolution(
    path: FilePath, scale: int, *, part: str = "train", color: str = "rgb", cache_bytes: int = 0
) -> Source:
    """The reader serves `target` as the transforms of `features` make it, and `features` `scale` times smaller."""
    listing = list_images(path, None, part, labelled=False)
    files, factor = {"features": listing.paths}, whole_number("scale", scale, 2)
    return Pictures(files, {}, color=color, cache_bytes=cache_bytes, skipped=listing.skipped, downscale=factor)


def compared(path: FilePath, *, classes: Any, part: str = "train", color: str = "rgb", cache_bytes: int = 0) -> Source:
    """Images two by two, as `features` and `other`. For each class, `labels` says which overlaps it by over a half."""
    paths, names, _, skipped = list_images(path, classes, part, labelled=False)
    if len(paths) % 2:
        raise DataError(f"{path} has {len(paths)} images, so the last has no partner.")
    best = np.zeros((len(paths), _count(names)))
    class_id = class_checker(names)
    for row, file in zip(best, label_files(paths)):
        for place, (label, overlap) in number_rows(file, 2):
            index = class_id(place, label)
            row[index] = max(row[index], overlap)
    wins = np.stack([(best[::2] > 0.5) & (best[1::2] < 0.5), (best[::2] < 0.5) & (best[1::2] > 0.5)], axis=-1)
    labels = np.where(wins.any(axis=-1, keepdims=True), wins, UNDECIDED).astype(np.float32)
    files = {"features": paths[::2], "other": paths[1::2]}
    return Pictures(
        files,
        {"labels": labels},
        color=color,
        cache_bytes=cache_bytes,
        followers={"other": "image"},
        classes=names,
        skipped=skipped,
    )


def _stem(file: str) -> str:
    return os.path.splitext(os.path.normpath(file))[0]


def _names(files: list[str], *, whole: bool) -> list[str]:
    """Without their suffixes, and `whole` from the folder that they share."""
    top = os.path.commonpath([os.path.dirname(file) for file in files])
    return [os.path.relpath(_stem(file), top) if whole else Path(file).stem for file in files]


def _count(classes: Any) -> int:
    if not classes:
        raise ArgumentError("classes= must be their number, their names or a file of names.")
    return len(classes)
