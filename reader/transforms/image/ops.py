"""The operations on images, and on the boxes that follow them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from reader.errors import ArgumentError
from reader.order import shuffles
from reader.schema import Kind, Stream
from reader.support.dtypes import Array, Ids, is_real
from reader.transforms.image.frames import Frames
from reader.transforms.ops import KernelOp, Op

RESAMPLED_TYPES = ("uint8", "float32", "float64")


class ShiftRule(NamedTuple):
    """A shift by whole pixels or a sideways mirroring, in a form that a GPU can draw. Pairs are (x, y)."""

    size: Sequence[int]
    """Of the output."""
    corner: Sequence[int] = (0, 0)
    room: Sequence[int] = (0, 0)
    """The first two draws move the corner by up to this much, in the direction of its sign."""
    mirror: float = 0.0
    """The picture is mirrored if the first draw is less."""


class Move(Protocol):
    """A change of geometry. `GeometricTransform` describes the members."""

    draws: int
    pads: bool
    turns: bool

    def move(self, frames: Frames, draws: Array) -> None: ...

    def shift_rule(self, size: Sequence[int]) -> ShiftRule | None: ...


def uniform_draws(positions: Ids, count: int, seed: int, chain_index: int) -> Array:
    """Draw `count` numbers in [0, 1) for each position, for the image transform at `chain_index` in its chain."""
    draws = np.empty((len(positions), count))
    shuffles.uniform(positions, draws, np.uint64(seed), chain_index)
    return draws


@dataclass(frozen=True)
class Geometry:
    """Changes of geometry, each with its number in the chain. They are composed, so pixels are resampled once."""

    steps: tuple[tuple[int, Move], ...] = ()

    def then(self, other: "Geometry") -> "Geometry":
        if any(move.pads for _, move in self.steps) and any(move.turns for _, move in other.steps):
            raise ArgumentError("A DarknetCrop that turns must come before any other crop.")
        return Geometry(self.steps + other.steps)

    def frames(self, sizes: Array, positions: Ids, seed: int) -> Frames:
        """Where each output lies in a picture of one of the `sizes`, which are (height, width)."""
        frames = Frames(sizes)
        for chain_index, move in self.steps:
            move.move(frames, uniform_draws(positions, move.draws, seed, chain_index))
        return frames

    def frames_of(self, size: tuple[int, ...], positions: Ids, seed: int) -> Frames:
        """As `frames`, for pictures that all have one size."""
        return self.frames(np.tile(size, (len(positions), 1)), positions, seed)

    def shift_rules(self, size: tuple[int, ...]) -> list[tuple[int, ShiftRule]]:
        """Each step's number and rule for pictures of this (height, width), or nothing if a step does more."""
        rules: list[tuple[int, ShiftRule]] = []
        for chain_index, move in self.steps:
            if (rule := move.shift_rule(rules[-1][1].size if rules else size[::-1])) is None:
                return []
            rules.append((chain_index, rule))
        return rules


@dataclass(frozen=True)
class Decode(Op):
    """Decodes image files, with their channels last. The shape is that of the first, and a `Warp` may fix others."""

    output: Stream
    same_size_as: str | None
    """The stream whose files must be as large as these."""

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return replace(kind, axes="HWC")


@dataclass(frozen=True)
class Shift(KernelOp):
    """Moves and mirrors whole pixels of channels-first pictures, with zero outside."""

    geometry: Geometry

    def offsets(self, positions: Ids, seed: int) -> Ids:
        """For each position: the source column and line of the first pixel, and the step along a line."""
        frames = self.geometry.frames_of(self.input.shape[-2:], positions, seed)
        step = frames.matrix[:, 0, 0]
        return np.stack([frames.offset[:, 0] + np.minimum(step, 0), frames.offset[:, 1], step], 1).astype(np.int64)


@dataclass(frozen=True)
class Warp(Op):
    """Resamples pictures, by nearest pixel or bilinearly."""

    input: Stream
    output: Stream
    geometry: Geometry
    channels_last: bool
    nearest: bool

    @property
    def size(self) -> tuple[int, ...]:
        """The height and width of the input."""
        return self.input.shape[:2] if self.channels_last else self.input.shape[-2:]

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return kind if len(stream.shape) == 2 else replace(kind, axes="HWC" if self.channels_last else "CHW")

    def specialised(self) -> Op:
        """A `Shift` if that is all this does, since a gather can do it, for any type and on any backend."""
        moves, dtype = [move for _, move in self.geometry.steps], self.input.dtype
        shifts = self.geometry.shift_rules(self.size) and sum(move.pads for move in moves) <= 1
        if shifts and self.input == self.output and not self.channels_last and is_real(dtype):
            return Shift(self.input, self.output, self.geometry)
        if dtype.name not in RESAMPLED_TYPES and not (self.nearest and is_real(dtype)):
            raise ArgumentError(
                f"{moves[0]} needs uint8, float32 or float64 images, but there is {self.input}. "
                f"If it is a mask, say so with sources.declare(source, {self.input.name}='mask')."
            )
        return self


@dataclass(frozen=True)
class Colour(Op):
    """Changes colours in place. `paint` takes samples x planes x height x width x channels, and their draws."""

    output: Stream
    paint: Callable[[Array, Array], None]
    draws: int
    chain_index: int
    channels_last: bool


@dataclass(frozen=True)
class MoveBoxes(Op):
    """Gives boxes the geometry of the pictures in the stream `leader`, and makes their `count` anew."""

    output: Stream
    geometry: Geometry
    leader: str
    size: tuple[int, ...] | None
    """The pictures' height and width, unless they are files."""
    count: Stream | None


@dataclass(frozen=True)
class Downscale(Op):
    """Shrinks channels-last pictures by the mean of each square, and keeps them as another stream."""

    full_size_name: ClassVar[str] = "target"
    output: Stream
    full_size: Stream
    factor: int

    @classmethod
    def of(cls, stream: Stream, factor: int) -> "Downscale":
        height, width, channels = stream.shape
        if height % factor or width % factor:
            raise ArgumentError(
                f"scale={factor} does not divide {height} x {width}. Add a crop such as RandomCrop({32 * factor})."
            )
        small = stream._replace(shape=(height // factor, width // factor, channels))
        return cls(small, stream._replace(name=cls.full_size_name), factor)

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return kind


@dataclass(frozen=True)
class SideOutput(Op):
    """Takes the rows that another stream's operation made for this one, in place of the source's."""

    output: Stream
