"""A minibatch of images, channels last, as one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reader.errors import ArgumentError
from reader.minibatch import Minibatch
from reader.sources import Source
from reader.sources.memory import Arrays
from reader.support.extras import from_extra

_GAP, _CAPTION = 6, 16


def as_bytes(source: Source) -> Source:
    """Convert images to uint8. Of another type, the first few thousand are stretched from black to white."""
    if source.stream("features").dtype == np.uint8:
        return source
    rows = source.read(range(min(len(source), 4096)))
    values = np.nan_to_num(rows["features"].astype(np.float32))
    rows["features"] = ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
    return Arrays(rows, source.classes)


def write(minibatch: Minibatch, classes: Sequence[str] | None, path: Path) -> None:
    image, draw = from_extra("PIL.Image", "images"), from_extra("PIL.ImageDraw", "images")
    pixels = minibatch["features"]
    count, height, width, _ = pixels.shape
    columns = math.ceil(math.sqrt(count))
    step = width + _GAP, height + _CAPTION + _GAP
    sheet = image.new("RGB", (columns * step[0] + _GAP, -(-count // columns) * step[1] + _GAP), "white")
    for index, sample in enumerate(minibatch.ids):
        tile = image.new("RGB", (width, height + _CAPTION), "white")
        tile.paste(
            image.fromarray(pixels[index, ..., [0, 1, 2] if pixels.shape[-1] > 2 else [0, 0, 0]].transpose(1, 2, 0))
        )
        pen = draw.Draw(tile)
        label = minibatch["labels"][index] if "labels" in minibatch else ""
        name = classes[int(label)] if classes and label != "" and int(label) >= 0 else label
        pen.text((0, height + 2), f"{sample}  {name}", "black")
        for x, y, across, down, kind in (
            minibatch["boxes"][index, : minibatch["count"][index]] if "boxes" in minibatch else ()
        ):
            left, top = (x - across / 2) * width, (y - down / 2) * height
            colour = f"hsl({int(kind) * 67 % 360}, 100%, 50%)"
            pen.rectangle((left, top, left + across * width, top + down * height), outline=colour, width=2)
            pen.text(
                (left + 3, top + 1), classes[int(kind)] if classes else "", "white", stroke_width=1, stroke_fill="black"
            )
        sheet.paste(tile, (_GAP + index % columns * step[0], _GAP + index // columns * step[1]))
    try:
        sheet.save(path)
    except (OSError, ValueError) as error:
        raise ArgumentError(f"{path} cannot be written: {error}.") from error
