"""The four floating types that a reader can serve."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from reader.arguments import one_of

Array: TypeAlias = NDArray[Any]
Ids: TypeAlias = NDArray[np.int64]
DType: TypeAlias = np.dtype[Any]

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOATS = {dtype.name: dtype for dtype in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}


def float_dtype(name: str, value: Any) -> DType:
    """One of the four, given as a name, a NumPy type or a PyTorch one."""
    text = (
        {"float": "float64"}.get(value.__name__, value.__name__)
        if isinstance(value, type)
        else str(value).removeprefix("torch.")
    )
    return FLOATS[one_of(name, text, FLOATS)]


def is_floating(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_real(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype in FLOATS.values()
