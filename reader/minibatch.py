"""What a reader hands out."""

import copy
import math
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.support.dtypes import Ids

NO_ROWS = np.empty((0, 0), np.float32)


class Minibatch(dict[str, Any]):
    """A dict from stream name to an array with one sample a row. You may keep it and write to its arrays.

    A `DataReader` makes it. `ids`, `size`, `global_size`, `global_samples` and `sweep_end` describe it.

    Examples
    --------
    >>> from reader import DataReader, sources
    >>> minibatch = DataReader(sources.arrays(labels=[7, 8, 9]), 2, shuffle=False).GetMinibatch()
    >>> minibatch["labels"].tolist(), minibatch.ids.tolist(), minibatch.sweep_end
    ([7, 8], [0, 1], False)
    """

    __slots__ = ("_run", "_step")

    # Shared by a run of minibatches, since few loops look: the block's ids, the run's first row in them,
    # the size here and over all ranks, the steps that end a sweep, and the samples over all ranks.
    _run: tuple[Ids, int, int, int, Container[int], int]
    _step: int

    @property
    def ids(self) -> Ids:
        """The index in the source of each row, as a NumPy int64 array."""
        ids, first, size = self._run[:3]
        first += self._step * size
        return ids[first : first + size]

    @property
    def size(self) -> int:
        """The number of rows on this rank. A sequence is one row."""
        return self._run[2]

    @property
    def global_size(self) -> int:
        """The number of rows over all ranks."""
        return self._run[3]

    @property
    def global_samples(self) -> int:
        """The size over all ranks, in the units of `minibatch_size`. Without sequences, it equals `global_size`."""
        return self._run[5]

    @property
    def sweep_end(self) -> bool:
        """Whether this minibatch completes a sweep, which is one pass over the data."""
        return self._step in self._run[4]

    def to(self, *args: Any, **kwargs: Any) -> "Minibatch":
        """Return a minibatch with `Tensor.to(*args, **kwargs)` applied to each tensor. Lightning calls this."""
        return self.holding({k: rows.to(*args, **kwargs) if hasattr(rows, "to") else rows for k, rows in self.items()})

    def holding(self, streams: Mapping[str, Any]) -> "Minibatch":
        """Return a minibatch of other streams, with the same `ids` and sizes."""
        other = copy.copy(self)
        other.clear()
        other.update(streams)
        return other

    def __missing__(self, name: str) -> dict[str, Any]:
        """Give nested streams by their prefix, so that `minibatch["meta"]["id"]` is the stream `meta.id`."""
        prefix = f"{name}."
        inner = {key.removeprefix(prefix): rows for key, rows in self.items() if str(key).startswith(prefix)}
        if not inner:
            raise KeyError(name)
        return self.holding(inner)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        streams = ", ".join(
            f"{name}: {rows.dtype}{tuple(rows.shape)}" if hasattr(rows, "shape") else f"{name}: {type(rows).__name__}"
            for name, rows in self.items()
        )
        return f"Minibatch({streams})"


class Matrix:
    """CNTK's view of one stream of a minibatch, with one sample a column.

    It starts empty. `DataReader.GetMinibatch` points it at each minibatch's data, with no copy.

    Examples
    --------
    >>> from reader import DataReader, Matrix, sources
    >>> train, features = DataReader(sources.arrays(features=[[1, 2, 3], [4, 5, 6]]), shuffle=False), Matrix()
    >>> train.StartMinibatchLoop(2, 0)
    >>> _ = train.GetMinibatch(features)
    >>> features.shape, features[:, 0].tolist()
    ((3, 2), [1, 2, 3])
    """

    __slots__ = ("_rows",)

    def __init__(self) -> None:
        self._rows: Any = NO_ROWS

    def GetNumRows(self) -> int:
        """Return the number of values in one sample."""
        return math.prod(self._rows.shape[1:])

    def GetNumCols(self) -> int:
        """Return the number of samples."""
        return int(self._rows.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """The number of values in one sample, and the number of samples."""
        return self.GetNumRows(), self.GetNumCols()

    @property
    def dtype(self) -> Any:
        """The type of the values."""
        return self._rows.dtype

    @property
    def array(self) -> Any:
        """The matrix as an array of the reader's device, with no copy."""
        rows = self._rows
        ndim = rows.ndim
        if ndim == 2:
            try:
                return rows.T
            except NotImplementedError:  # JAX's and PyTorch's sparse rows.
                return rows.to_bcoo().T if hasattr(rows, "to_bcoo") else rows.t()
        return rows[None] if ndim == 1 else rows.reshape(len(rows), self.GetNumRows()).T

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if hasattr(self._rows, "indptr"):
            raise ArgumentError("A Matrix of a sparse stream cannot be written to. Write to the minibatch's matrix.")
        self.array[index] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.array
        dense = next((getattr(array, name) for name in ("todense", "to_dense") if hasattr(array, name)), None)
        array = dense() if dense else array
        # CuPy's and PyTorch's refuse to leave the GPU unasked.
        array = array.cpu() if hasattr(array, "cpu") else array.get(order="A") if hasattr(array, "get") else array
        return np.array(array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Matrix({self.GetNumRows()} x {self.GetNumCols()}, {self.dtype})"
