"""The four floating types that a reader can serve."""

import importlib
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from reader.support.arguments import one_of

if TYPE_CHECKING:
    import torch

Array: TypeAlias = NDArray[Any]
Ids: TypeAlias = NDArray[np.int64]
DType: TypeAlias = np.dtype[Any]
FloatType: TypeAlias = Union[Literal["float16", "bfloat16", "float32", "float64"], DType, type, "torch.dtype"]
"""One of the four, as a name, a NumPy type or a PyTorch one."""

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
FLOATS = ("float16", "bfloat16", "float32", "float64")


def float_dtype(name: str, value: Any) -> DType:
    """One of the four, given as a name, a NumPy type or a PyTorch one."""
    text = value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")
    text = one_of(name, "float64" if value is float else text, FLOATS)
    dtype: DType = np.dtype(importlib.import_module("ml_dtypes").bfloat16 if text == "bfloat16" else text)
    return dtype


def is_floating(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def is_real(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype.name in FLOATS


def overflow_threshold(dtype: DType) -> float:
    """The least magnitude that rounds to infinity: halfway from the largest value to the next power of two."""
    digits, exponent = {"float16": (11, 16), "bfloat16": (8, 128), "float32": (24, 128)}.get(dtype.name, (0, 0))
    return 2.0**exponent - 2.0 ** (exponent - digits - 1) if digits else float("inf")
