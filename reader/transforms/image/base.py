"""What image transforms share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reader.errors import ArgumentError
from reader.schema import Kind, Stream, channels_are_last
from reader.support.dtypes import Array
from reader.transforms.base import BindContext, Transform
from reader.transforms.image.frames import Frames
from reader.transforms.image.ops import Geometry, ShiftRule, Warp
from reader.transforms.ops import Op


class ImageShape(NamedTuple):
    channels: int
    size: tuple[int, ...]
    channels_last: bool


class ImageTransform(Transform):
    """A transform that a picture's masks, boxes and partners follow. It gets `draws` uniform numbers a sample."""

    draws = 0

    def image_shape(self, stream: Stream, kind: Kind) -> ImageShape:
        """How the stream's axes make a picture. Two axes are a grey one."""
        shape = stream.shape
        if len(shape) not in (2, 3):
            raise ArgumentError(f"{self} needs images, but there is {stream}. Put a Reshape before it.")
        if len(shape) == 2:
            return ImageShape(1, shape, False)
        return (
            ImageShape(shape[2], shape[:2], True)
            if channels_are_last(stream, kind)
            else ImageShape(shape[0], shape[1:], False)
        )

    def __repr__(self) -> str:
        return type(self).__name__


class GeometricTransform(ImageTransform):
    """An image transform that only says where each output lies in its source. Subclass it, and define `move`.

    Attributes
    ----------
    draws : int
        How many uniform numbers `move` gets for each sample.
    pads, turns : bool
        Whether it may add zeros around the picture, or turn it.

    Examples
    --------
    >>> from reader.transforms import GeometricTransform
    >>> class TopHalf(GeometricTransform):
    ...     def move(self, frames, draws):
    ...         half = frames.size // [1, 2]
    ...         frames.window(0.0, half, half)
    """

    pads = turns = False

    def __init_subclass__(cls) -> None:
        # An inherited rule would describe the parent's `move`, and a GPU would then differ from the host.
        if "move" in vars(cls) and "shift_rule" not in vars(cls):
            cls.shift_rule = GeometricTransform.shift_rule  # type: ignore[method-assign]

    @abstractmethod
    def move(self, frames: Frames, draws: Array) -> None:
        """Change the frames of some samples. `draws` has a row for each."""

    def shift_rule(self, size: Sequence[int]) -> ShiftRule | None:
        """What `move` does to a picture of this (width, height), if that is only to shift or mirror it."""
        return None

    def bind(self, stream: Stream, context: BindContext) -> Op:
        channels, size, last = self.image_shape(stream, context.kind)
        geometry = Geometry(((context.image_transforms_before, self),))
        width, height = geometry.frames_of(size, np.zeros(1, np.int64), context.seed).size[0].astype(int).tolist()
        shape = (height, width, channels) if last else (channels, height, width)[-len(stream.shape) :]
        return Warp(stream, stream._replace(shape=shape), geometry, last, nearest=context.kind.role == "mask")
