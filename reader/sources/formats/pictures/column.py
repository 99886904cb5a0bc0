"""A stream of image files, and the source that holds such streams."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from reader.context import BlockContext
from reader.errors import DataError
from reader.schema import Kind, Role, Schema, Stream
from reader.sources.base import Piece, Source
from reader.sources.formats.pictures.decoding import Picture, file_bytes
from reader.support.arguments import one_of, whole_number
from reader.support.dtypes import Array, Ids

_TRIED_FOR_SIZE = 20
_CACHE_LOCK = threading.Lock()

Color: TypeAlias = Literal["rgb", "bgr", "grey", "gray"]


class Decoded(NamedTuple):
    """Pixels that are already decoded, with the interface of `Picture`."""

    path: str
    size: tuple[int, int]
    array: Array

    def pixels(self) -> Array:
        return self.array


class Cache:
    """Keeps the first pictures that fit. Under a shuffle, evicting one for another would gain nothing."""

    def __init__(self, budget: int) -> None:
        self._room = self._budget = whole_number("cache_bytes", budget)
        self.kept: dict[tuple[str, str], Decoded] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._budget,)

    def offer(self, key: tuple[str, str], pixels: Array) -> None:
        with _CACHE_LOCK:
            if pixels.nbytes <= self._room and key not in self.kept:
                self._room -= pixels.nbytes
                self.kept[key] = Decoded(key[0], (pixels.shape[0], pixels.shape[1]), pixels)


class PictureColumn:
    def __init__(self, paths: Sequence[str], mode: str, cache: Cache) -> None:
        self.paths, self._mode, self._cache = paths, mode, cache
        self.shape = (3 if mode in ("rgb", "bgr") else 1, *self._first_size())

    def _first_size(self) -> tuple[int, int]:
        # A damaged first file is to be reported at its own minibatch, like any other.
        for path in self.paths[:_TRIED_FOR_SIZE][:-1]:
            try:
                return Picture(path, self._mode).size
            except DataError:
                continue
        return Picture(self.paths[:_TRIED_FOR_SIZE][-1], self._mode).size

    def open(self, row: int) -> Picture | Decoded:
        return self._cache.kept.get((self.paths[row], self._mode)) or Picture(self.paths[row], self._mode)

    def decode(self, picture: Picture | Decoded) -> Array:
        pixels = picture.pixels()
        self._cache.offer((picture.path, self._mode), pixels)
        return pixels

    def stored_bytes(self, row: int) -> bytes:
        return file_bytes(self.paths[row])

    def __getitem__(self, rows: Ids) -> Array:
        """Decode images with their channels first. All must be as large as the first image."""
        out = np.empty((len(rows), *self.shape), np.uint8)
        for index, row in enumerate(rows.tolist()):
            picture = self.open(row)
            if picture.size != self.shape[1:]:
                raise unequal_size(picture.path, picture.size, self.shape[1:])
            out[index] = self.decode(picture).transpose(2, 0, 1)
        return out


def unequal_size(path: str, size: Sequence[int], wanted: Sequence[int]) -> DataError:
    return DataError(
        f"{path} comes out {size[0]} high and {size[1]} wide, unlike the first image's {wanted[0]} and {wanted[1]}. "
        "Add a transform that fixes the size, such as transforms={'features': Resize((224, 224))}."
    )


class Pictures(Source):
    """Streams of image files, beside any arrays. `paths` are those of `features`."""

    def __init__(
        self,
        files: Mapping[str, Sequence[str]],
        arrays: Mapping[str, Array],
        *,
        color: Color,
        cache_bytes: int,
        followers: Mapping[str, Role] | None = None,
        classes: Sequence[str] | None = None,
        skipped: int = 0,
        downscale: int = 0,
    ) -> None:
        """`followers` are the streams that take the geometry of `features`."""
        mode, cache = one_of("color", {"gray": "grey"}.get(color, color), ("rgb", "bgr", "grey")), Cache(cache_bytes)
        self.paths, self.skipped = files["features"], skipped
        kinds = {"features": Kind("image", downscale=downscale)}
        kinds |= {name: Kind(role, follows="features") for name, role in (followers or {}).items()}
        self._columns: dict[str, Any] = {}
        for name, paths in files.items():
            decoding = "mask" if kinds[name].role == "mask" else mode
            kinds[name] = replace(kinds[name], axes="CHW", decoding=decoding)
            self._columns[name] = PictureColumn(paths, decoding, cache)
        streams = [Stream(name, column.shape, np.dtype(np.uint8)) for name, column in self._columns.items()]
        streams += [Stream(name, array.shape[1:], array.dtype) for name, array in arrays.items()]
        self.schema = Schema(tuple(streams), kinds=kinds, classes=classes)
        self._columns.update(arrays)

    def __len__(self) -> int:
        return len(self.paths)

    def locate(self, context: BlockContext) -> list[Piece]:
        return [Piece(self._columns, context.ids)]
