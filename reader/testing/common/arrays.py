"""This module handles the arrays of any framework without importing that framework."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def framework(value: object) -> str:
    """Return the name of the top-level package that defines the value's type."""
    return type(value).__module__.partition(".")[0]


def is_on_gpu(value: object) -> bool:
    if framework(value) in ("jax", "jaxlib") and hasattr(value, "devices"):
        return any(device.platform == "gpu" for device in value.devices())
    return framework(value) == "cupy" or bool(getattr(value, "is_cuda", False))


def host_copy(value: Any) -> NDArray[Any]:
    """Copy an array, a tensor or a list into a new NumPy array."""
    if type(value) is np.ndarray:
        return value.copy()
    if isinstance(value, list | tuple):
        return np.array([host_copy(item) if hasattr(item, "shape") else item for item in value])
    return host_view(value).copy()


def host_view(value: Any) -> NDArray[Any]:
    """As `host_copy`, but the result may share the value's memory, so it is only to be read."""
    if isinstance(value, list | tuple):
        return host_copy(value)
    if hasattr(value, "detach"):
        if value.requires_grad or not value.is_cpu or value.is_conj() or value.is_neg():
            value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.float() if dtype_name(value) == "bfloat16" else value
        # NumPy's view of a tensor would forbid its owner to resize it.
        return np.from_dlpack(value)
    return np.asarray(value.get() if framework(value) == "cupy" else value)


def sparse_rows_as_bytes(value: Any) -> Any:
    """Return each row of a sparse matrix as the bytes of its indices and values. Other values pass through."""
    if "sparse" in str(getattr(value, "layout", "")):
        rows = value.to_sparse_csr()
        parts = rows.crow_indices(), rows.col_indices(), rows.values()
    elif hasattr(value, "tocsr") or hasattr(value, "indptr"):
        rows = value.tocsr() if hasattr(value, "tocsr") else value
        parts = rows.indptr, rows.indices, rows.data
    else:
        return value
    offsets, indices, values = map(host_copy, parts)
    return [indices[a:b].astype(np.int64).tobytes() + values[a:b].tobytes() for a, b in pairwise(offsets.tolist())]


def dtype_name(value: object) -> str | None:
    """Return the name of the value's dtype, or None if it has none, as with a list."""
    dtype = getattr(value, "dtype", None)
    return None if dtype is None else _NAMES.get(dtype) or _NAMES.setdefault(dtype, _name(dtype))


def _name(dtype: object) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


# NumPy takes microseconds to spell a type's name.
_NAMES: dict[object, str] = {}


def overwrite(value: Any) -> None:
    """Fill an array in place with a value that no sample has, if its framework allows that."""
    if not isinstance(value, list):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            value[...] = -1
        return
    for index, item in enumerate(value):
        if isinstance(item, list) or len(getattr(item, "shape", ())) > 0:
            overwrite(item)
        else:
            value[index] = -1 if np.ndim(item) == 0 else item
