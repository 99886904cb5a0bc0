"""Handing a minibatch's host arrays to another framework or to the GPU. Streams of text or objects stay as they are."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from reader.devices.cuda.discovery import load_cupy
from reader.errors import ArgumentError
from reader.minibatch import Minibatch
from reader.sources.base import Stream
from reader.support.dtypes import is_real
from reader.support.extras import framework

OUTPUTS = ("torch", "jax")


def exporter(stream: Stream, output: str | None, device: str, *, sparse: bool) -> Callable[[Any], Any] | None:
    """On the host there is no copy, where the framework allows it."""
    gpu = None if device == "cpu" else int(device.removeprefix("cuda:"))
    if output == "torch":
        torch = framework("torch")
        export = partial(_sparse_to_torch, torch) if sparse else partial(_to_torch, torch)
        return export if gpu is None else lambda rows: export(rows).to(device)
    if output == "jax":
        jax = _jax()
        put = jax.device_put if gpu is None else partial(jax.device_put, device=jax.local_devices(backend="gpu")[gpu])
        return partial(_sparse_to_jax, put) if sparse else put
    if gpu is not None and sparse and stream.dtype.kind in "iu":
        raise ArgumentError(f"CuPy has no sparse {stream.dtype}. Pass dtype={{{stream.name!r}: 'float32'}}.")
    return None if gpu is None else partial(_to_cupy, load_cupy(), gpu, sparse)


def holds_numbers(dtype: Any) -> bool:
    return dtype.kind in "biufc" or is_real(dtype)


@cache
def _jax() -> Any:
    """A jitted function then takes a minibatch, as the plain dict of its streams."""
    jax = framework("jax")
    jax.tree_util.register_pytree_node(
        Minibatch, lambda streams: (list(streams.values()), tuple(streams)), lambda names, rows: dict(zip(names, rows))
    )
    return jax


def _to_torch(torch: Any, array: Any) -> Any:
    if array.dtype.kind in "biufc":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def _sparse_to_torch(torch: Any, matrix: Any) -> Any:
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False)


def _sparse_to_jax(put: Callable[[Any], Any], matrix: Any) -> Any:
    parts = put((matrix.data, matrix.indices, matrix.indptr))
    kind = importlib.import_module("jax.experimental.sparse").BCSR
    return kind(parts, shape=matrix.shape, indices_sorted=True, unique_indices=True)


def _to_cupy(cupy: Any, gpu: int, sparse: bool, rows: Any) -> Any:
    """On the caller's current stream. CuPy copies pageable memory before it returns, so `rows` may be reused."""
    with cupy.cuda.Device(gpu):
        # From its three parts, the constructor would wait for the GPU in order to check them.
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(rows) if sparse else cupy.asarray(rows)
