"""A source with its images decoded and augmented, for the other transforms to go on from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Imaging, Piece, Source, Stream
from reader.sources.pictures.column import PictureColumn, unequal_size
from reader.support.dtypes import Array, Ids, is_real
from reader.timeline import shuffles
from reader.transforms.base import Context, Conversion, Transform, as_list
from reader.transforms.images import resampling
from reader.transforms.images.colour import Recolor
from reader.transforms.images.frames import Frames, ImageTransform
from reader.transforms.images.geometry import CenterCrop, DarknetCrop, Flip, PaddedCrop
from reader.transforms.layout import channels_are_last

# Files are opened this many at a time, since their sizes are needed before any is decoded.
_OPEN_AT_ONCE = 32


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
    return Augmented(source, chains) if chains else source, rest


class Chain(Transform):
    """One stream's image transforms."""

    def __init__(self, stream: Stream, transforms: Sequence[ImageTransform], seed: int, *, files: bool) -> None:
        self._transforms, self._seed = transforms, seed
        name, shape, dtype = stream
        if len(shape) not in (2, 3):
            raise ArgumentError(f"{transforms[0]} needs images, but there is {stream}. Reshape the array first.")
        self._last = not files and channels_are_last(shape)
        channels, *self.stored_size = (
            (1, *shape) if len(shape) == 2 else (shape[2], *shape[:2]) if self._last else shape
        )
        padded = [isinstance(item, PaddedCrop | CenterCrop) for item in transforms]
        if any(isinstance(item, DarknetCrop) and item.angle and any(padded[:i]) for i, item in enumerate(transforms)):
            raise ArgumentError(f"transforms[{name!r}]: a DarknetCrop that turns must come before any other crop.")
        width, height = self.frames(np.array([self.stored_size]), np.zeros(1, np.int64)).size[0].astype(int).tolist()
        self.shape = (channels, height, width)
        self.output = stream._replace(shape=(height, width, channels) if self._last else self.shape[-len(shape) :])
        simple = all(
            isinstance(item, PaddedCrop) or (isinstance(item, Flip) and not item.vertical) for item in transforms
        )
        self.only_shifts = simple and sum(padded) <= 1 and self.output == stream and not (files or self._last)
        """Whether all that it does is to shift and mirror whole pixels, which a gather can."""
        painted = any(isinstance(item, Recolor) for item in transforms)
        if dtype.name not in ("uint8", "float32", "float64") and not (self.only_shifts and is_real(dtype)):
            raise ArgumentError(f"{transforms[0]} needs uint8, float32 or float64 images, but there is {stream}.")
        if painted and channels not in (1, 3):
            raise ArgumentError(f"Recolor needs one channel or three, but there is {stream}.")

    def bind(self, stream: Stream, context: Context) -> Conversion:
        """For a chain that only shifts."""
        return Conversion(stream, stream, shifts=self.shifts)

    def _draws(self, turn: int, positions: Ids) -> Array:
        draws = np.empty((len(positions), self._transforms[turn].draws))
        shuffles.uniform(positions, draws, np.uint64(self._seed), turn)
        return draws

    def frames(self, sizes: Array, positions: Ids) -> Frames:
        frames = Frames(sizes)
        for turn, transform in enumerate(self._transforms):
            transform.move(frames, self._draws(turn, positions))
        return frames

    def shifts(self, positions: Ids) -> Ids:
        return resampling.shifts_of(self.frames(np.tile(self.stored_size, (len(positions), 1)), positions))

    def channels_first(self, rows: Array) -> Array:
        return rows[:, None] if rows.ndim == 3 else rows.transpose(0, 3, 1, 2) if self._last else rows

    def paint(self, rows: Array, positions: Ids) -> None:
        for turn, transform in enumerate(self._transforms):
            if isinstance(transform, Recolor):
                transform.paint(self.channels_first(rows), self._draws(turn, positions))


class Augmented(Source):
    decodes = True

    def __init__(self, base: Source, chains: Mapping[str, Chain]) -> None:
        self.base, self.foreign, self.classes = base, base.foreign, base.classes
        self.fetches = base.fetches
        self._imaging = base.imaging or Imaging({})
        self.chains = chains
        self._pictures = [name for name, role in self._imaging.followers.items() if role in ("mask", "picture")]
        streams = {stream.name: stream for stream in base.streams}
        streams.update({name: chain.output for name, chain in self.chains.items()})
        for name in self._pictures:
            streams[name] = streams[name]._replace(shape=(streams[name].shape[0], *streams["features"].shape[1:]))
        self._made = dict(streams)
        if scale := self._imaging.scale:
            channels, height, width = streams["features"].shape
            if height % scale or width % scale:
                raise ArgumentError(
                    f"scale={scale} does not divide {height} x {width}. Add a crop such as RandomCrop({32 * scale})."
                )
            streams["target"] = streams["features"]._replace(name="target")
            streams["features"] = streams["features"]._replace(shape=(channels, height // scale, width // scale))
        self.streams = tuple(streams.values())

    def __len__(self) -> int:
        return len(self.base)

    def locate(self, ids: Ids) -> list[Piece]:
        return self._augment(self.base.locate(ids), ids, ids)

    def locate_at(self, ids: Ids, positions: Ids) -> list[Piece]:
        return self._augment(self.base.locate_at(ids, positions), ids, positions)

    def _augment(self, pieces: list[Piece], ids: Ids, positions: Ids) -> list[Piece]:
        counting = np.arange(len(ids), dtype=np.int64)
        out = {name: np.empty((len(ids), *shape), dtype) for name, shape, dtype in self._made.values()}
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
            for index, (picture, slot) in enumerate(zip(pictures, slots.tolist())):
                size = frames.size[index, ::-1].astype(int).tolist()
                if is_mask and frames.source_size[index].tolist() != lead.source_size[index].tolist():
                    raise DataError(f"{picture.path} is a mask of another size than its image. Resize one of them.")
                if size != list(chain.shape[1:]):
                    raise unequal_size(picture.path, size, chain.shape[1:])
                resampling.resample(column.decode(picture), frames, index, out[name][slot], nearest=is_mask)
        if lead and "boxes" in followers:
            out["boxes"][slots], out["count"][slots] = lead.moved_boxes(out["boxes"][slots])


def _warp(chain: Chain, images: Array, rows: Ids, positions: Ids, out: Array, slots: Ids) -> None:
    frames = chain.frames(np.tile(chain.stored_size, (len(rows), 1)), positions)
    pixels = np.ascontiguousarray(chain.channels_first(images[rows]).transpose(0, 2, 3, 1), out.dtype)
    targets = chain.channels_first(out)
    for index, slot in enumerate(slots.tolist()):
        resampling.resample(pixels[index], frames, index, targets[slot], nearest=chain.output.name == "mask")
