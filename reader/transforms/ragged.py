"""How sparse streams and sequences are served."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.sources.ragged import Form
from reader.support.arguments import whole_number
from reader.support.dtypes import DType, overflow_threshold
from reader.transforms.base import Context, Conversion, Step, Transform, Unpacking
from reader.transforms.per_sample import PerSample


@dataclass(frozen=True)
class Dense(Transform):
    """Serves a sparse stream as ordinary rows. It comes first in its chain, and does nothing to a dense stream."""

    def bind(self, stream: Stream, context: Context) -> Conversion:
        return Conversion(stream, stream)


@dataclass(frozen=True)
class Pad(Transform):
    """Serves sequences as sequences x time x sample, filled up with `value`. It comes last in its chain.

    Time is as long as the minibatch's longest sequence, rounded up to a `multiple`.
    """

    value: float = 0
    multiple: int = 1

    def __post_init__(self) -> None:
        whole_number("Pad: multiple", self.multiple, 1, 2**31)
        if not isinstance(self.value, Real):
            raise ArgumentError(f"Pad: value={self.value!r} must be a number.")

    def bind(self, stream: Stream, context: Context) -> Conversion:
        raise ArgumentError(
            f"Pad must come last in its chain, and needs sequences. If {stream.name!r} holds sequences that are all "
            "equally long, say so with sources.sequences(...), or for CTF with streams={name: {'sequence': True}}."
        )


def unpacking(stream: Stream, form: Form, chain: list[Transform]) -> tuple[Unpacking, list[Transform]]:
    """The first step, and the transforms that are then applied to each sample."""
    dense, pad = Dense() in chain[:1], chain[-1] if form.sequence and chain and isinstance(chain[-1], Pad) else None
    rest = chain[dense : len(chain) - bool(pad)]
    if form.sparse and not dense and chain:
        raise ArgumentError(f"{stream.name!r} is sparse, so {chain[0]} needs Dense() before it.")
    if form.sequence and any(isinstance(transform, PerSample) for transform in rest):
        raise ArgumentError(
            f"{stream.name!r} holds sequences, which take no per-sample function. Apply it in the loop."
        )
    return Unpacking(
        stream, Form(form.sparse and not dense, form.sequence), (pad.value, pad.multiple) if pad else None
    ), rest


def check_served(plan: list[Step]) -> None:
    first, served = plan[0], plan[-1].output
    if not isinstance(first, Unpacking):
        return
    if first.form.sparse and (served.shape != first.output.shape or served.dtype.name.endswith("float16")):
        raise ArgumentError(f"SciPy has no sparse {served}. Add Dense() to its transforms, or give it another dtype.")
    if first.padding and not _fits(first.padding[0], served.dtype):
        raise ArgumentError(f"Pad: value={first.padding[0]} does not fit {served}.")


def _fits(value: float, dtype: DType) -> bool:
    if dtype.kind not in "biu":
        return not overflow_threshold(dtype) <= abs(value) < math.inf
    least, greatest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return least <= value <= greatest and value == int(value)
