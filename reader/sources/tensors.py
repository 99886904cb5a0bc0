"""Arrays that view a PyTorch tensor, whose memory PyTorch moves and frees when it shares it between processes."""

import sys
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from reader.sources.ragged import Sequences, Sparse
from reader.support.dtypes import Array

_SAMPLED_BYTES = 64
# Without this, each source over one tensor would add a link to a chain of owners.
_OWNERS: "weakref.WeakValueDictionary[tuple[int, int], Any]" = weakref.WeakValueDictionary()


class _Lease:
    """The bytes of a tensor's storage, which stay readable after it has moved. It is the `base` of our views."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self._storage = tensor, tensor.untyped_storage()
        self._copies = not (_can_swap(self._storage) or self._storage.is_shared())
        self._stamp = _stamp(tensor, self._storage) if self._copies else None
        self._owner: Any = None
        while self._owner is None:
            self._address = self._storage.data_ptr()
            self._owner = self._storage.clone() if self._copies else _owner(self._storage, self._address)
        data, shape = (self._owner.data_ptr(), False), (self._storage.nbytes(),)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "data": data, "shape": shape}

    def is_current(self) -> bool:
        """Whether the storage is where it was. A copy catches up with changes made to it in place."""
        if self._copies and self._stamp != (stamp := _stamp(self.tensor, self._storage)):
            self._owner.copy_(self._storage)
            self._stamp = stamp
        return bool(self._storage.data_ptr() == self._address)


def _can_swap(storage: Any) -> bool:
    """Whether this version of PyTorch can swap two storages' memory, which is the only way to keep it alive."""
    return hasattr(storage, "_swap_data_ptr_")


def _stamp(tensor: Any, storage: Any) -> list[int]:
    """A cheap signature for noticing writes: PyTorch's version counter, and some bytes for writes through NumPy."""
    offsets = range(0, storage.nbytes(), storage.nbytes() // _SAMPLED_BYTES | 1)
    return [0 if tensor.is_inference() else tensor._version, *map(storage.__getitem__, offsets)]


def _owner(storage: Any, address: int) -> Any:
    """A storage that keeps this one's memory alive. None if another thread has just moved it."""
    key = storage._cdata, address
    owner = _OWNERS.get(key)
    if owner is None:
        owner = _mapped_again(storage) if storage.is_shared() else _co_owner(storage, address)
        if owner is not None:
            _OWNERS[key] = owner
    return owner


def _co_owner(storage: Any, address: int) -> Any:
    # A slice keeps its parent alive. Two swaps make the storage a slice of the owner, at the address it had.
    owner = storage[0 : storage.nbytes()]
    spare = owner[0 : storage.nbytes()]
    storage._swap_data_ptr_(spare)
    if not spare.data_ptr() == owner.data_ptr() == address:
        storage._swap_data_ptr_(spare)
        return None
    owner._swap_data_ptr_(spare)
    return owner


def _mapped_again(storage: Any) -> Any:
    """Shared memory moves once more if the sharing strategy changes, and a swap would make it look private."""
    try:
        descriptor = storage._get_shared_fd()
    except RuntimeError:
        return storage._new_shared_filename_cpu(*storage._share_filename_cpu_())
    # A mapped file has no descriptor.
    return storage if descriptor < 0 else storage._new_shared_fd_cpu(descriptor, storage.nbytes())


def _root(array: Any) -> Any:
    """The last array in the chain of bases, which may pass through the helper objects of NumPy's stride tricks."""
    root = array
    while (array := array.obj if isinstance(array, memoryview) else getattr(array, "base", None)) is not None:
        root = array if isinstance(array, np.ndarray) else root
    return root


def anchored(column: Any) -> Any:
    """Return a view of a tensor's memory that stays valid if PyTorch moves it. Other columns are unchanged."""
    torch = sys.modules.get("torch")
    if torch is None or not _bases(column, (_Lease, torch.Tensor)):
        return column
    if isinstance(column, Sequences):
        return column.holding(anchored(column.samples))
    if isinstance(column, Sparse):
        return replace(column, indices=anchored(column.indices), values=anchored(column.values))
    root = _root(column)
    # Measured from the root, the offset holds even if both already point at freed memory.
    offset, base = column.ctypes.data - root.ctypes.data, root.base
    if isinstance(base, _Lease):
        if base.is_current():
            return column
        base = base.tensor
    else:
        offset += base.storage_offset() * base.element_size()
    view: Array = np.ndarray(column.shape, column.dtype, np.asarray(_Lease(base)), offset, column.strides)
    return view


def _bases(column: Any, kinds: Any) -> list[Any]:
    """Find the objects of these types in a column's chain of `base` attributes."""
    if isinstance(column, Sequences):
        return _bases(column.samples, kinds)
    if isinstance(column, Sparse):
        return _bases(column.indices, kinds) + _bases(column.values, kinds)
    base = _root(column).base if isinstance(column, np.ndarray) and column.size else None
    return [base] if isinstance(base, kinds) else []


class TensorWatch:
    """Keeps the `columns` that view tensors pointed at them."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns, self._leases, self._retired = columns, list[_Lease](), list[Any]()
        self._anchor()

    def refresh(self) -> None:
        for lease in self._leases:
            if not lease.is_current():
                self._anchor()
                return

    def _anchor(self) -> None:
        columns = {name: anchored(column) for name, column in self._columns.items()}
        if self._leases:  # Readers remember addresses by an array's id, which no later array may take over.
            self._retired += self._columns.values()
        self._columns.update(columns)
        self._leases = [lease for column in columns.values() for lease in _bases(column, _Lease)]

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorWatch, (self._columns,)
