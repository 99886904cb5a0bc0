"""Filling output pictures from their frames."""

import math

import numpy as np

from reader.support.dtypes import Array, Ids
from reader.support.extras import from_extra
from reader.transforms.images.frames import Frames

# From this much shrinking on, whole blocks are averaged first, since a blur's cost grows with its width.
_BLOCKS_FROM = 6
# That OpenCV takes at once.
_MOST_CHANNELS = 4


def resample(pixels: Array, frames: Frames, index: int, out: Array, *, nearest: bool = False) -> None:
    """From height x width x channels to channels x height x width. Shrinking blurs as a triangle filter does."""
    for first in range(0, len(out), _MOST_CHANNELS):
        group = slice(first, first + _MOST_CHANNELS)
        _resample(pixels[..., group], frames, index, out[group], nearest=nearest)


def _resample(pixels: Array, frames: Frames, index: int, out: Array, *, nearest: bool) -> None:
    cv2 = from_extra("cv2", "images")
    (a, b), (c, d) = frames.matrix[index].tolist()
    (left, top), (height, width) = frames.offset[index].tolist(), out.shape[1:]
    spans = []
    for across, down, start, length in ((a, b, left, pixels.shape[1]), (c, d, top, pixels.shape[0])):
        step = 1.0 if nearest else max(math.hypot(across, down), 1.0)
        ends = [start + across * x + down * y for x in (0, width) for y in (0, height)]
        first = min(max(math.floor(min(ends) - 2 * step), 0), length - 1)
        count = max(min(math.ceil(max(ends) + 2 * step), length) - first, 1)
        kept = max(round(count * 4 / step), 1) if step >= _BLOCKS_FROM else count
        spans.append((first, count, kept, math.sqrt(max((step * kept / count) ** 2 - 1, 0) / 6)))
    (x, columns, kept_columns, blur_x), (y, rows, kept_rows, blur_y) = spans
    part = pixels[y : y + rows, x : x + columns]
    if (kept_columns, kept_rows) != (columns, rows):
        part = cv2.resize(part, (kept_columns, kept_rows), interpolation=cv2.INTER_AREA)
    if max(blur_x, blur_y) > 0.1:
        taps = [2 * math.ceil(2 * blur) + 1 for blur in (blur_x, blur_y)]
        part = cv2.GaussianBlur(
            part, taps, sigmaX=max(blur_x, 0.01), sigmaY=max(blur_y, 0.01), borderType=cv2.BORDER_REPLICATE
        )
    # OpenCV counts from pixels' centres.
    shrunk = np.array([[kept_columns / columns], [kept_rows / rows]])
    matrix = np.array([[a, b, left - x + (a + b) / 2], [c, d, top - y + (c + d) / 2]]) * shrunk - [0, 0, 0.5]
    flags = (cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(part, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if out.flags.c_contiguous and len(out) > 1:
        cv2.split(warped, list(out))
    else:
        out[:] = warped.reshape(height, width, -1).transpose(2, 0, 1)
    (x, y), (right, bottom) = (
        np.ceil(np.maximum(ends[index], 0) - 0.5).astype(int).tolist() for ends in (frames.low, frames.high)
    )
    if x > 0 or y > 0 or right < width or bottom < height:
        out[:, :y] = out[:, bottom:] = out[:, :, :x] = out[:, :, right:] = 0


def shrink(images: Array, scale: int) -> Array:
    """By the mean of each block."""
    count, channels, height, width = images.shape
    cv2 = from_extra("cv2", "images")
    planes = cv2.resize(
        images.reshape(-1, width), (width // scale, count * channels * height // scale), interpolation=cv2.INTER_AREA
    )
    return np.asarray(planes).reshape(count, channels, height // scale, width // scale)


def shifts_of(frames: Frames) -> Ids:
    """For frames that only shift and mirror: the source column and row of the first pixel, and the step along a row."""
    step = frames.matrix[:, 0, 0]
    return np.stack([frames.offset[:, 0] + np.minimum(step, 0), frames.offset[:, 1], step], 1).astype(np.int64)
