"""Handing arrays to PyTorch and JAX without a copy. Streams of text or objects stay NumPy arrays."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from reader.dtypes import is_real
from reader.errors import ArgumentError

OUTPUTS = ("torch", "jax")


def framework(output: str) -> Any:
    try:
        return importlib.import_module(output)
    except ImportError as error:
        raise ArgumentError(f"output={output!r} needs that package: pip install {output}") from error


def exporter(output: str | None) -> Callable[[Any], Any] | None:
    return None if output is None else partial(_to_torch if output == "torch" else _to_jax, framework(output))


def _to_torch(torch: Any, array: Any) -> Any:
    if type(array) is not np.ndarray:
        return array  # The GPU hands over whole blocks, on the stream that it wrote them on.
    if array.dtype.kind in "biufc":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16) if is_real(array.dtype) else array


def _to_jax(jax: Any, array: Any) -> Any:
    if type(array) is not np.ndarray:
        return array
    return jax.device_put(array) if array.dtype.kind in "biufc" or is_real(array.dtype) else array
