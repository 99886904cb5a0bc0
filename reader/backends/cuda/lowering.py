"""Splits a stream's operations into those that the host does, and the last ones, which one GPU kernel fuses."""

import math
from typing import NamedTuple

import numpy as np

from reader.schema import Stream
from reader.support.dtypes import FLOAT64, Array
from reader.transforms.image.ops import Shift
from reader.transforms.ops import Cast, CheckLabels, Copy, EncodeOneHot, KernelOp, Op, Scale, Transpose


class FusedOps(NamedTuple):
    """What the GPU does to one stream, in this order. With none of the three, it copies."""

    input: Stream
    output: Stream
    shift: Shift | None = None
    transpose: Transpose | None = None
    arithmetic: Cast | Scale | EncodeOneHot | None = None

    @property
    def width(self) -> int:
        return math.prod(self.input.shape)

    @property
    def constants(self) -> Array:
        """The kernel's values. Even with none, their type is the one to compute in."""
        match self.arithmetic:
            case Scale(values=values):
                return np.ascontiguousarray(values)
            case EncodeOneHot(off=off, on=on):
                return np.array([off, on], FLOAT64)
            case Cast(working_dtype=dtype):
                return np.empty((2, 0), dtype)
        return np.empty((2, 0), f"u{self.input.dtype.itemsize}")


def split(ops: list[Op]) -> tuple[list[Op], FusedOps]:
    """The host's operations, which end in a kernel that can write to pinned memory, and the GPU's."""
    host, output = list(ops), ops[-1].output
    if isinstance(last := host[-1], EncodeOneHot):
        # The GPU could refuse a label only by making the host wait for it.
        host[-1] = CheckLabels(last.input, last.input, last.classes)
        return host, FusedOps(last.input, output, arithmetic=last)

    def take(*kinds: type) -> KernelOp | None:
        return host.pop() if host and isinstance(host[-1], kinds) else None  # type: ignore[return-value]

    arithmetic, transpose, shift = take(Cast, Scale), take(Transpose), take(Shift)
    first = shift or transpose or arithmetic
    staged = first.input if first else output
    if not host or not isinstance(host[-1], KernelOp):
        host.append(Copy(staged, staged))
    return host, FusedOps(staged, output, shift, transpose, arithmetic)  # type: ignore[arg-type]
