"""One image file to upright pixels, as Pillow shows it."""

import functools
import io
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from reader.dtypes import Array
from reader.errors import DataError, ReaderError
from reader.extras import from_extra

MOST_PIXELS = 80_000_000
# Pillow knows these, but they are no still pictures, or it would run another program on them.
_NO_STILLS = {"EPS", "PDF", "MPEG", "HDF5", "BUFR", "GRIB", "WMF"}
_ORIENTATION = 0x0112


@functools.cache
def _pillow() -> tuple[Any, tuple[str, ...]]:
    image = from_extra("PIL.Image", "images")
    image.init()
    return image, tuple(
        sorted((name for name in image.OPEN if name not in _NO_STILLS), key=lambda name: name != "JPEG")
    )


@functools.cache
def _suffixes() -> frozenset[str]:
    return frozenset(suffix for suffix, name in _pillow()[0].registered_extensions().items() if name in _pillow()[1])


def is_image(path: Path) -> bool:
    """One that is named like an image counts even if it is damaged, so that it is reported and not passed over."""
    if path.name.startswith("."):
        return False
    if path.suffix.lower() in _suffixes():
        return True
    try:
        with warnings.catch_warnings(action="ignore"), _pillow()[0].open(path, formats=_pillow()[1]):
            return True
    except (OSError, ValueError):
        return False


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ReaderError:
        raise
    except Exception as error:  # Pillow's many decoders raise many kinds.
        reason = "it is in no format that Pillow reads" if "cannot identify" in str(error) else error
        raise DataError(f"{path} cannot be read as an image: {reason}. Mend or remove it.") from error


@functools.lru_cache(maxsize=16)
def _archive(path: str, _process: int, _changed: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def file_bytes(path: str) -> bytes:
    """`a.zip@/b.jpg` is a member of an archive."""
    archive, marker, member = path.partition(".zip@")
    with _naming(path):
        if not marker:
            return Path(path).read_bytes()
        archive += ".zip"
        return _archive(archive, os.getpid(), os.stat(archive).st_mtime_ns).read(member.replace("\\", "/").lstrip("/"))


class Picture:
    """Its size is known before it is decoded. `mode` is "rgb", "bgr", "grey", or "mask" for values as stored."""

    def __init__(self, path: str, mode: str) -> None:
        self.path, self._mode, self._content = path, mode, file_bytes(path)
        with _naming(path):
            self._image = image = _pillow()[0].open(io.BytesIO(self._content), formats=_pillow()[1])
            if image.width * image.height > MOST_PIXELS:
                raise DataError(f"{path} has {image.width} x {image.height} pixels, over the limit of {MOST_PIXELS}.")
            # Looking for the tag in a PNG that shows none would decode it.
            tagged = "exif" in image.info or image.format not in ("JPEG", "PNG")
            self._orientation = image.getexif().get(_ORIENTATION, 1) if tagged and image.format != "TIFF" else 1
        self.size: tuple[int, int] = image.size if self._orientation in (5, 6, 7, 8) else image.size[::-1]
        """Height and width, upright."""

    def pixels(self) -> Array:
        """uint8, height x width x channels."""
        image = self._image
        with _naming(self.path):
            if image.format == "JPEG" and image.mode in ("RGB", "L") and self._mode in ("rgb", "bgr"):
                pixels = self._decode_jpeg()
            else:
                pixels = self._convert(image)
        if self._orientation in (5, 6, 7, 8):
            pixels = pixels.swapaxes(0, 1)
        rows, columns = (-1 if self._orientation in turned else 1 for turned in ((3, 4, 7, 8), (2, 3, 6, 7)))
        return np.ascontiguousarray(pixels[::rows, ::columns])

    def _decode_jpeg(self) -> Array:
        """The pixels are Pillow's, from the same decoder, but come sooner."""
        try:
            pixels: Array = from_extra("simplejpeg", "images").decode_jpeg(self._content, self._mode.upper())
        except ValueError:
            # It also refuses harmless oddities that cameras write. Pillow refuses only what it cannot show.
            return self._convert(self._image)
        return pixels

    def _convert(self, image: Any) -> Array:
        if self._mode == "mask" and image.mode.startswith("I"):
            if np.asarray(image).max() > 255:
                raise DataError(f"{self.path} is a mask with values over 255. Save it with 8 bits.")
            image = image.convert("L")
        elif image.mode.startswith("I"):
            image = _pillow()[0].fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
        if "transparency" in image.info and self._mode != "mask":
            image = image.convert("RGBA")
        # A palette's indices are a mask's classes.
        wanted = (
            "RGB" if self._mode in ("rgb", "bgr") else image.mode if (self._mode, image.mode) == ("mask", "P") else "L"
        )
        pixels = np.asarray(image.convert(wanted)).reshape(image.height, image.width, -1)
        return pixels[..., ::-1] if self._mode == "bgr" else pixels
