"""Turns class ids into rows."""

from numbers import Real

from reader.errors import ArgumentError
from reader.schema import Stream
from reader.support.arguments import whole_number
from reader.transforms.base import BindContext, Transform, require_real
from reader.transforms.ops import EncodeOneHot, Op


class OneHot(Transform):
    """Turn each class id into (1 - smoothing) * one_hot + smoothing / classes. An id out of range is an error.

    Parameters
    ----------
    classes : int
        The length of each row. A column of ids, of shape (N, 1), gives (N, classes) as a flat one does.
    smoothing : float
        From 0 to 1.

    Examples
    --------
    >>> from reader import DataReader, OneHot, sources
    >>> DataReader(sources.arrays(y=[2]), 1, transforms={"y": OneHot(3)}).GetMinibatch()["y"].tolist()
    [[0.0, 0.0, 1.0]]
    """

    def __init__(self, classes: int, smoothing: float = 0.0) -> None:
        self.classes = whole_number("OneHot: classes", classes, 1)
        if not isinstance(smoothing, Real) or not 0 <= float(smoothing) <= 1:
            raise ArgumentError(f"OneHot: smoothing={smoothing!r} must be a number from 0 to 1.")
        self.smoothing: float = float(smoothing)

    def bind(self, stream: Stream, context: BindContext) -> Op:
        require_real(stream, "OneHot")
        off, shape = self.smoothing / self.classes, () if stream.shape == (1,) else stream.shape
        output = Stream(stream.name, (*shape, self.classes), context.dtype)
        return EncodeOneHot(stream, output, self.classes, off, 1 - self.smoothing + off)

    def __repr__(self) -> str:
        return f"OneHot({self.classes}, smoothing={self.smoothing})"
