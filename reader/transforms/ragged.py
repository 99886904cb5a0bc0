"""How sparse streams and sequences are served."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from reader.errors import ArgumentError
from reader.schema import Form, Stream
from reader.support.arguments import whole_number
from reader.support.dtypes import DType, overflow_threshold
from reader.transforms.base import BindContext, Transform
from reader.transforms.ops import Copy, Densify, Op, Padding


@dataclass(frozen=True)
class Dense(Transform):
    """Serve a sparse stream as ordinary rows. It comes first in its chain, and does nothing to a dense stream.

    Examples
    --------
    >>> import scipy.sparse
    >>> from reader import DataReader, Dense, sources
    >>> data = sources.arrays(features=scipy.sparse.csr_array([[0, 5]]))
    >>> DataReader(data, 1, transforms={"features": Dense()}).GetMinibatch()["features"].tolist()
    [[0, 5]]
    """

    takes_sparse = True

    def bind(self, stream: Stream, context: BindContext) -> Op:
        return Densify(stream) if context.form.sparse else Copy(stream, stream)


@dataclass(frozen=True)
class Pad(Transform):
    """Serve sequences as sequences x time x sample, beside their lengths. It comes last in its chain.

    Parameters
    ----------
    value : float
        What fills the time after a sequence's end.
    multiple : int
        Time is as long as the minibatch's longest sequence, rounded up to a multiple of this.

    Examples
    --------
    >>> from reader import DataReader, Pad, sources
    >>> words = sources.arrays(tokens=[[1, 2], [3]])
    >>> DataReader(words, 4, shuffle=False, transforms={"tokens": Pad(-1)}).GetMinibatch()["tokens"].tolist()
    [[1, 2], [3, -1]]
    """

    value: float = 0
    multiple: int = 1

    def __post_init__(self) -> None:
        whole_number("Pad: multiple", self.multiple, 1, 2**31)
        if not isinstance(self.value, Real):
            raise ArgumentError(f"Pad: value={self.value!r} must be a number.")

    def bind(self, stream: Stream, context: BindContext) -> Op:
        if not context.form.sequence:
            raise ArgumentError(
                f"Pad needs sequences. If {stream.name!r} holds sequences that are all equally long, say so with "
                "sources.sequences(...), or for CTF with streams={name: {'sequence': True}}."
            )
        return Padding(stream, self.value, self.multiple)


def check_served(served: Stream, form: Form, padding: Padding | None) -> None:
    """Raise if a stream cannot be served in the type that it has ended up with."""
    if form.sparse and served.dtype.name.endswith("float16"):
        raise ArgumentError(f"SciPy has no sparse {served}. Add Dense() to its transforms, or give it another dtype.")
    if padding and not _fits(padding.value, served.dtype):
        raise ArgumentError(f"Pad: value={padding.value} does not fit {served}.")


def _fits(value: float, dtype: DType) -> bool:
    if dtype.kind not in "biu":
        return not overflow_threshold(dtype) <= abs(value) < math.inf
    least, greatest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return least <= value <= greatest and value == int(value)
