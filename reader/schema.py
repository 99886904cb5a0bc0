"""What a source holds: its streams, what each one means, and the names of its classes and columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from reader.errors import ArgumentError
from reader.support.arguments import one_of
from reader.support.dtypes import DType

Axes: TypeAlias = Literal["CHW", "HWC", "HW", "CT", "TC"]
"""The order of a sample's axes: channels, height and width, or channels and time."""
Count: TypeAlias = Literal["samples", "rows", "padded"]
"""What minibatch sizes count where rows are sequences."""
Role: TypeAlias = Literal["plain", "image", "mask", "boxes", "box count"]

_MOST_COLOURS = 4


class Stream(NamedTuple):
    """One named array of each sample.

    Parameters
    ----------
    name : str
        The key in a minibatch.
    shape : tuple of int
        The shape of one sample. For a sequence, that of one of its steps.
    dtype : numpy.dtype
        The element type.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import Stream
    >>> print(Stream("features", (28, 28), np.dtype("uint8")))
    features: uint8(28, 28)
    """

    name: str
    shape: tuple[int, ...]
    dtype: DType

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{self.shape}"


class Form(NamedTuple):
    """How a stream's rows are stored.

    Parameters
    ----------
    sparse : bool
        Whether only the values that are not zero are stored.
    sequence : bool
        Whether a row is a sequence of any length.

    Examples
    --------
    >>> from reader.sources import Form
    >>> print(Form(sequence=True))
    sequences
    """

    sparse: bool = False
    sequence: bool = False

    def __str__(self) -> str:
        return ("dense", "sequences", "sparse", "sparse sequences")[2 * self.sparse + self.sequence]


DENSE = Form()


@dataclass(frozen=True)
class Kind:
    """What a stream means, which decides how image transforms and `layout` treat it.

    Parameters
    ----------
    role : {"plain", "image", "mask", "boxes", "box count"}, optional
        Unknown by default.
    axes : {"CHW", "HWC", "HW", "CT", "TC"}, optional
        The order of the axes. By default it is worked out from the shape.
    follows : str, optional
        The stream whose image transforms this one takes over.
    decoding : {"rgb", "bgr", "grey", "mask"}, optional
        Set if the rows are image files, of any sizes, that are decoded in this way.
    downscale : int
        If not 0, the stream is served this many times smaller, beside its full size as `target`.

    Examples
    --------
    >>> from reader.sources import Kind
    >>> Kind("mask", follows="features").role
    'mask'
    """

    role: Role | None = None
    axes: Axes | None = None
    follows: str | None = None
    decoding: str | None = None
    downscale: int = 0


@dataclass(frozen=True)
class Schema:
    """Everything that is known of a source's rows. A view passes it on whole.

    Parameters
    ----------
    streams : tuple of Stream
        The arrays of each sample.
    forms : mapping of str to Form
        For the streams that are sparse or hold sequences.
    kinds : mapping of str to Kind
        For the streams whose meaning is declared.
    classes : sequence of str, optional
        The name of each label id.
    categories : mapping
        For each table column that was made one-hot, by name or index, what its positions stand for.
    feature_names : sequence of str
        What each of a table's features is.
    count : {"samples", "rows", "padded"}, optional
        What sizes count by default, if the format has a rule for it.
    counted_stream : str, optional
        The stream whose steps make a sequence's length. By default the longest does.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import Schema, Stream
    >>> schema = Schema((Stream("labels", (), np.dtype("int64")),), classes=["cat", "dog"])
    >>> schema.stream("labels").shape
    ()
    """

    streams: tuple[Stream, ...]
    forms: Mapping[str, Form] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    categories: Mapping[int | str, Sequence[str]] = field(default_factory=dict)
    feature_names: Sequence[str] = ()
    count: Count | None = None
    counted_stream: str | None = None

    def stream(self, name: str) -> Stream:
        """The stream of that name, or an error that lists the names."""
        by_name = {stream.name: stream for stream in self.streams}
        return by_name[one_of("stream", name, by_name)]

    def form(self, name: str) -> Form:
        """How that stream is stored."""
        return self.forms.get(name, DENSE)

    def kind(self, name: str) -> Kind:
        """What that stream is declared to be. Undeclared, one that is named `mask` is a mask."""
        return self.kinds.get(name) or Kind("mask" if name == "mask" else None)

    @property
    def has_sequences(self) -> bool:
        """Whether any stream holds sequences."""
        return any(form.sequence for form in self.forms.values())

    @property
    def has_image_files(self) -> bool:
        """Whether any stream's rows have to be decoded."""
        return any(kind.decoding for kind in self.kinds.values())

    def __str__(self) -> str:
        return ", ".join(f"{s} as {self.forms[s.name]}" if s.name in self.forms else str(s) for s in self.streams)


def channels_are_last(stream: Stream, kind: Kind) -> bool:
    """Whether the channels are the last axis and not the first. A shape that could be either is an error."""
    if kind.axes or len(stream.shape) < 3:
        return kind.axes in ("HWC", "TC")
    first, middle, last = stream.shape[0], *stream.shape[-2:]
    if last <= _MOST_COLOURS < first and middle != last:
        return True
    if first < min(middle, last) or first != middle == last > _MOST_COLOURS:
        return False
    if first <= _MOST_COLOURS and (first != middle or first == last):
        return False
    raise ArgumentError(
        f"The channels of {stream} could be its first axis or its last. Say which with "
        f"sources.declare(source, {stream.name}='CHW') or 'HWC', or with Reshape(..., axes='CHW')."
    )
