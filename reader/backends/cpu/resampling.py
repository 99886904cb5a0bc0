"""Filling output pictures from their frames."""

import numpy as np

from reader.backends.cpu import filtering, rotation
from reader.native.addresses import TILE
from reader.support.dtypes import FLOAT32, FLOAT64, Array, Ids
from reader.support.extras import from_extra
from reader.transforms.image.frames import Frames

# Values that are filtered at once along a line. More would push a photograph's band out of the cache.
_BAND = 96


class Resampler:
    """For some frames, and an `out` of samples x planes x height x width x channels."""

    def __init__(self, frames: Frames, out: Array, *, nearest: bool) -> None:
        self._out, (_, planes, height, width, channels) = out, out.shape
        edges = np.ceil(np.concatenate([frames.low, frames.high], 1) - 0.5)
        self._shown = edges.clip(0, [width, height] * 2).astype(np.int64)
        maps, sizes = np.concatenate([frames.matrix, frames.offset[..., None]], 2).reshape(-1, 6), frames.source_size
        self._turns = bool(maps[:, [1, 3]].any())
        self._frames = maps if self._turns else np.ascontiguousarray(maps[:, [2, 0, 5, 4]])
        real, widest = FLOAT64 if out.dtype == FLOAT64 else FLOAT32, max(width, int(sizes[:, 0].max()))
        # A turned picture is first filtered whole.
        longest = int(max(height, width, sizes.max() * self._turns))
        taps = 3 * int(max(np.abs(frames.matrix).max() * max(height, width), sizes.max())) + 5 * longest
        across, down = (
            filtering.Axis(np.empty(longest + 1, np.int64), np.empty(taps, np.int64), np.empty(taps, real))
            for _ in range(2)
        )
        length, band = widest * channels + TILE, -(-_BAND // channels // TILE) * TILE
        # Zeros, since stale bits in the spare band could be slow subnormal numbers.
        lines, (columns, filtered) = np.zeros((TILE, length), real), np.zeros((2, length, band), real)
        rounding = real.type(0.5 * (out.dtype.kind == "u"))
        self._work = filtering.Work(across, down, lines, columns, filtered, rounding, nearest)
        if self._turns:
            small = np.empty(int(sizes.prod(1).max()) * planes * channels, out.dtype)
            cells, shares = np.empty((2, height, width), np.int32), np.empty((2, height, width), real)
            values = np.empty((5, height * width), out.dtype)
            self._scratch = rotation.Scratch(small, cells, shares, values[:4], values[4])

    def fill(self, images: Array, rows: Ids, slots: Ids, first: int = 0) -> None:
        """By the frames from `first` on. `images` are contiguous, and have the axes of `out`."""
        images = images.view()
        images.flags.writeable = False  # Or else the kernels are compiled once for each kind.
        arguments = images, rows, self._out, slots, self._frames[first:], self._shown[first:], self._work
        if self._turns:
            rotation.rotated(*arguments, self._scratch)
        else:
            filtering.upright(*arguments)


def shrink(images: Array, scale: int) -> Array:
    """By the mean of each block. Channels are last."""
    count, height, width, channels = images.shape
    cv2, size = from_extra("cv2", "images"), (width // scale, count * height // scale)
    lines = cv2.resize(images.reshape(-1, width, channels), size, interpolation=cv2.INTER_AREA)
    return np.asarray(lines).reshape(count, height // scale, width // scale, channels)
