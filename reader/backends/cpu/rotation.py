"""Resampling pictures that are rotated. `filtering` explains their axes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import int32, uint64

from reader.backends.cpu.filtering import Work, clear_around, filter_picture, shift
from reader.native.jit import kernel
from reader.support.dtypes import Array, Ids


class Scratch(NamedTuple):
    small: Array
    """Room for a source picture."""
    cells: Array
    shares: Array
    """For each axis and output pixel: the source pixel before it, and its share of the way to the next."""
    corners: Array
    """For each output pixel, the four stored values around it."""
    mixed: Array


@kernel
def rotated(
    images: Array, rows: Ids, out: Array, slots: Ids, maps: Array, shown: Array, work: Work, scratch: Scratch
) -> None:
    """Each is shrunk into `small` as far as its map would shrink it, and sampled bilinearly from there."""
    (planes, height, width), out_shape, channels = images.shape[1:4], out.shape[1:4], out.shape[4]
    small, cells, shares, corners, mixed = scratch
    for i in range(len(rows)):
        a, b, left, c, d, top = maps[i, 0], maps[i, 1], maps[i, 2], maps[i, 3], maps[i, 4], maps[i, 5]
        kept_width = width if work.nearest else math.ceil(width / max(math.hypot(a, b), 1.0))
        kept_height = height if work.nearest else math.ceil(height / max(math.hypot(c, d), 1.0))
        across, down, shape = width / kept_width, height / kept_height, (planes, kept_height, kept_width)
        picture, target, frame = images[rows[i]].reshape(-1), out[slots[i]].reshape(-1), (0.0, across, 0.0, down)
        if not shift(picture, (planes, height, width), small, shape, channels, frame, (0, 0, width, height)):
            filter_picture(picture, (planes, height, width), small, shape, channels, frame, work)
        for y in range(out_shape[1]):
            start = (left + a / 2 + b * (y + 0.5)) / across - 0.5, (top + c / 2 + d * (y + 0.5)) / down - 0.5
            _split(start[0], a / across, kept_width, work.nearest, cells[0, y], shares[0, y])
            _split(start[1], c / down, kept_height, work.nearest, cells[1, y], shares[1, y])
        right, below = channels * (kept_width > 1), kept_width * channels * (kept_height > 1)
        origins, lines = cells[0].reshape(-1), cells[1].reshape(-1)
        for j in range(len(origins)):
            origins[j] = origins[j] * right + lines[j] * below
        for plane in range(planes):
            for channel in range(channels):
                _fetch(small[plane * kept_height * kept_width * channels + channel :], origins, right, below, corners)
                own = target[plane * len(origins) * channels + channel :]
                _mix(corners, mixed, shares[0].reshape(-1), shares[1].reshape(-1), work.rounding, own, channels)
        clear_around(target, out_shape, channels, (shown[i, 0], shown[i, 1], shown[i, 2], shown[i, 3]))


@kernel
def _split(start: float, step: float, size: int, nearest: bool, cells: Array, shares: Array) -> None:
    """Evenly spaced coordinates, each as the pixel before it and its share of the way to the next."""
    real = shares.dtype.type
    first, stride, last, last_cell = real(start), real(step), real(size - 1), real(max(size - 2, 0))
    for i in range(len(cells)):
        at = min(max(first + real(int32(i)) * stride, real(0)), last)
        cell = min(np.floor(at), last_cell)
        cells[i], shares[i] = cell, np.floor(at - cell + real(0.5)) if nearest else at - cell


@kernel
def _fetch(picture: Array, origins: Array, right: int, below: int, corners: Array) -> None:
    """The one loop that cannot vectorise."""
    for i in range(len(origins)):
        upper, lower = uint64(origins[i]), uint64(origins[i] + below)
        four = picture[upper], picture[upper + uint64(right)], picture[lower], picture[lower + uint64(right)]
        corners[0, i], corners[1, i], corners[2, i], corners[3, i] = four


@kernel
def _mix(
    corners: Array, mixed: Array, rightwards: Array, downwards: Array, rounding: Any, out: Array, stride: int
) -> None:
    one = rightwards.dtype.type(1)
    for i in range(len(rightwards)):
        share, rest = rightwards[i], one - rightwards[i]
        upper, lower = rest * corners[0, i] + share * corners[1, i], rest * corners[2, i] + share * corners[3, i]
        mixed[i] = (one - downwards[i]) * upper + downwards[i] * lower + rounding
    for i in range(len(rightwards)):
        out[uint64(i * stride)] = mixed[i]
