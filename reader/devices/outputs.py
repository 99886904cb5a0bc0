"""Handing arrays to PyTorch and JAX without a copy. Streams of text or objects stay NumPy arrays."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from reader.dtypes import is_real
from reader.errors import ArgumentError
from reader.minibatch import Minibatch

OUTPUTS = ("torch", "jax")


def framework(output: str) -> Any:
    try:
        return importlib.import_module(output)
    except ImportError as error:
        raise ArgumentError(f"output={output!r} needs that package: pip install {output}") from error


def exporter(output: str | None) -> Callable[[Any], Any] | None:
    if output == "jax":
        _teach_jax()
    return None if output is None else partial(_to_torch if output == "torch" else _to_jax, framework(output))


@cache
def _teach_jax() -> None:
    """So that a jitted function takes a minibatch, as the plain dict of its streams."""
    framework("jax").tree_util.register_pytree_node(
        Minibatch, lambda streams: (list(streams.values()), tuple(streams)), lambda names, rows: dict(zip(names, rows))
    )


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
