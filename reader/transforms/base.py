"""What the reader needs of a transform."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from reader.errors import ArgumentError
from reader.schema import Form, Kind, Stream
from reader.support.dtypes import DType, is_real
from reader.transforms.ops import Op

Item = TypeVar("Item")


class BindContext(NamedTuple):
    """What a transform is told about its place in a stream's chain.

    Parameters
    ----------
    dtype : numpy.dtype
        The floating type to produce. Rounding to 16 bits is left to the end of the chain.
    seed : int
        The reader's seed. Take any randomness from it and from the positions, or resuming will change it.
    form : Form
        Whether the rows are sparse, and whether they are sequences.
    kind : Kind
        What the stream is known to be.
    functions_before, image_transforms_before : int
        How many of each come earlier in the chain, so that each can draw its own numbers.
    example : callable
        Gives the source's first row as it would arrive here, in a block of one.

    Examples
    --------
    >>> from reader.transforms import RowStep, Transform
    >>> class Halve(Transform):
    ...     def bind(self, stream, context):
    ...         halved = stream._replace(dtype=context.dtype)
    ...         return RowStep(halved, lambda rows, ids, positions: rows.astype(context.dtype) / 2)
    """

    dtype: DType
    seed: int
    form: Form
    kind: Kind
    functions_before: int
    image_transforms_before: int
    example: Callable[[], Any]


class Transform(ABC):
    """Something that is done to each sample of one stream. Subclass it, and define `bind`.

    Attributes
    ----------
    takes_sparse : bool
        Whether it may come before `Dense()` in the chain of a sparse stream.

    Examples
    --------
    >>> from reader import DataReader, sources
    >>> from reader.transforms import RowStep, Transform
    >>> class Negate(Transform):
    ...     def bind(self, stream, context):
    ...         return RowStep(stream, lambda rows, ids, positions: -rows, thread_safe=True)
    >>> DataReader(sources.arrays(x=[2]), 1, transforms={"x": Negate()}).GetMinibatch()["x"].tolist()
    [-2]
    """

    takes_sparse = False

    @abstractmethod
    def bind(self, stream: Stream, context: BindContext) -> Op:
        """Check that this suits `stream`, and give the operation. It is called once, when the reader is built."""


SampleFunction: TypeAlias = Callable[[Any, np.random.Generator], Any]
Chain: TypeAlias = Transform | SampleFunction | Sequence[Transform | SampleFunction] | None
"""What the `transforms` argument takes for one stream."""


def as_list(chain: Item | Sequence[Item] | None) -> list[Any]:
    """A list of things that may be given as none, one or several."""
    return list(chain) if isinstance(chain, list | tuple) else [] if chain is None else [chain]


def require_real(stream: Stream, user: str) -> None:
    """Raise unless the stream holds real numbers."""
    if not is_real(stream.dtype):
        raise ArgumentError(f"{user} needs real numbers, but the stream {stream.name!r} is {stream.dtype}.")
