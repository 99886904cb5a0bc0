"""darknet's changes of hue, saturation and exposure."""

import numpy as np

from reader.errors import DataError
from reader.native.jit import inline, kernel
from reader.support.dtypes import Array
from reader.transforms.images.frames import ImageTransform, either_way, in_range


class Recolor(ImageTransform):
    """Turns the hue by up to `hue` of the circle, and scales the other two by up to their factors, either way."""

    draws = 5

    def __init__(self, hue: float = 0, saturation: float = 1, exposure: float = 1) -> None:
        self._hue = in_range("hue", hue, 0, 1)
        self._factors = (
            in_range("saturation", saturation or 1, 0.01, 100),
            in_range("exposure", exposure or 1, 0.01, 100),
        )

    def paint(self, images: Array, draws: Array) -> None:
        """In place, on samples x channels x height x width. Integers run to 255, and floats to 1."""
        saturation, exposure = either_way(self._factors[0], draws[:, 1:3]), either_way(self._factors[1], draws[:, 3:])
        whole = images.dtype.kind == "u"
        if not whole and images.size and not -1e-3 <= images.min() <= images.max() <= 1.001:
            raise DataError(f"Recolor takes floats from 0 to 1, but found {images.min()} to {images.max()}. Use uint8.")
        changes = np.stack([6 * self._hue * (2 * draws[:, 0] - 1), saturation, exposure], 1)
        _paint(images, changes, 255.0 if whole else 1.0, 0.5 * whole)


@inline
def _channel(sector: float, hue: float, value: float, chroma: float) -> float:
    turned = sector + hue
    turned -= 6 * np.floor(turned / 6)
    return value - chroma * max(0.0, min(turned, 4 - turned, 1.0))


@kernel
def _paint(images: Array, changes: Array, top: float, rounding: float) -> None:
    green, blue = min(1, images.shape[1] - 1), min(2, images.shape[1] - 1)
    for i in range(len(images)):
        turn, saturation, exposure = changes[i, 0], changes[i, 1], changes[i, 2]
        for y in range(images.shape[2]):
            for x in range(images.shape[3]):
                r, g, b = float(images[i, 0, y, x]), float(images[i, green, y, x]), float(images[i, blue, y, x])
                value = max(r, g, b)
                chroma = value - min(r, g, b)
                rise = g - b if value == r else 2 * chroma + b - r if value == g else 4 * chroma + r - g
                hue = rise / max(chroma, 1e-30) + turn
                value, chroma = value * exposure, chroma * saturation * exposure
                images[i, 0, y, x] = max(0.0, min(_channel(5.0, hue, value, chroma), top)) + rounding
                images[i, green, y, x] = max(0.0, min(_channel(3.0, hue, value, chroma), top)) + rounding
                images[i, blue, y, x] = max(0.0, min(_channel(1.0, hue, value, chroma), top)) + rounding
