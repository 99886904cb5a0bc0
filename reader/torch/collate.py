"""PyTorch's default collation, with quicker ways to stack the usual leaves."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import collate as theirs

from reader.execution import shared_memory

_BYTE = np.dtype(np.uint8)
# From this size on NumPy asks for huge pages. PyTorch does not, and spends most of its time on page faults.
_HUGE_PAGES = 1 << 22


def _stack_tensors(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """In a worker, straight into the memory that its parent will serve."""
    first = batch[0]
    if first.is_nested or first.layout is not torch.strided:
        return theirs.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
    size = len(batch) * first.nbytes
    if (size >= _HUGE_PAGES or shared_memory.is_shared(size)) and all(_is_like(tensor, first) for tensor in batch):
        out = torch.from_numpy(shared_memory.empty((size,), _BYTE)).view(first.dtype).view(len(batch), *first.shape)
        return torch.stack(batch, out=out)
    return torch.stack(batch)


def _is_like(tensor: Any, first: Any) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and not (tensor.requires_grad or tensor.is_quantized)
    return is_plain and tensor.dtype is first.dtype and tensor.shape == first.shape


def _stack_arrays(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """With no tensor made for each item."""
    first = batch[0]
    shape, dtype = first.shape, first.dtype
    is_usual = shape and dtype.kind in "biufc" and dtype.isnative and collate_fn_map[torch.Tensor] is _stack_tensors
    if is_usual and len(set(map(type, batch))) == 1:
        with suppress(TypeError, ValueError):  # The types or shapes differ, and PyTorch decides what follows.
            if len(set(map(len, batch))) == 1:
                out = shared_memory.empty((len(batch), *shape), dtype)
                np.concatenate(batch, out=out.reshape(len(batch) * shape[0], *shape[1:]), casting="no")
                return torch.from_numpy(out)
    return theirs.collate_numpy_array_fn(batch, collate_fn_map=collate_fn_map)


def _stack_numbers(original: Callable[..., Any]) -> Callable[..., Any]:
    def stack(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        kind, *others = set(map(type, batch))
        if not others and kind in _NUMBER_TYPES:
            array = np.array(batch)
            if array.dtype == _NUMBER_TYPES[kind]:  # Python's integers may be too large.
                return torch.from_numpy(array)
        return original(batch, collate_fn_map=collate_fn_map)

    return stack


_NUMBER_TYPES = {kind: np.dtype(kind) for kind in (int, float, np.uint8, np.int32, np.int64, np.float32, np.float64)}
_QUICKER = {
    theirs.collate_tensor_fn: _stack_tensors,
    theirs.collate_numpy_array_fn: _stack_arrays,
    **{f: _stack_numbers(f) for f in (theirs.collate_int_fn, theirs.collate_float_fn, theirs.collate_numpy_scalar_fn)},
}


def _quicker_map() -> dict[Any, Callable[..., Any]]:
    """PyTorch's table of leaf types, which users may have changed."""
    return {kind: _QUICKER.get(function, function) for kind, function in theirs.default_collate_fn_map.items()}


def quickened(collate_fn: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The same function or, for `default_collate`, a quicker one with the same results."""
    return _DefaultCollate() if collate_fn is theirs.default_collate else collate_fn


class _DefaultCollate:
    def __init__(self) -> None:
        self._map = _quicker_map()
        self._splits_tuples = not issubclass(tuple, tuple(self._map))

    def __call__(self, items: Any) -> Any:
        if type(items[0]) is tuple and self._splits_tuples and len(set(map(len, items))) == 1:
            return [self(parts) for parts in zip(*items)]
        return theirs.collate(items, collate_fn_map=self._map)

    def __reduce__(self) -> tuple[Any, ...]:
        return _DefaultCollate, ()


def is_default(collate: Callable[[Any], Any]) -> bool:
    """Whether this came from `quickened`, and stacks tensors in the usual way."""
    return isinstance(collate, _DefaultCollate) and collate._map[torch.Tensor] is _stack_tensors


def use_in_this_worker() -> None:
    """Make a `collate_fn` that calls `default_collate` stack into our shared memory too, and not into /dev/shm."""
    theirs.default_collate_fn_map.update(_quicker_map())
