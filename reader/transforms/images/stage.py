"""A source with its images decoded and augmented, for the other transforms to go on from."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.native.buffers import BufferPool
from reader.sources.base import Imaging, Piece, Source, Stream
from reader.sources.pictures.column import PictureColumn, unequal_size
from reader.support.dtypes import Array, Ids
from reader.transforms.base import Context, Conversion, Transform, as_list
from reader.transforms.images import resampling
from reader.transforms.images.chain import Chain
from reader.transforms.images.frames import Frames, ImageTransform

# Files are opened this many at a time, since their sizes are needed before any is decoded.
_OPEN_AT_ONCE = 128
_COUNTING = np.arange(_OPEN_AT_ONCE, dtype=np.int64)
# Copying such a picture takes less time than a call of its own does.
_FEW_PIXELS = 128 * 128


def with_images(source: Source, transforms: Any, seed: int) -> tuple[Source, Any]:
    """Take the image transforms off the front of each chain, and put them into the source."""
    if not isinstance(transforms, Mapping | None):
        return source, transforms
    chains: dict[str, Chain] = {}
    rest = dict(transforms or {})
    for name, chain in rest.items():
        items = as_list(chain)
        leading = [item for item in items if isinstance(item, ImageTransform)]
        if leading != items[: len(leading)]:
            raise ArgumentError(f"transforms[{name!r}]: put {leading} before the other transforms.")
        if leading:
            if source.forms:
                raise ArgumentError(f"{leading[0]} cannot go with a source that has sparse streams or sequences.")
            if source.imaging and name != "features":
                raise ArgumentError(
                    f"transforms[{name!r}]: give {leading} to 'features', which the other streams follow."
                )
            rest[name] = items[len(leading) :]
            own = Chain(source.stream(name), leading, seed, files=bool(source.imaging))
            if own.only_shifts:
                rest[name] = [own, *rest[name]]
            else:
                chains[name] = own
    if source.imaging and not chains:
        chains["features"] = Chain(source.stream("features"), [], seed, files=True)
    if not chains:
        return source, rest
    augmented = Augmented(source, chains)
    return augmented, {**rest, **{name: [_ChannelsFirst(), *as_list(rest.get(name))] for name in augmented.decoded}}


class _ChannelsFirst(Transform):
    def bind(self, stream: Stream, context: Context) -> Conversion:
        height, width, channels = stream.shape
        return Conversion(
            stream, stream._replace(shape=(channels, height, width)), transposed=height * width * (channels > 1)
        )


class Augmented(Source):
    varies = fresh = True

    def __init__(self, base: Source, chains: Mapping[str, Chain]) -> None:
        self.base, self.foreign, self.classes = base, base.foreign, base.classes
        self.fetches, self.decodes = base.fetches, bool(base.imaging)
        self._imaging = base.imaging or Imaging({})
        self.chains = chains
        self._pictures = [name for name, role in self._imaging.followers.items() if role in ("mask", "picture")]
        streams = {stream.name: stream for stream in base.streams}
        streams.update({name: chain.output for name, chain in self.chains.items()})
        for name in self._pictures:
            streams[name] = streams[name]._replace(shape=(*streams["features"].shape[:2], streams[name].shape[0]))
        self._made = [(stream, BufferPool()) for stream in streams.values()]
        self.decoded = ["features", *self._pictures, *["target"] * bool(self._imaging.scale)] * self.decodes
        """The streams that come from files, with their channels last."""
        if scale := self._imaging.scale:
            height, width, channels = streams["features"].shape
            if height % scale or width % scale:
                raise ArgumentError(
                    f"scale={scale} does not divide {height} x {width}. Add a crop such as RandomCrop({32 * scale})."
                )
            streams["target"] = streams["features"]._replace(name="target")
            streams["features"] = streams["features"]._replace(shape=(height // scale, width // scale, channels))
        self.streams = tuple(streams.values())

    def __len__(self) -> int:
        return len(self.base)

    def locate(self, ids: Ids) -> list[Piece]:
        return self._augment(self.base.locate(ids), ids, ids)

    def locate_at(self, ids: Ids, positions: Ids) -> list[Piece]:
        return self._augment(self.base.locate_at(ids, positions), ids, positions)

    def _augment(self, pieces: list[Piece], ids: Ids, positions: Ids) -> list[Piece]:
        counting = np.arange(len(ids), dtype=np.int64)
        out = {
            name: np.empty((len(ids), *shape), dtype) if dtype.hasobject else pool.empty((len(ids), *shape), dtype)[0]
            for (name, shape, dtype), pool in self._made
        }
        pictured = {*self.chains, *self._pictures}
        for columns, rows, inner in pieces:
            slots = counting if inner is None else inner
            for name in out.keys() - pictured:
                out[name][slots] = columns[name][rows]
            for name, chain in self.chains.items():
                if not self.base.imaging:
                    _warp(chain, columns[name], rows, positions[slots], out[name], slots)
                else:
                    for start in range(0, len(rows), _OPEN_AT_ONCE):
                        part = slice(start, start + _OPEN_AT_ONCE)
                        self._decode(columns, rows[part], positions[slots[part]], out, slots[part])
        for name, chain in self.chains.items():
            chain.paint(out[name], positions)
        for name in (name for name, role in self._imaging.followers.items() if role == "picture"):
            self.chains["features"].paint(out[name], positions)
        if scale := self._imaging.scale:
            out["target"], out["features"] = out["features"], resampling.shrink(out["features"], scale)
        return [Piece(out, counting)]

    def _decode(self, columns: Mapping[str, Any], rows: Ids, positions: Ids, out: dict[str, Array], slots: Ids) -> None:
        followers, chain = self._imaging.followers, self.chains["features"]
        lead: Frames | None = None
        for name in ["features", *self._pictures]:
            column: PictureColumn = columns[name]
            pictures, is_mask = [column.open(row) for row in rows.tolist()], followers.get(name) == "mask"
            frames = chain.frames(np.array([picture.size for picture in pictures]), positions)
            lead = lead or frames
            if is_mask and (unlike := (frames.source_size != lead.source_size).any(1)).any():
                path = pictures[unlike.argmax()].path
                raise DataError(f"{path} is a mask of another size than its image. Resize one of them.")
            sizes = frames.size[:, ::-1].astype(int)
            if (unlike := (sizes != chain.shape[1:]).any(1)).any():
                raise unequal_size(pictures[unlike.argmax()].path, sizes[unlike.argmax()].tolist(), chain.shape[1:])
            resampler = resampling.Resampler(frames, out[name][:, None], nearest=is_mask)
            if len({picture.size for picture in pictures}) == 1 and math.prod(pictures[0].size) <= _FEW_PIXELS:
                resampler.fill(np.array(list(map(column.decode, pictures)))[:, None], _COUNTING[: len(rows)], slots)
                continue
            for index, picture in enumerate(pictures):
                resampler.fill(column.decode(picture)[None, None], _COUNTING[:1], slots[index:], index)
        if lead and "boxes" in followers:
            out["boxes"][slots], out["count"][slots] = lead.moved_boxes(out["boxes"][slots])


def _warp(chain: Chain, images: Array, rows: Ids, positions: Ids, out: Array, slots: Ids) -> None:
    frames = chain.frames(np.tile(chain.stored_size, (len(rows), 1)), positions)
    if not (
        isinstance(images, np.ndarray)
        and images.flags.c_contiguous
        and images.flags.aligned
        and images.dtype == out.dtype
    ):
        images, rows = np.ascontiguousarray(images[rows], out.dtype), np.arange(len(rows), dtype=np.int64)
    resampler = resampling.Resampler(frames, chain.in_planes(out), nearest=chain.output.name == "mask")
    resampler.fill(chain.in_planes(images), rows, slots)
