"""Scales a stream by fixed means and deviations."""

import math

import numpy as np
from numpy.typing import ArrayLike

from reader.errors import ArgumentError
from reader.schema import Axes, Kind, Stream, channels_are_last
from reader.sources.custom import AnySource
from reader.sources.statistics import Per, mean_std
from reader.support.dtypes import Array
from reader.transforms.base import BindContext, Transform, require_real
from reader.transforms.ops import Op, Scale, working_dtype


class Normalize(Transform):
    """Serve (x - mean) / std.

    Parameters
    ----------
    mean, std : float or array_like
        One value, one for each feature, or one for each channel. Other shapes broadcast as in NumPy.

    Examples
    --------
    >>> from reader import DataReader, Normalize, sources
    >>> DataReader(sources.arrays(x=[[51, 255]]), 1, transforms={"x": Normalize(0, 255)}).GetMinibatch()["x"]
    array([[0.2, 1. ]], dtype=float32)
    """

    def __init__(self, mean: ArrayLike = 0.0, std: ArrayLike = 1.0) -> None:
        self.mean, self.std, self._by_channel = _finite("mean", mean), _finite("std", std), False
        if (self.std <= 0).any():
            index = int(np.argmax(self.std <= 0))
            where = f" at index {index}" if self.std.ndim else ""
            raise ArgumentError(
                f"Normalize: std is {self.std.flat[index]}{where}, but must be above zero. "
                "Use 1 for a constant feature, as Normalize.fit does."
            )

    @classmethod
    def fit(cls, source: AnySource, stream: str = "features", *, per: Per = "stream") -> "Normalize":
        """Normalise by a source's own statistics. Constant features become zeros.

        Parameters
        ----------
        source : Source
            Usually the training data.
        stream : str
            The stream to measure.
        per : {"stream", "feature", "channel"}
            What gets a mean and a deviation of its own, as in `sources.mean_std`.
        """
        mean, std = mean_std(source, stream, per=per)
        fitted = cls(np.where(np.isnan(mean), 0.0, mean), np.where(std > 0, std, 1.0))
        fitted._by_channel = per == "channel" and fitted.mean.size > 1
        return fitted

    def bind(self, stream: Stream, context: BindContext) -> Op:
        require_real(stream, "Normalize")
        mean, std = (_aligned(*named, stream, context.kind) for named in (("mean", self.mean), ("std", self.std)))
        shape = () if mean.size == std.size == 1 else stream.shape
        working = working_dtype(stream.dtype, context.dtype)
        values = np.array([np.broadcast_to(values, shape).ravel() for values in (mean, std)], working)
        # Two axes with channels are no grey image, which `layout` would otherwise take them for.
        axes: Axes | None = "CT" if self._by_channel and len(stream.shape) == 2 else None
        return Scale(stream, stream._replace(dtype=context.dtype), values, axes)

    def __repr__(self) -> str:
        return f"Normalize(mean={self.mean}, std={self.std})"


def _finite(name: str, value: ArrayLike) -> Array:
    try:
        values = np.asarray(value, np.float64).copy()
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"Normalize: {name}={value!r} must be a number or an array of them.") from error
    if not np.isfinite(values).all():
        raise ArgumentError(f"Normalize: {name}={value!r} must be finite.")
    return values


def _aligned(name: str, values: Array, stream: Stream, kind: Kind) -> Array:
    """`values` in a shape that broadcasts over a sample."""
    shape = stream.shape
    if values.size == 1:
        return values.reshape(())
    if values.size == math.prod(shape) and (values.ndim == 1 or len(shape) == 1):
        return values.reshape(shape)
    if values.ndim == 1 and len(shape) > 1 and len(values) == shape[0]:
        if shape[0] == shape[-1] and len(shape) == 2 and kind.axes not in ("CT", "TC"):
            raise ArgumentError(
                f"Normalize: the {len(values)} values of {name} fit both axes of {stream}. "
                f"Give them the shape ({len(values)}, 1) or (1, {len(values)})."
            )
        if shape[0] != shape[-1] or not channels_are_last(stream, kind):
            return values.reshape(-1, *[1] * (len(shape) - 1))
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ArgumentError(
            f"Normalize: {name} has the shape {values.shape}, which does not fit {stream}. "
            "Give one value, or one for each feature or channel."
        ) from None
