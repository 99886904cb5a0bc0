"""Resizing, cropping and flipping. Sizes are one side, or (height, width)."""

from collections.abc import Sequence

import numpy as np

from reader.support.arguments import flag, whole_number
from reader.support.dtypes import Array
from reader.transforms.image.base import GeometricTransform
from reader.transforms.image.frames import Frames, Size, as_size, between, either_way, in_range
from reader.transforms.image.ops import ShiftRule


class Resize(GeometricTransform):
    """Resize images.

    Parameters
    ----------
    size : int or (int, int)
        (height, width), or the length of the shorter side, which keeps the aspect ratio.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, Resize, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": Resize(10)}).GetMinibatch()["features"].shape
    (1, 3, 10, 15)
    """

    def __init__(self, size: Size) -> None:
        self._size, self._shorter = as_size(size), not hasattr(size, "__len__")

    def move(self, frames: Frames, draws: Array) -> None:
        size = np.floor(frames.size * self._size / frames.size.min(1, keepdims=True)) if self._shorter else self._size
        frames.window(0.0, frames.size, size)


class CenterCrop(GeometricTransform):
    """Crop the centre of images. A smaller image is padded with zeros.

    Parameters
    ----------
    size : int or (int, int)
        The side of a square output, or (height, width).

    Examples
    --------
    >>> import numpy as np
    >>> from reader import CenterCrop, DataReader, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": CenterCrop(16)}).GetMinibatch()["features"].shape
    (1, 3, 16, 16)
    """

    pads = True

    def __init__(self, size: Size) -> None:
        self._size = as_size(size)

    def move(self, frames: Frames, draws: Array) -> None:
        frames.crop(np.round((frames.size - self._size) / 2), self._size)


class PaddedCrop(GeometricTransform):
    """Pad images with zeros, then crop them at a random position.

    Parameters
    ----------
    padding : int
        The pixels to add on each side.
    size : int or (int, int), optional
        The side of a square output, or (height, width). By default the image's own size.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, PaddedCrop, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": PaddedCrop(4)}).GetMinibatch()["features"].shape
    (1, 3, 20, 30)
    """

    draws, pads = 2, True

    def __init__(self, padding: int, size: Size | None = None) -> None:
        self._padding, self.size = whole_number("padding", padding, 0, 10_000), None if size is None else as_size(size)

    def move(self, frames: Frames, draws: Array) -> None:
        size = frames.size if self.size is None else self.size
        room = frames.size + 2 * self._padding - size
        frames.crop(np.floor(draws * (np.abs(room) + 1)) * np.sign(room) - self._padding, size)

    def shift_rule(self, size: Sequence[int]) -> ShiftRule:
        out, padding = size if self.size is None else self.size.astype(int).tolist(), self._padding
        return ShiftRule(out, (-padding, -padding), [side + 2 * padding - kept for side, kept in zip(size, out)])


class RandomCrop(PaddedCrop):
    """Crop images at a random position. A smaller image is padded with zeros.

    Parameters
    ----------
    size : int or (int, int)
        The side of a square output, or (height, width).

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, RandomCrop, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": RandomCrop(16)}).GetMinibatch()["features"].shape
    (1, 3, 16, 16)
    """

    def __init__(self, size: Size) -> None:
        super().__init__(0, size)


class RandomResizedCrop(GeometricTransform):
    """Crop a random part of each image, and resize it.

    Parameters
    ----------
    size : int or (int, int)
        The side of a square output, or (height, width).
    scale : (float, float)
        The least and greatest share of the image's area to crop.
    ratio : (float, float)
        The least and greatest width over height of the crop.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, RandomResizedCrop, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": RandomResizedCrop(16)}).GetMinibatch()["features"].shape
    (1, 3, 16, 16)
    """

    _TRIES = 10
    draws = 2 + 2 * _TRIES

    def __init__(
        self, size: Size, scale: tuple[float, float] = (0.08, 1), ratio: tuple[float, float] = (3 / 4, 4 / 3)
    ) -> None:
        self._size, self._scale, self._ratio = (
            as_size(size),
            between("scale", scale, 1e-6, 1),
            between("ratio", ratio, 1e-3, 1e3),
        )

    def move(self, frames: Frames, draws: Array) -> None:
        (least, most), (narrowest, widest), whole = self._scale, self._ratio, frames.size
        area = whole.prod(1, keepdims=True) * (least + (most - least) * draws[:, 2::2])
        ratio = narrowest * (widest / narrowest) ** draws[:, 3::2]
        tries = np.maximum(np.round(np.sqrt(np.stack([area * ratio, area / ratio], -1))), 1)
        fits = (tries <= whole[:, None]).all(-1)
        # If no try fits: the largest crop of an allowed shape, in the centre.
        largest = np.maximum(np.round(np.minimum(whole, whole[:, ::-1] * [widest, 1 / narrowest])), 1)
        found = fits.any(1, keepdims=True)
        extent = np.where(found, tries[np.arange(len(whole)), fits.argmax(1)], largest)
        frames.window(np.floor(np.where(found, draws[:, :2], 0.5) * (whole - extent + 1)), extent, self._size)


class SideCrop(GeometricTransform):
    """CNTK's crop: a square of a share of the shorter side, in the centre or anywhere, resized to `size`."""

    draws = 3

    def __init__(self, size: Size, shares: tuple[float, float], *, anywhere: bool) -> None:
        self._size, self._shares, self._anywhere = as_size(size), between("sideRatio", shares, 1e-6, 1), anywhere

    def move(self, frames: Frames, draws: Array) -> None:
        share = self._shares[0] + (self._shares[1] - self._shares[0]) * draws[:, 2:]
        side = np.maximum(np.round(frames.size.min(1, keepdims=True) * share), 1)
        room = frames.size - side
        frames.window(np.floor(draws[:, :2] * (room + 1) if self._anywhere else room / 2), side, self._size)


class DarknetCrop(GeometricTransform):
    """Stretch, zoom, rotate and crop images at random, as darknet's classifiers do.

    Where the crop reaches past the image, its edge is repeated.

    Parameters
    ----------
    size : int
        The side of the square output.
    min_size, max_size : int, optional
        The range that the shorter side is zoomed to. By default from `size` to twice that.
    angle : float
        The greatest rotation either way, in degrees.
    aspect : float
        The greatest factor by which the width is stretched or squeezed.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DarknetCrop, DataReader, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": DarknetCrop(16)}).GetMinibatch()["features"].shape
    (1, 3, 16, 16)
    """

    draws = 6

    def __init__(
        self, size: int, min_size: int | None = None, max_size: int | None = None, angle: float = 0, aspect: float = 1
    ) -> None:
        self._size = as_size(whole_number("size", size, 1))
        self._least = whole_number("min_size", size if min_size is None else min_size, 1)
        self._most = whole_number("max_size", 2 * size if max_size is None else max_size, self._least)
        self.angle, self._aspect = in_range("angle", angle, 0, 180), in_range("aspect", aspect or 1, 0.01, 100)
        self.turns = bool(self.angle)

    def move(self, frames: Frames, draws: Array) -> None:
        stretched = frames.size * np.stack([either_way(self._aspect, draws), np.ones(len(draws))], 1)
        shorter = self._least + np.floor(draws[:, 2:3] * (self._most - self._least + 1))
        zoomed = stretched * shorter / stretched.min(1, keepdims=True)
        if self.angle:
            frames.rotate(np.radians(self.angle) * (2 * draws[:, 3] - 1))
        frames.window(0.0, frames.size, zoomed)
        room = zoomed - self._size
        frames.window(room / 2 + np.maximum(room, 0) * (draws[:, 4:] - 0.5), self._size, self._size)


class Jitter(GeometricTransform):
    """Move each edge of an image in or out at random, then resize it, as darknet's detectors do.

    Parameters
    ----------
    size : int or (int, int)
        The side of a square output, or (height, width).
    amount : float
        The furthest that an edge moves, as a share of the image's width or height. At most 0.49.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, Jitter, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": Jitter(16)}).GetMinibatch()["features"].shape
    (1, 3, 16, 16)
    """

    draws = 4

    def __init__(self, size: Size, amount: float = 0.2) -> None:
        self._size, self._amount = as_size(size), in_range("amount", amount, 0, 0.49)

    def move(self, frames: Frames, draws: Array) -> None:
        near, far = (
            np.trunc(np.floor(frames.size * self._amount) * (2 * part - 1)) for part in (draws[:, :2], draws[:, 2:])
        )
        frames.window(near, frames.size - near - far, self._size)


class Flip(GeometricTransform):
    """Mirror images at random.

    Parameters
    ----------
    p : float
        The probability that an image is mirrored.
    vertical : bool
        Whether to swap top and bottom instead of left and right.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, Flip, sources
    >>> data = sources.arrays(features=np.array([[[1, 2, 3], [4, 5, 6]]], np.uint8))
    >>> DataReader(data, 1, transforms={"features": Flip(p=1)}).GetMinibatch()["features"].tolist()
    [[[3, 2, 1], [6, 5, 4]]]
    """

    draws = 1

    def __init__(self, p: float = 0.5, *, vertical: bool = False) -> None:
        self._p, self.vertical = in_range("p", p, 0, 1), flag("vertical", vertical)

    def move(self, frames: Frames, draws: Array) -> None:
        flipped = (draws < self._p) & [not self.vertical, self.vertical]
        frames.window(frames.size * flipped, np.where(flipped, -frames.size, frames.size), frames.size)

    def shift_rule(self, size: Sequence[int]) -> ShiftRule | None:
        return None if self.vertical else ShiftRule(size, mirror=self._p)
