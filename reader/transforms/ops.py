"""The operations that transforms bind to. Each says what is done to a stream's rows, and a backend decides how."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from reader.schema import Axes, Kind, Stream
from reader.sources.ragged import Sequences
from reader.support.dtypes import FLOAT32, FLOAT64, Array, DType, Ids


class Op:
    """One operation on all rows of a stream. `output` describes its result."""

    output: Stream

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        """What the output is, if the input is `stream` of that `kind`."""
        return kind if self.output.shape == stream.shape else replace(kind, axes=None)


@dataclass(frozen=True)
class KernelOp(Op):
    """An operation that a compiled kernel does while it gathers the rows. It sees each row as flat."""

    input: Stream
    output: Stream

    @property
    def width(self) -> int:
        """The number of values in an input row."""
        return math.prod(self.input.shape)


@dataclass(frozen=True)
class Copy(KernelOp):
    """Keeps the values, and may give them another shape."""

    axes: Axes | None = None

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return replace(kind, axes=self.axes) if self.axes else super().kind_after(stream, kind)


@dataclass(frozen=True)
class Cast(KernelOp):
    """Changes the type, rounding once."""

    @property
    def working_dtype(self) -> DType:
        return FLOAT32 if self.output.dtype == FLOAT32 else working_dtype(self.input.dtype, self.output.dtype)


@dataclass(frozen=True)
class Scale(KernelOp):
    """Computes (x - mean) / std."""

    values: Array
    """A row of means and a row of deviations, in the type to compute in: one value each, or one an element."""
    axes: Axes | None = None

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return replace(kind, axes=kind.axes or self.axes)


@dataclass(frozen=True)
class StandardizeRows(KernelOp):
    """Scales each row by its own mean and deviation."""


@dataclass(frozen=True)
class EncodeOneHot(KernelOp):
    """Turns each class id into `classes` values, which are `on` for that class and `off` for the others."""

    classes: int
    off: float
    on: float

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return Kind("plain")


@dataclass(frozen=True)
class CheckLabels(KernelOp):
    """Copies class ids, and refuses any that `EncodeOneHot` would."""

    classes: int


@dataclass(frozen=True)
class Transpose(KernelOp):
    """Transposes each row as a matrix of `lines` lines."""

    lines: int
    axes: Axes

    def kind_after(self, stream: Stream, kind: Kind) -> Kind:
        return replace(kind, axes=self.axes)


@dataclass(frozen=True)
class Densify(Op):
    """Fills in the zeros of sparse rows."""

    output: Stream


@dataclass(frozen=True)
class Padding(Op):
    """Fills each sequence up with `value` to the minibatch's longest, rounded up to a `multiple`."""

    output: Stream
    value: float
    multiple: int


@dataclass(frozen=True)
class RowStep(Op):
    """NumPy code for many rows at once. A transform of your own returns one from `bind`.

    Parameters
    ----------
    output : Stream
        The name, sample shape and type of the result.
    apply : callable
        `apply(rows, ids, positions)` returns one row for each that it is given, and may write to `rows`. The steps
        of sequences come as rows, each with the id and the position of its sequence.
    thread_safe : bool
        Whether several threads may call `apply` at once, ahead of the training loop.

    Examples
    --------
    >>> from reader.transforms import RowStep, Transform
    >>> class Clip(Transform):
    ...     def bind(self, stream, context):
    ...         return RowStep(stream, lambda rows, ids, positions: rows.clip(0, 1), thread_safe=True)
    """

    output: Stream
    apply: Callable[[Array, Ids, Ids], Array]
    thread_safe: bool = False


@dataclass(frozen=True)
class SequenceStep(Op):
    """As `RowStep`, for code that needs whole sequences. Their lengths may change.

    Parameters
    ----------
    output : Stream
        The name of the result, and the shape and type of one of its steps.
    apply : callable
        `apply(sequences, ids, positions)` takes and returns `Sequences`.
    thread_safe : bool
        Whether several threads may call `apply` at once, ahead of the training loop.

    Examples
    --------
    >>> from reader import sources
    >>> from reader.transforms import SequenceStep, Transform
    >>> class Reverse(Transform):
    ...     def bind(self, stream, context):
    ...         return SequenceStep(stream, lambda rows, ids, positions: sources.sequences([row[::-1] for row in rows]))
    """

    output: Stream
    apply: Callable[[Sequences, Ids, Ids], Sequences]
    thread_safe: bool = False


def working_dtype(stored: DType, served: DType) -> DType:
    """The type to compute in: float32, unless that would lose digits of the input or the output."""
    exact_in_float32 = stored.itemsize <= 2 or stored == FLOAT32
    return FLOAT32 if exact_in_float32 and served != FLOAT64 else FLOAT64
