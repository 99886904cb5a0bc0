"""The steps that a device carries out on a stream."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.sources.ragged import Form
from reader.support.dtypes import FLOAT32, FLOAT64, Array, DType, Ids, is_real


@dataclass(frozen=True)
class Conversion:
    """A step that a device fuses with the gather. With no other field set, it copies or casts."""

    input: Stream
    output: Stream
    scaling: Array | None = None
    """A row of means and a row of deviations, in the working type: one value each, or one an element."""
    one_hot: tuple[float, float] | None = None
    """The values for every other class and for the label's."""
    transposed: int = 0
    """If not 0, the input is a matrix of this many lines, and is transposed before anything else."""
    standardizes: bool = False
    """Whether each row is scaled by its own mean and deviation. Only the host does that."""
    shifts: Callable[[Ids], Ids] | None = None
    """Moves each picture before all else, with zero outside. For some positions, it gives the source column and line
    of the first pixel, and the step along a line."""

    @property
    def computes(self) -> bool:
        return (
            self.standardizes
            or self.scaling is not None
            or self.one_hot is not None
            or self.input.dtype != self.output.dtype
        )

    @property
    def is_copy(self) -> bool:
        """It may still give the rows another shape."""
        return not (self.computes or self.transposed or self.shifts)

    @property
    def values(self) -> Array:
        """A kernel's constants. Even with none, their type is the one to compute in."""
        if self.one_hot is not None:
            return np.array(self.one_hot, FLOAT64)
        if self.scaling is not None:
            return self.scaling
        served = FLOAT64 if self.standardizes else self.output.dtype
        return np.empty((2, 0), FLOAT32 if served == FLOAT32 else working_dtype(self.input.dtype, served))

    @property
    def size(self) -> int:
        """The number of classes, or of means."""
        return (
            math.prod(self.output.shape) // max(math.prod(self.input.shape), 1)
            if self.one_hot
            else int(self.values.shape[1])
        )


@dataclass(frozen=True)
class RowStep:
    """A step in Python on the host. `apply` is given rows that it may write to, their ids and their positions."""

    output: Stream
    apply: Callable[[Array, Ids, Ids], Array]
    thread_safe: bool = False


@dataclass(frozen=True)
class Unpacking:
    """The first step of a sparse stream or of sequences. Later steps see each sample as a row."""

    output: Stream
    form: Form
    """As it is served."""
    padding: tuple[float, int] | None = None
    """The value, and what time is rounded up to a multiple of."""


Step: TypeAlias = Conversion | RowStep | Unpacking


class Context(NamedTuple):
    """What a transform may need to know of its place."""

    dtype: DType
    """The floating type to produce."""
    seed: int
    turn: int
    """How many row steps come before it in its stream."""
    example: Callable[[], Array]
    """The first sample, as it would arrive here."""


class Transform(ABC):
    @abstractmethod
    def bind(self, stream: Stream, context: Context) -> Step:
        """Check that this suits `stream`, and give the step."""


def as_list(chain: Any) -> list[Any]:
    """A stream's transforms, given as none, one or several."""
    return list(chain) if isinstance(chain, list | tuple) else [] if chain is None else [chain]


def working_dtype(stored: DType, served: DType) -> DType:
    """float32, unless that would lose digits of the input or the output."""
    exact_in_float32 = stored.itemsize <= 2 or stored == FLOAT32
    return FLOAT32 if exact_in_float32 and served != FLOAT64 else FLOAT64


def require_real(stream: Stream, user: str) -> None:
    if not is_real(stream.dtype):
        raise ArgumentError(f"{user} needs real numbers, but the stream {stream.name!r} is {stream.dtype}.")
