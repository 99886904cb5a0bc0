"""One stream's image transforms, as frames and colours for any positions."""

from collections.abc import Sequence

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.support.dtypes import Array, Ids, is_real
from reader.timeline import shuffles
from reader.transforms.base import Context, Conversion, Transform
from reader.transforms.images import resampling
from reader.transforms.images.colour import Recolor
from reader.transforms.images.frames import Frames, ImageTransform
from reader.transforms.images.geometry import CenterCrop, DarknetCrop, Flip, PaddedCrop
from reader.transforms.layout import channels_are_last


class Chain(Transform):
    def __init__(self, stream: Stream, transforms: Sequence[ImageTransform], seed: int, *, files: bool) -> None:
        self._transforms, self._seed = transforms, seed
        name, shape, dtype = stream
        if len(shape) not in (2, 3):
            raise ArgumentError(f"{transforms[0]} needs images, but there is {stream}. Reshape the array first.")
        stored_last = not files and channels_are_last(shape)
        channels, *self.stored_size = (
            (1, *shape) if len(shape) == 2 else (shape[2], *shape[:2]) if stored_last else shape
        )
        # Files are decoded with their channels last, and stay so until the other transforms.
        self._last = files or stored_last
        padded = [isinstance(item, PaddedCrop | CenterCrop) for item in transforms]
        if any(isinstance(item, DarknetCrop) and item.angle and any(padded[:i]) for i, item in enumerate(transforms)):
            raise ArgumentError(f"transforms[{name!r}]: a DarknetCrop that turns must come before any other crop.")
        width, height = self.frames(np.array([self.stored_size]), np.zeros(1, np.int64)).size[0].astype(int).tolist()
        self.shape = (channels, height, width)
        self.output = stream._replace(shape=(height, width, channels) if self._last else self.shape[-len(shape) :])
        simple = all(
            isinstance(item, PaddedCrop) or (isinstance(item, Flip) and not item.vertical) for item in transforms
        )
        self.only_shifts = simple and sum(padded) <= 1 and self.output == stream and not self._last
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

    def in_planes(self, rows: Array) -> Array:
        """As samples x planes x height x width x channels."""
        return rows[:, None, :, :, None] if rows.ndim == 3 else rows[:, None] if self._last else rows[..., None]

    def paint(self, rows: Array, positions: Ids) -> None:
        for turn, transform in enumerate(self._transforms):
            if isinstance(transform, Recolor):
                transform.paint(self.in_planes(rows), self._draws(turn, positions))
