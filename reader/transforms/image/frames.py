"""Where each output picture lies in its source. Coordinates are (x, y), and pixel i covers [i, i + 1)."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from reader.errors import ArgumentError
from reader.support.arguments import whole_number
from reader.support.dtypes import Array

Size: TypeAlias = int | Sequence[int]
"""One side, or (height, width)."""

_LONGEST_SIDE = 32_000
_EVERYWHERE = 1e9


class Frames:
    """For each of many samples: `source = matrix @ output + offset`, the output's size, and its unpadded part."""

    def __init__(self, sizes: Array) -> None:
        """`sizes` holds (height, width)."""
        count = len(sizes)
        self.source_size = self.size = sizes[:, ::-1].astype(float)
        self.matrix, self.offset = np.tile(np.eye(2), (count, 1, 1)), np.zeros((count, 2))
        self.low, self.high = np.full((count, 2), -_EVERYWHERE), np.full((count, 2), _EVERYWHERE)

    def window(self, corner: Any, extent: Any, size: Any) -> None:
        """Show the rectangle at `corner` in a picture of `size`. A negative extent mirrors."""
        scale, corner = np.broadcast_to(extent / size, self.size.shape), np.broadcast_to(corner, self.size.shape)
        self.offset = self.offset + self.matrix[..., 0] * corner[:, :1] + self.matrix[..., 1] * corner[:, 1:]
        self.matrix = self.matrix * scale[:, None]
        ends = (self.low - corner) / scale, (self.high - corner) / scale
        self.low, self.high = np.minimum(*ends), np.maximum(*ends)
        self.size = np.broadcast_to(size, self.size.shape).astype(float)

    def crop(self, corner: Array, size: Array) -> None:
        """Crop at `corner`. Any part outside the picture is zero."""
        self.low = np.where(corner < 0, np.maximum(self.low, 0), self.low)
        self.high = np.where(corner + size > self.size, np.minimum(self.high, self.size), self.high)
        self.window(corner, size, size)

    def rotate(self, angles: Array) -> None:
        """Rotate about the picture's centre. This cannot follow a crop that pads."""
        cos, sin, centre = np.cos(angles), np.sin(angles), self.size / 2
        rotation = np.stack([np.stack([cos, -sin], 1), np.stack([sin, cos], 1)], 1)
        self.offset = self.offset + np.einsum(
            "nij,nj->ni", self.matrix, centre - np.einsum("nij,nj->ni", rotation, centre)
        )
        self.matrix = self.matrix @ rotation

    def moved_boxes(self, boxes: Array) -> tuple[Array, Array]:
        """Slots of (x, y, width, height, class) around what is left of each box, with no gap; and their count."""
        (a, b), (c, d) = self.matrix.transpose(1, 2, 0)
        inverse = np.stack([np.stack([d, -b], 1), np.stack([-c, a], 1)], 1) / (a * d - b * c)[:, None, None]
        size = self.source_size[:, None]
        centre = np.einsum("nij,nsj->nsi", inverse, boxes[..., :2] * size - self.offset[:, None])
        half = np.einsum("nij,nsj->nsi", np.abs(inverse), boxes[..., 2:4] * size / 2)
        low = np.maximum(centre - half, np.maximum(self.low, 0)[:, None]) / self.size[:, None]
        high = np.minimum(centre + half, np.minimum(self.high, self.size)[:, None]) / self.size[:, None]
        kept = (high - low > 1e-6).all(axis=-1)
        moved = np.concatenate([(low + high) / 2, high - low, boxes[..., 4:]], axis=-1) * kept[..., None]
        return np.take_along_axis(moved, np.argsort(~kept, kind="stable")[..., None], 1).astype(np.float32), kept.sum(1)


def as_size(size: Any) -> Array:
    """Convert one side, or (height, width), to (width, height)."""
    sides = size if np.shape(size) == (2,) else (size, size)
    return np.array([whole_number("size", side, 1, _LONGEST_SIDE) for side in sides[::-1]], float)


def in_range(name: str, value: Any, least: float, most: float) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ArgumentError(f"{name}={value!r} must be a number from {least:g} to {most:g}.")
    return float(value)


def between(name: str, ends: Any, least: float, most: float) -> tuple[float, float]:
    if not isinstance(ends, Sequence) or len(ends) != 2:
        raise ArgumentError(f"{name}={ends!r} must be (least, most).")
    low = in_range(name, ends[0], least, most)
    return low, in_range(name, ends[1], low, most)


def either_way(factor: float, draws: Array) -> Array:
    """Draw a factor as darknet does: between 1 and `factor`, or half of the time the reciprocal of that."""
    scale: Array = 1 + (factor - 1) * draws[:, 0]
    return np.where(draws[:, 1] < 0.5, scale, 1 / scale)
