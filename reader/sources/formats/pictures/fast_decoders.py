"""Decoders for ordinary JPEGs and PNGs, which give Pillow's pixels faster and release the GIL."""

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from reader.support.dtypes import Array
from reader.support.extras import from_extra

# Eight bits of grey or RGB, and straight after the header the pixels.
_PLAIN_PNG = re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR(.{8})\x08([\0\x02]).{11}IDAT", re.DOTALL)


class FastDecoder(NamedTuple):
    """The size of an image, and a function that decodes it."""

    size: tuple[int, int]
    """Height and width, as stored."""
    decode: Callable[[], Array | None]
    """None if the decoder refuses, as it also does harmless oddities that cameras write."""


def fast_decoder(content: bytes, mode: str) -> FastDecoder | None:
    if mode in ("rgb", "bgr") and content.startswith(b"\xff\xd8\xff"):
        with suppress(ValueError, KeyError):
            height, width, colours, _ = from_extra("simplejpeg", "images").decode_jpeg_header(content)
            return FastDecoder((height, width), partial(_jpeg, content, mode)) if colours in ("YCbCr", "Gray") else None
    if (found := _PLAIN_PNG.match(content)) and (mode in ("rgb", "bgr") or found[2] == b"\0"):
        width, height = struct.unpack(">II", found[1])
        return FastDecoder((height, width), partial(_png, content, mode))
    return None


def _jpeg(content: bytes, mode: str) -> Array | None:
    with suppress(ValueError):
        pixels: Array = from_extra("simplejpeg", "images").decode_jpeg(content, mode.upper())
        return pixels
    return None


def _png(content: bytes, mode: str) -> Array | None:
    cv2 = from_extra("cv2", "images")
    colours = {"rgb": cv2.IMREAD_COLOR_RGB, "bgr": cv2.IMREAD_COLOR}.get(mode, cv2.IMREAD_GRAYSCALE)
    with suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), colours | cv2.IMREAD_IGNORE_ORIENTATION)
        return None if pixels is None else np.atleast_3d(pixels)
    return None
