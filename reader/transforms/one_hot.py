from numbers import Real
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Stream
from reader.support.arguments import whole_number
from reader.support.dtypes import Array
from reader.transforms.base import Context, Conversion, Transform, require_real


class OneHot(Transform):
    """Class ids to rows of `classes` values: (1 - smoothing) * one_hot + smoothing / classes."""

    def __init__(self, classes: int, smoothing: float = 0.0) -> None:
        self.classes = whole_number("OneHot: classes", classes, 1)
        if not isinstance(smoothing, Real) or not 0 <= float(smoothing) <= 1:
            raise ArgumentError(f"OneHot: smoothing={smoothing!r} must be a number from 0 to 1.")
        self.smoothing: float = float(smoothing)

    def bind(self, stream: Stream, context: Context) -> Conversion:
        require_real(stream, "OneHot")
        off = self.smoothing / self.classes
        output = Stream(stream.name, (*(() if stream.shape == (1,) else stream.shape), self.classes), context.dtype)
        return Conversion(stream, output, one_hot=(off, 1 - self.smoothing + off))

    def __repr__(self) -> str:
        return f"OneHot({self.classes}, smoothing={self.smoothing})"


def bad_label(output: Stream, sample: int, label: Any) -> DataError:
    classes = output.shape[-1]
    return DataError(
        f"Sample {sample} has {output.name!r} = {label}, but OneHot({classes}) takes whole numbers from 0 to "
        f"{classes - 1}. Give OneHot more classes, or mend the label."
    )


def bad_rows(conversion: Conversion, labels: Array) -> Array:
    """Which rows a one-hot conversion would refuse, for a device that cannot ask its kernel without waiting."""
    values = labels.reshape(len(labels), labels[:1].size).astype(np.float64)
    bad: Array = ~((values >= 0) & (values < conversion.size) & (values == np.floor(values))).all(axis=1)
    return bad
