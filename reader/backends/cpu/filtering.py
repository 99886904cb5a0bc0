"""The compiled part of resampling.

A picture is planes x lines x values, where a line holds `channels` values for each pixel. So channels first are
several planes of one channel, and channels last are one plane of several.

Filtering down the lines vectorises, and filtering along them does not. So a band of lines is filtered down,
transposed, filtered down again and transposed back.
"""

import math
from typing import Any, NamedTuple

from numpy import uint64

from reader.native.addresses import TILE, element, move, prefetch_run, transpose_tile
from reader.native.jit import inline, kernel
from reader.support.dtypes import Array, Ids

_BELL_WIDENING = 0.118


class Axis(NamedTuple):
    """Output pixel i is the sum of `weights * pixels[indices]` from `ends[i]` to `ends[i + 1]`, an even count."""

    ends: Array
    indices: Array
    weights: Array


class Work(NamedTuple):
    across: Axis
    down: Axis
    lines: Array
    """TILE lines, as long as the source's or the output's."""
    columns: Array
    """The band transposed: a row for each value of a source line, with a lane for each line."""
    filtered: Array
    """The same for an output line."""
    rounding: Any
    nearest: bool


@kernel
def _weigh(axis: Axis, start: float, scale: float, count: int, size: int, nearest: bool) -> None:
    """Bilinear, and widened where it shrinks. Past the picture, its edge is repeated."""
    # A wide triangle lets fine stripes through, so it turns into a bell of the same variance.
    bell = min(max(abs(scale) - 1, 0.0), 1.0)
    (ends, indices, weights), support, taps = axis, max(abs(scale), 1.0) * (1 + _BELL_WIDENING * bell), 0
    for i in range(count):
        centre, total = min(max(start + scale * (i + 0.5) - 0.5, 0.0), size - 1.0), 0.0
        first = math.floor(centre + 0.5) if nearest else max(math.floor(centre - support) + 1, 0)
        ends[i] = taps
        for pixel in range(first, first + 1 if nearest else min(math.ceil(centre + support), size)):
            near = 1 - abs(pixel - centre) / support
            weight = near + bell * (near * near * (3 - 2 * near) - near)
            indices[taps], weights[taps] = pixel, weight
            total, taps = total + weights[taps], taps + 1
        if taps % 2:  # Halved, since a weight of zero would spread a NaN.
            weights[taps - 1] /= 2
            indices[taps], weights[taps], taps = indices[taps - 1], weights[taps - 1], taps + 1
        for tap in range(ends[i], taps):
            weights[tap] /= total
    ends[count] = taps


@inline
def _blend(values: Array, origin: int, stride: int, axis: Axis, i: int, out: Array, at: int, length: int) -> None:
    ends, indices, weights = axis
    target = uint64(at)
    for tap in range(ends[i], ends[i + 1], 2):
        one, other = uint64(origin + indices[tap] * stride), uint64(origin + indices[tap + 1] * stride)
        first, second = weights[tap], weights[tap + 1]
        if tap == ends[i]:
            for j in range(uint64(length)):
                out[target + j] = first * values[one + j] + second * values[other + j]
        else:
            for j in range(uint64(length)):
                out[target + j] += first * values[one + j] + second * values[other + j]


@kernel
def filter_picture(
    picture: Array, shape: Any, out: Array, out_shape: Any, channels: int, frame: Any, work: Work
) -> None:
    """Both pictures are flat. `frame` is the start and the step across, and then down."""
    across, down, lines, columns, filtered, rounding, nearest = work
    (planes, height, width), (_, out_height, out_width) = shape, out_shape
    _weigh(across, frame[0], frame[1], out_width, width, nearest)
    _weigh(down, frame[2], frame[3], out_height, height, nearest)
    ends, indices, lanes, pitch = across.ends, across.indices, columns.shape[1], lines.shape[1]
    left = min(indices[0], indices[ends[out_width - 1]]) * channels
    span = (max(indices[ends[1] - 1], indices[ends[out_width] - 1]) + 1) * channels - left
    length, stride = out_width * channels, width * channels
    flat_lines, flat_columns, flat_filtered = lines.reshape(-1), columns.reshape(-1), filtered.reshape(-1)
    for band in range(0, planes * out_height, lanes):
        stop = min(band + lanes, planes * out_height)
        for tile in range(band, stop, TILE):
            for line in range(tile, min(tile + TILE, stop)):
                plane, y = divmod(line, out_height)
                _blend(
                    picture, plane * height * stride + left, stride, down, y, flat_lines, (line - tile) * pitch, span
                )
            for j in range(0, span, TILE):
                transpose_tile(columns, j * lanes + tile - band, lanes, lines, j, pitch)
        for x in range(out_width):
            size = channels * lanes
            _blend(flat_columns, -left * lanes, size, across, x, flat_filtered, x * size, size)
        for tile in range(band, stop, TILE):
            for j in range(0, length, TILE):
                transpose_tile(lines, j, pitch, filtered, j * lanes + tile - band, lanes)
            for line in range(tile, min(tile + TILE, stop)):
                found, target = lines[line - tile], out[line * length :]
                for j in range(length):
                    target[j] = found[j] + rounding


@inline
def shift(picture: Array, shape: Any, out: Array, out_shape: Any, channels: int, frame: Any, shown: Any) -> bool:
    """Copy the part that is `shown`, if the frame only moves and mirrors whole pixels, and it is all there."""
    (planes, height, width), (_, out_height, out_width), (x, y, right, bottom) = shape, out_shape, shown
    if abs(frame[1]) != 1 or abs(frame[3]) != 1 or frame[0] % 1 or frame[2] % 1:
        return False
    step, down = int(frame[1]), int(frame[3])
    left = int(frame[0]) + (x if step > 0 else -right)
    top, count = int(frame[2]) + (y if down > 0 else -bottom), (right - x) * channels
    if left < 0 or top < 0 or left + right - x > width or top + bottom - y > height:
        return False
    for plane in range(planes):
        for line in range(bottom - y):
            origin = ((plane * height + top + line) * width + left) * channels
            at = ((plane * out_height + (y + line if down > 0 else bottom - 1 - line)) * out_width + x) * channels
            prefetch_run(picture.ctypes.data + (origin + 8 * width * channels) * out.itemsize, count * out.itemsize)
            if step > 0:
                move(element(out, at), element(picture, origin), count * out.itemsize)
            elif channels == 1:
                _mirror(picture, origin + count, out, at, count, 1)
            elif channels == 3:
                _mirror(picture, origin + count, out, at, right - x, 3)
            else:
                _mirror(picture, origin + count, out, at, right - x, channels)
    return True


@inline
def _mirror(picture: Array, end: int, out: Array, at: int, pixels: int, channels: int) -> None:
    """It vectorises where `channels` is a constant."""
    for x in range(pixels):
        for channel in range(channels):
            out[uint64(at + x * channels + channel)] = picture[uint64(end - (x + 1) * channels + channel)]


@inline
def clear_around(out: Array, out_shape: Any, channels: int, shown: Any) -> None:
    (planes, height, width), (x, y, right, bottom) = out_shape, shown
    for line in range(planes * height if (x, y, right, bottom) != (0, 0, width, height) else 0):
        values = out[line * width * channels : (line + 1) * width * channels]
        inside = y <= line % height < bottom
        values[: x * channels if inside else 0] = 0
        values[right * channels if inside else 0 :] = 0


@kernel
def upright(images: Array, rows: Ids, out: Array, slots: Ids, frames: Array, shown: Array, work: Work) -> None:
    """Both are samples x planes x height x width x channels. `shown` is left, top, right and bottom; the rest is 0."""
    shape, out_shape, channels = images.shape[1:4], out.shape[1:4], out.shape[4]
    for i in range(len(rows)):
        picture, target = images[rows[i]].reshape(-1), out[slots[i]].reshape(-1)
        frame = frames[i, 0], frames[i, 1], frames[i, 2], frames[i, 3]
        part = shown[i, 0], shown[i, 1], shown[i, 2], shown[i, 3]
        if part[0] < part[2] and not shift(picture, shape, target, out_shape, channels, frame, part):
            filter_picture(picture, shape, target, out_shape, channels, frame, work)
        clear_around(target, out_shape, channels, part)
