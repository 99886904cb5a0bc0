"""Scales each sample by its own statistics."""

import math
from functools import partial

import numpy as np

from reader.errors import ArgumentError
from reader.schema import Stream
from reader.sources.ragged import Sequences
from reader.support.dtypes import DType, Ids
from reader.transforms.base import BindContext, Transform, require_real
from reader.transforms.ops import Op, SequenceStep, StandardizeRows


class Standardize(Transform):
    """Scale each sample by its own mean and population standard deviation. A constant one gives zeros.

    A waveform, which is a sequence of single numbers, is scaled as a whole. Other sequences are scaled step by step.

    Examples
    --------
    >>> from reader import DataReader, Standardize, sources
    >>> DataReader(sources.arrays(x=[[10, 30]]), 1, transforms={"x": Standardize()}).GetMinibatch()["x"].tolist()
    [[-1.0, 1.0]]
    """

    def bind(self, stream: Stream, context: BindContext) -> Op:
        require_real(stream, "Standardize")
        output = stream._replace(dtype=context.dtype)
        if math.prod(stream.shape) != 1:
            return StandardizeRows(stream, output)
        if not context.form.sequence:
            raise ArgumentError(
                f"Standardize would make every sample of {stream} zero, since each is one number. Use Normalize.fit."
            )
        return SequenceStep(output, partial(_standardize_waveforms, context.dtype), thread_safe=True)

    def __repr__(self) -> str:
        return "Standardize()"


def _standardize_waveforms(dtype: DType, waveforms: Sequences, _ids: Ids, _positions: Ids) -> Sequences:
    values, filled = waveforms.samples.astype(np.float64).ravel(), waveforms.lengths > 0
    starts, lengths = waveforms.offsets[:-1][filled], waveforms.lengths[filled]
    with np.errstate(invalid="ignore"):
        # Measured from a value of its own, a constant waveform has a deviation of exactly zero.
        values -= values[starts].repeat(lengths)
        values -= (np.add.reduceat(values, starts) / lengths).repeat(lengths)
        deviations = np.sqrt(np.add.reduceat(values * values, starts) / lengths)
        values /= np.where(deviations == 0, 1, deviations).repeat(lengths)
    return waveforms.holding(values.astype(dtype).reshape(waveforms.samples.shape))
