"""darknet's changes of hue, saturation and exposure."""

from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.native.jit import inline, kernel
from reader.schema import Stream
from reader.support.dtypes import Array
from reader.transforms.base import BindContext
from reader.transforms.image.base import ImageTransform
from reader.transforms.image.frames import either_way, in_range
from reader.transforms.image.ops import RESAMPLED_TYPES, Colour
from reader.transforms.ops import Copy, Op


class Recolor(ImageTransform):
    """Change the hue, saturation and exposure of images at random, as darknet does. Floats must run from 0 to 1.

    Parameters
    ----------
    hue : float
        The greatest shift either way, as a share of the colour circle.
    saturation, exposure : float
        The greatest factor by which each is multiplied or divided.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, Recolor, sources
    >>> data = sources.arrays(features=np.zeros((1, 3, 20, 30), np.uint8))
    >>> DataReader(data, 1, transforms={"features": Recolor(hue=0.1)}).GetMinibatch()["features"].shape
    (1, 3, 20, 30)
    """

    draws = 5

    def __init__(self, hue: float = 0, saturation: float = 1, exposure: float = 1) -> None:
        self._hue = in_range("hue", hue, 0, 1)
        self._factors = (
            in_range("saturation", saturation or 1, 0.01, 100),
            in_range("exposure", exposure or 1, 0.01, 100),
        )

    def bind(self, stream: Stream, context: BindContext) -> Op:
        if context.kind.role == "mask":
            return Copy(stream, stream)
        channels, _, last = self.image_shape(stream, context.kind)
        if stream.dtype.name not in RESAMPLED_TYPES or channels not in (1, 3):
            raise ArgumentError(
                f"Recolor needs one channel or three, of uint8, float32 or float64, but there is {stream}."
            )
        return Colour(stream, self.paint, self.draws, context.image_transforms_before, last)

    def paint(self, images: Array, draws: Array) -> None:
        """In place, on samples x planes x height x width x channels. Integers run to 255, and floats to 1."""
        saturation, exposure = either_way(self._factors[0], draws[:, 1:3]), either_way(self._factors[1], draws[:, 3:])
        whole = images.dtype.kind == "u"
        if not whole and images.size and not -1e-3 <= images.min() <= images.max() <= 1.001:
            raise DataError(f"Recolor takes floats from 0 to 1, but found {images.min()} to {images.max()}. Use uint8.")
        changes = np.stack([6 * self._hue * (2 * draws[:, 0] - 1), saturation * exposure, exposure], 1)
        real = np.promote_types(images.dtype, np.float32)
        limits = real.type(255 if whole else 1), real.type(0.5 * whole)
        _paint(images.reshape(len(images), images.shape[1], -1), images.shape[4], changes.astype(real), limits)


@inline
def _channel(turned: Any, value: Any, chroma: Any, limits: Any, real: Any) -> Any:
    turned -= real(6) * np.floor(turned * real(1 / 6))
    shade = value - chroma * max(real(0), min(turned, real(4) - turned, real(1)))
    return max(real(0), min(shade, limits[0])) + limits[1]


@inline
def _painted(red: Any, green: Any, blue: Any, change: Any, limits: Any, real: Any) -> tuple[Any, Any, Any]:
    r, g, b = real(red), real(green), real(blue)
    value = max(r, g, b)
    chroma = value - min(r, g, b)
    rise = g - b if value == r else real(2) * chroma + b - r if value == g else real(4) * chroma + r - g
    hue, value, chroma = rise / max(chroma, real(1e-30)) + change[0], value * change[2], chroma * change[1]
    return (
        _channel(hue + real(5), value, chroma, limits, real),
        _channel(hue + real(3), value, chroma, limits, real),
        _channel(hue + real(1), value, chroma, limits, real),
    )


@kernel
def _paint_planes(red: Array, green: Array, blue: Array, change: Any, limits: Any) -> None:
    """Recolour three planes. It is a kernel of its own, since it vectorises only if they seem separate arrays."""
    for j in range(len(red)):
        red[j], green[j], blue[j] = _painted(red[j], green[j], blue[j], change, limits, type(limits[0]))


@kernel
def _paint(images: Array, channels: int, changes: Array, limits: Any) -> None:
    """A loop for each layout, so that each vectorises."""
    real = changes.dtype.type
    for i in range(len(images)):
        change, first = (changes[i, 0], changes[i, 1], changes[i, 2]), images[i, 0]
        if channels == 3:
            for j in range(len(first) // 3):
                r, g, b = first[3 * j], first[3 * j + 1], first[3 * j + 2]
                first[3 * j], first[3 * j + 1], first[3 * j + 2] = _painted(r, g, b, change, limits, real)
        elif images.shape[1] == 3:
            _paint_planes(first, images[i, 1], images[i, 2], change, limits)
        else:
            for j in range(len(first)):
                first[j] = _painted(first[j], first[j], first[j], change, limits, real)[0]
