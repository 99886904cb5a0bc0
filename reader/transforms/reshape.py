"""Gives samples another shape."""

import math
from collections.abc import Sequence
from typing import get_args

from reader.errors import ArgumentError
from reader.schema import Axes, Stream
from reader.support.arguments import whole_number
from reader.transforms.base import BindContext, Transform
from reader.transforms.ops import Copy, Op


class Reshape(Transform):
    """Give each sample another shape, at no cost.

    Parameters
    ----------
    *shape : int
        The sizes, without the sample axis. One may be -1.
    axes : {"CHW", "HWC", "HW", "CT", "TC"}, optional
        What the new axes are, where their sizes do not show it.

    Examples
    --------
    >>> from reader import DataReader, Reshape, sources
    >>> DataReader(sources.arrays(x=[[1, 2, 3, 4]]), 1, transforms={"x": Reshape(2, -1)}).GetMinibatch()["x"].shape
    (1, 2, 2)
    """

    def __init__(self, *shape: int | Sequence[int], axes: Axes | None = None) -> None:
        sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        self.shape, self.axes = tuple(whole_number("Reshape: size", size, -1) for size in sizes), axes
        if axes is not None and (axes not in get_args(Axes) or len(axes) != len(self.shape)):
            raise ArgumentError(f"Reshape: axes={axes!r} must be one of {get_args(Axes)}, with a letter for each size.")

    def bind(self, stream: Stream, context: BindContext) -> Op:
        count, known = math.prod(stream.shape), abs(math.prod(self.shape))
        shape = tuple(count // max(known, 1) if size == -1 else size for size in self.shape)
        if math.prod(shape) != count or self.shape.count(-1) > 1:
            raise ArgumentError(f"{self!r} does not fit the {count} values of {stream}. Leave out the sample axis.")
        return Copy(stream, stream._replace(shape=shape), self.axes)

    def __repr__(self) -> str:
        return f"Reshape({', '.join(map(str, self.shape))})"
