import math
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.sources.statistics import mean_std
from reader.support.dtypes import Array
from reader.transforms.base import Context, Conversion, Transform, require_real, working_dtype


class Normalize(Transform):
    """(x - mean) / std. Each is a scalar, or has a value for each feature or channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        self.mean, self.std = _finite("mean", mean), _finite("std", std)
        if (self.std <= 0).any():
            index = int(np.argmax(self.std <= 0))
            where = f" at index {index}" if self.std.ndim else ""
            raise ArgumentError(
                f"Normalize: std is {self.std.flat[index]}{where}, but must be above zero. "
                "Use 1 for a constant feature, as Normalize.fit does."
            )

    @classmethod
    def fit(cls, source: Any, stream: str = "features", *, per: str = "stream") -> "Normalize":
        """With the statistics of `source`, as `sources.mean_std` gives them. Constant features become zeros."""
        mean, std = mean_std(source, stream, per=per)
        mean, std = np.where(np.isnan(mean), 0.0, mean), np.where(std > 0, std, 1.0)
        return cls(mean, std)

    def bind(self, stream: Stream, context: Context) -> Conversion:
        require_real(stream, "Normalize")
        mean, std = _aligned("mean", self.mean, stream), _aligned("std", self.std, stream)
        shape = () if mean.size == std.size == 1 else stream.shape
        working = working_dtype(stream.dtype, context.dtype)
        scaling = np.array([np.broadcast_to(values, shape).ravel() for values in (mean, std)], working)
        return Conversion(stream, stream._replace(dtype=context.dtype), scaling=scaling)

    def __repr__(self) -> str:
        return f"Normalize(mean={self.mean}, std={self.std})"


def _finite(name: str, value: Any) -> Array:
    try:
        values = np.asarray(value, np.float64).copy()
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"Normalize: {name}={value!r} must be a number or an array of them.") from error
    if not np.isfinite(values).all():
        raise ArgumentError(f"Normalize: {name}={value!r} must be finite.")
    return values


def _aligned(name: str, values: Array, stream: Stream) -> Array:
    """`values` in a shape that broadcasts over a sample."""
    shape = stream.shape
    if values.size == 1:
        return values.reshape(())
    if values.size == math.prod(shape) and (values.ndim == 1 or len(shape) == 1):
        return values.reshape(shape)
    if values.ndim == 1 and len(shape) > 1 and len(values) == shape[0]:
        if len(shape) == 2 and shape[0] == shape[1]:
            raise ArgumentError(
                f"Normalize: the {len(values)} values of {name} fit both axes of {stream}. "
                f"Give them the shape ({len(values)}, 1) or (1, {len(values)})."
            )
        return values.reshape(-1, *[1] * (len(shape) - 1))
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ArgumentError(
            f"Normalize: {name} has the shape {values.shape}, which does not fit {stream}. "
            "Give one value, or one for each feature or channel."
        ) from None
