"""Images with classes, tags, masks, partners or their own larger selves."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import FilePath, FilePaths
from reader.sources.formats.pictures.class_names import ImageClasses
from reader.sources.formats.pictures.column import Color, Pictures
from reader.sources.formats.pictures.label_files import class_checker, label_files, number_rows
from reader.sources.formats.pictures.listing import list_images
from reader.sources.labels.spelling import normalized
from reader.support.arguments import whole_number

UNDECIDED = -1234.0
"""darknet's mark for a comparison that its loss ignores."""


def images(
    path: FilePaths,
    *,
    classes: ImageClasses | None = None,
    part: str = "train",
    color: Color = "rgb",
    cache_bytes: int = 0,
) -> Source:
    """Read image files as uint8 `features` with channels first, and `labels` if there are classes.

    Files are decoded when they are needed. This and the other image sources need the extra `images`.

    Parameters
    ----------
    path : path or list of paths
        A folder with a subfolder for each class, a list of images or a file that lists them, a CNTK map file, or a
        darknet `.data` file.
    classes : sequence, dict, Source, int or path, optional
        Class names in id order, a dict from spelling to id, a source to take them from, their number, or a file with
        one name a line.
    part : str
        Which list of a `.data` file to read.
    color : {"rgb", "bgr", "grey"}
        The channels to decode to.
    cache_bytes : int
        Memory for keeping decoded images.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from reader import sources
    >>> for name in ("cat", "dog"):
    ...     Path("pets", name).mkdir(parents=True)
    ...     Image.new("RGB", (8, 6)).save(f"pets/{name}/a.png")
    >>> sources.images("pets").classes
    ['cat', 'dog']
    """
    paths, names, labels, skipped = list_images(path, classes, part, labelled=True)
    arrays = {} if labels is None else {"labels": labels}
    return Pictures({"features": paths}, arrays, color=color, cache_bytes=cache_bytes, classes=names, skipped=skipped)


def tagged(
    path: FilePath, *, classes: ImageClasses, part: str = "train", color: Color = "rgb", cache_bytes: int = 0
) -> Source:
    """Read images with multi-hot `labels`, from a `.txt` file of class ids for each image.

    An image with no such file has no tag.

    Parameters
    ----------
    path : path
        A folder of images, a file that lists them, or a darknet `.data` file.
    classes : sequence, dict, Source, int or path
        Class names in id order, a dict from spelling to id, a source to take them from, their number, or a file with
        one name a line.
    part : str
        Which list of a `.data` file to read.
    color : {"rgb", "bgr", "grey"}
        The channels to decode to.
    cache_bytes : int
        Memory for keeping decoded images.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from reader import sources
    >>> Image.new("RGB", (8, 6)).save("a.png")
    >>> _ = Path("a.txt").write_text("0 2")
    >>> sources.tagged(".", classes=3).read([0])["labels"].tolist()
    [[1.0, 0.0, 1.0]]
    """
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
    path: FilePath, masks: FilePath | None = None, *, part: str = "train", color: Color = "rgb", cache_bytes: int = 0
) -> Source:
    """Read images with their segmentation masks, as `features` and `mask`. A mask follows its image through transforms.

    Parameters
    ----------
    path : path
        A folder of images, a file that lists them, or a darknet `.data` file.
    masks : path, optional
        The folder of masks, which have their images' names. By default the mask of NAME is NAME-label beside it.
    part : str
        Which list of a `.data` file to read.
    color : {"rgb", "bgr", "grey"}
        The channels to decode to.
    cache_bytes : int
        Memory for keeping decoded images.

    Returns
    -------
    Source

    Examples
    --------
    >>> from PIL import Image
    >>> from reader import sources
    >>> Image.new("RGB", (8, 6)).save("a.png")
    >>> Image.new("L", (8, 6)).save("a-label.png")
    >>> sources.masks(".")
    <source of 1 samples; features: uint8(3, 6, 8), mask: uint8(1, 6, 8)>
    """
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
    path: FilePath, scale: int, *, part: str = "train", color: Color = "rgb", cache_bytes: int = 0
) -> Source:
    """Read images for super-resolution: the reader serves each as `target`, and a smaller copy as `features`.

    The transforms of `features` are applied before the image is shrunk.

    Parameters
    ----------
    path : path
        A folder of images, a file that lists them, or a darknet `.data` file.
    scale : int
        How many times smaller `features` is.
    part : str
        Which list of a `.data` file to read.
    color : {"rgb", "bgr", "grey"}
        The channels to decode to.
    cache_bytes : int
        Memory for keeping decoded images.

    Returns
    -------
    Source

    Examples
    --------
    >>> from PIL import Image
    >>> from reader import DataReader, sources
    >>> Image.new("RGB", (8, 6)).save("a.png")
    >>> minibatch = DataReader(sources.super_resolution(".", 2), 1).GetMinibatch()
    >>> minibatch["features"].shape, minibatch["target"].shape
    ((1, 3, 3, 4), (1, 3, 6, 8))
    """
    listing = list_images(path, None, part, labelled=False)
    files, factor = {"features": listing.paths}, whole_number("scale", scale, 2)
    return Pictures(files, {}, color=color, cache_bytes=cache_bytes, skipped=listing.skipped, downscale=factor)


def compared(
    path: FilePath, *, classes: ImageClasses, part: str = "train", color: Color = "rgb", cache_bytes: int = 0
) -> Source:
    """Read consecutive images as pairs, `features` and `other`, for darknet's comparison task.

    Each image has a `.txt` file with lines of (class, overlap). For each class, `labels` is (1, 0) or (0, 1) if just
    one of the two overlaps it by over a half, and otherwise -1234.

    Parameters
    ----------
    path : path
        A folder of images, a file that lists them, or a darknet `.data` file.
    classes : sequence, dict, Source, int or path
        Class names in id order, a dict from spelling to id, a source to take them from, their number, or a file with
        one name a line.
    part : str
        Which list of a `.data` file to read.
    color : {"rgb", "bgr", "grey"}
        The channels to decode to.
    cache_bytes : int
        Memory for keeping decoded images.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from reader import sources
    >>> for name, overlap in (("a", 0.9), ("b", 0.1)):
    ...     Image.new("RGB", (8, 6)).save(f"{name}.png")
    ...     _ = Path(f"{name}.txt").write_text(f"0 {overlap}")
    >>> sources.compared(".", classes=1).read([0])["labels"].tolist()
    [[[1.0, 0.0]]]
    """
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
    """Strip the suffixes from file names. With `whole`, keep their paths below the folder that they share."""
    top = os.path.commonpath([os.path.dirname(file) for file in files])
    return [os.path.relpath(_stem(file), top) if whole else Path(file).stem for file in files]


def _count(classes: Sequence[str] | None) -> int:
    if not classes:
        raise ArgumentError("classes= must be their number, their names or a file of names.")
    return len(classes)
