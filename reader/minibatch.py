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
    """Stream names to arrays with one sample a row. Yours to keep and to write to."""

    __slots__ = ("_run", "_step")

    # Shared by a run of minibatches, since few loops look: the block's ids, the run's first row in them,
    # the size here and over all ranks, the steps that end a sweep, and the samples over all ranks.
    _run: tuple[Ids, int, int, int, Container[int], int]
    _step: int

    @property
    def ids(self) -> Ids:
        """The source rows, as host int64."""
        ids, first, size = self._run[:3]
        first += self._step * size
        return ids[first : first + size]

    @property
    def size(self) -> int:
        """Rows on this rank. A sequence is one row."""
        return self._run[2]

    @property
    def global_size(self) -> int:
        """Rows over all ranks."""
        return self._run[3]

    @property
    def global_samples(self) -> int:
        """What `minibatch_size` counts, over all ranks. Without sequences, that is `global_size`."""
        return self._run[5]

    @property
    def sweep_end(self) -> bool:
        """Whether this is the last minibatch to hold any of some sweep."""
        return self._step in self._run[4]

    def to(self, *args: Any, **kwargs: Any) -> "Minibatch":
        """With `to` applied to each tensor. Lightning moves a batch this way, which keeps its attributes."""
        return self.holding({k: rows.to(*args, **kwargs) if hasattr(rows, "to") else rows for k, rows in self.items()})

    def holding(self, streams: Mapping[str, Any]) -> "Minibatch":
        """A minibatch of these streams, with the same `ids` and sizes."""
        other = copy.copy(self)
        other.clear()
        other.update(streams)
        return other

    def __missing__(self, name: str) -> dict[str, Any]:
        """The streams `name.x` of a data set's nested items, by what follows the dot."""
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
    """CNTK's view of one stream: dimension x samples, column-major. `GetMinibatch` points it at the data."""

    __slots__ = ("_rows",)

    def __init__(self) -> None:
        self._rows: Any = NO_ROWS

    def GetNumRows(self) -> int:
        return math.prod(self._rows.shape[1:])

    def GetNumCols(self) -> int:
        return int(self._rows.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.GetNumRows(), self.GetNumCols()

    @property
    def dtype(self) -> Any:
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
        return np.array(dense() if dense else array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Matrix({self.GetNumRows()} x {self.GetNumCols()}, {self.dtype})"
