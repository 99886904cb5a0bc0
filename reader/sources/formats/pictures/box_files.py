"""Images with boxes, from darknet's and YOLO's label files."""

import numpy as np

from reader.errors import DataError
from reader.sources.base import Source
from reader.sources.files import FilePath
from reader.sources.formats.pictures.class_names import ImageClasses
from reader.sources.formats.pictures.column import Color, Pictures
from reader.sources.formats.pictures.label_files import class_checker, label_files, number_rows
from reader.sources.formats.pictures.listing import list_images
from reader.sources.labels.classes import NumberedClasses
from reader.support.arguments import whole_number

# Rounding puts a box's numbers a little past the edge. Pixels put them far past it.
_SLACK = 0.01


def boxes(
    path: FilePath,
    *,
    classes: ImageClasses | None = None,
    slots: int | None = None,
    part: str = "train",
    color: Color = "rgb",
    cache_bytes: int = 0,
) -> Source:
    """Read images with bounding boxes, from a darknet or YOLO label file for each image.

    `boxes` has a slot of (x, y, width, height, class) for each object, with its centre and size as fractions of the
    image. `count` says how many slots are filled.

    Parameters
    ----------
    path : path
        A folder of images, a file that lists them, or a darknet `.data` file.
    classes : sequence, dict, Source, int or path, optional
        Class names in id order, a dict from spelling to id, a source to take them from, their number, or a file with
        one name a line.
    slots : int, optional
        The room for boxes in each sample. By default the most that any image has.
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
    >>> _ = Path("a.txt").write_text("1 0.5 0.5 0.25 0.75")
    >>> sources.boxes(".").read([0])["boxes"].tolist()
    [[[0.5, 0.5, 0.25, 0.75, 1.0]]]
    """
    listing = list_images(path, classes, part, labelled=False)
    found, files, class_id = [], label_files(listing.paths), class_checker(listing.classes)
    for file in files:
        rows = []
        for place, (label, *box) in number_rows(file, 5) if file.exists() else ():
            if min(box) < -_SLACK or max(box) > 1 + _SLACK or min(box[2:]) <= 0:
                raise DataError(f"{place}: {box} must be a centre and a size above zero, as fractions of the image.")
            rows.append([*box, class_id(place, label)])
        found.append(rows)
    count = np.array(list(map(len, found)), np.int64)
    if not count.any():
        raise DataError(f"{path}: no image has a box. The first one's labels were sought at {files[0]}.")
    if slots is not None and whole_number("slots", slots, 1) < count.max():
        raise DataError(f"{files[count.argmax()]} has {count.max()} boxes, more than slots={slots}.")
    padded = np.zeros((len(found), slots or count.max(), 5), np.float32)
    padded[np.arange(padded.shape[1]) < count[:, None]] = [box for rows in found for box in rows]
    return Pictures(
        {"features": listing.paths},
        {"boxes": padded, "count": count},
        color=color,
        cache_bytes=cache_bytes,
        followers={"boxes": "boxes", "count": "box count"},
        classes=listing.classes or NumberedClasses(int(padded[..., 4].max()) + 1),
        skipped=listing.skipped,
    )
