"""Decodes one image file to upright pixels, as Pillow shows it."""

import functools
import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from reader.errors import DataError, ReaderError
from reader.sources.formats.pictures.depth import as_eight_bits
from reader.sources.formats.pictures.fast_decoders import fast_decoder
from reader.support.dtypes import Array
from reader.support.extras import from_extra

IN_ARCHIVE = re.compile(r"(?<=\.zip)@", re.IGNORECASE)
MOST_PIXELS = 80_000_000
# Pillow knows these, but they are no still pictures, or it would run another program on them.
_NO_STILLS = {"EPS", "PDF", "MPEG", "HDF5", "BUFR", "GRIB", "WMF"}
_ORIENTATION = 0x0112
_TAG_MARKS = {b"\x89PN": (b"eXIf", b"exif", b"xmp"), b"\xff\xd8\xff": (b"Exif\0", b"Orientation")}


@functools.cache
def _pillow() -> tuple[Any, tuple[str, ...]]:
    image = from_extra("PIL.Image", "images")
    image.init()
    return image, tuple(
        sorted((name for name in image.OPEN if name not in _NO_STILLS), key=lambda name: name != "JPEG")
    )


@functools.cache
def image_suffixes() -> frozenset[str]:
    return frozenset(suffix for suffix, name in _pillow()[0].registered_extensions().items() if name in _pillow()[1])


def is_image(folder: str, name: str) -> bool:
    """Whether a file is an image. A damaged one with an image suffix counts, so that it is reported."""
    if name.startswith("."):
        return False
    if name[name.rfind(".") :].lower() in image_suffixes():
        return True
    try:
        with warnings.catch_warnings(action="ignore"), _pillow()[0].open(Path(folder, name), formats=_pillow()[1]):
            return True
    except Exception as error:
        return isinstance(error, _pillow()[0].DecompressionBombError)


def _unreadable(path: str, error: Exception) -> ReaderError:
    reason = "it is in no format that Pillow reads" if "cannot identify" in str(error) else error
    return DataError(f"{path} cannot be read as an image: {reason}. Mend or remove it.")


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ReaderError:
        raise
    except Exception as error:  # Pillow's many decoders raise many kinds.
        raise _unreadable(path, error) from error


@functools.lru_cache(maxsize=16)
def _archive(path: str, _process: int, _changed: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def file_bytes(path: str) -> bytes:
    """Read a file, or a member of an archive that is named as in `a.zip@/b.jpg`."""
    if "@" in path and len(parts := IN_ARCHIVE.split(path, 1)) == 2:
        with _naming(path):
            return _archive(parts[0], os.getpid(), os.stat(parts[0]).st_mtime_ns).read(parts[1].lstrip("/"))
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


class Picture:
    """An image file whose size is known before decoding. `mode` is "rgb", "bgr", "grey", or "mask" for raw values."""

    def __init__(self, path: str, mode: str) -> None:
        self.path, self._mode, self._content = path, mode, file_bytes(path)
        self._fast, self._orientation = fast_decoder(self._content, mode), self._find_orientation()
        height, width = self._fast.size if self._fast else self._image.size[::-1]
        if width * height > MOST_PIXELS:
            raise DataError(f"{path} has {width} x {height} pixels, over the limit of {MOST_PIXELS}.")
        self.size = (width, height) if self._orientation in (5, 6, 7, 8) else (height, width)
        """Height and width, upright."""

    @functools.cached_property
    def _image(self) -> Any:
        with _naming(self.path):
            return _pillow()[0].open(io.BytesIO(self._content), formats=_pillow()[1])

    def _find_orientation(self) -> int:
        # Pillow would decode a PNG to look for the tag. A TIFF it turns by itself.
        marks = _TAG_MARKS.get(self._content[:3])
        if (marks and not any(map(self._content.__contains__, marks))) or self._image.format == "TIFF":
            return 1
        try:
            return int(self._image.getexif().get(_ORIENTATION, 1))
        except Exception:  # A damaged tag says nothing, and damaged pixels are reported when they are decoded.
            return 1

    def pixels(self) -> Array:
        """uint8, height x width x channels."""
        pixels = self._fast.decode() if self._fast else None
        if pixels is None:
            with _naming(self.path):
                pixels = self._convert(self._image)
        if self._orientation != 1:
            rows, columns = (-1 if self._orientation in turned else 1 for turned in ((3, 4, 7, 8), (2, 3, 6, 7)))
            pixels = (pixels.swapaxes(0, 1) if self._orientation in (5, 6, 7, 8) else pixels)[::rows, ::columns]
        return np.ascontiguousarray(pixels)

    def _convert(self, image: Any) -> Array:
        if image.mode in ("RGBA", "LA") or (image.mode == "P" and self._mode != "mask" and image.has_transparency_data):
            self._refuse_drawn_in_alpha(image)
        if self._mode == "mask":
            return self._classes(image)
        if (levels := as_eight_bits(self.path, image)) is not None:
            image = _pillow()[0].fromarray(levels)
        if "transparency" in image.info or image.mode == "LAB":
            image = image.convert("RGBA")
        pixels = np.asarray(image.convert("L" if self._mode == "grey" else "RGB")).reshape(
            image.height, image.width, -1
        )
        return pixels[..., ::-1] if self._mode == "bgr" else pixels

    def _refuse_drawn_in_alpha(self, image: Any) -> None:
        *colours, alpha = (image.convert("RGBA") if image.mode == "P" else image).getextrema()
        if alpha[0] < alpha[1] and all(least == most for least, most in colours):
            raise DataError(
                f"{self.path} is drawn only in its alpha channel, and would be blank without it. "
                "Paste it on a background, or save that channel as a grey picture."
            )

    def _classes(self, image: Any) -> Array:
        """A palette's indices, or the values as stored."""
        if image.format in ("JPEG", "MPO"):
            raise DataError(f"{self.path} is a JPEG, whose compression invents class ids at edges. Save masks as PNG.")
        values = np.asarray(image).reshape(image.height, image.width, -1)
        coloured = values.shape[2] > 2 and (values[..., :3] != values[..., :1]).any()
        with np.errstate(invalid="ignore"):
            classes = values[..., :1].astype(np.uint8)
        if values.dtype == bool:
            return np.minimum(classes, 1)
        if coloured or (classes != values[..., :1]).any():
            raise DataError(f"{self.path} is no mask of class ids from 0 to 255. Save it in grey, or with a palette.")
        return classes
