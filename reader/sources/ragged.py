"""Streams whose rows differ in size: sparse rows, sequences, and sequences of sparse rows."""

import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from reader.native.segments import copy_runs, count_from, offsets_of, runs_at, scatter
from reader.schema import Form, Stream
from reader.support.dtypes import Array, DType, Ids

Allocate: TypeAlias = Callable[[tuple[int, ...], DType], Array]
Selection: TypeAlias = tuple[Any, Ids, Ids | None]
"""A column, some of its rows, and the slots that they go to, as in `Piece`."""


def scipy_sparse() -> Any:
    """The module, loaded on first use since that takes a fifth of a second."""
    return importlib.import_module("scipy.sparse")


def is_scipy_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(scipy_sparse().issparse(value))


@dataclass(frozen=True, eq=False)
class Sparse:
    """Compressed rows, each with ascending columns. `indices` and `values` are contiguous."""

    offsets: Ids
    indices: Array
    values: Array
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        """From any SciPy format. Repeated entries add up."""
        rows = scipy_sparse().csr_array(matrix)
        rows.check_format()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        indices, values = map(np.ascontiguousarray, (rows.indices, rows.data))
        return cls(rows.indptr.astype(np.int64), indices, values, rows.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.width

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.indices.nbytes + self.values.nbytes

    def matrix(self) -> Any:
        """SciPy has no 16-bit floats, so those are widened."""
        values = self.values.astype(np.float32) if self.dtype.name.endswith("float16") else self.values
        offsets = self.offsets.astype(self.indices.dtype if self.offsets[-1] < 2**31 else np.int64)
        return scipy_sparse().csr_array((values, self.indices, offsets), self.shape)

    def in_order(self) -> "Sparse":
        """For rows that were read with their columns in any order. Repeated ones add up."""
        rows = Sparse.of(self.matrix())
        return replace(rows, values=rows.values.astype(self.dtype, copy=False))

    def dense(self, empty: Allocate = np.empty) -> Array:
        out, word = empty(self.shape, self.dtype), f"u{self.dtype.itemsize}"
        scatter(self.offsets, self.indices, self.values.view(word), out.view(word))
        return out


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences of different lengths, packed end to end. Index or iterate to get them one by one.

    A minibatch holds a stream of sequences in this form, unless the stream has a `Pad`.

    Parameters
    ----------
    offsets : numpy.ndarray of int64
        Sequence i is `samples[offsets[i] : offsets[i + 1]]`.
    samples : array or sparse matrix
        The samples of all sequences.

    Examples
    --------
    >>> from reader import sources
    >>> words = sources.sequences([[4], [5, 6, 7]])
    >>> words.lengths.tolist(), words[1].tolist()
    ([1, 3], [5, 6, 7])
    """

    offsets: Ids
    samples: Any

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return list(map(self.__getitem__, index))
        return self.samples[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> Ids:
        """The number of samples in each sequence."""
        return np.diff(self.offsets)

    @property
    def shape(self) -> tuple[int, ...]:
        """The count of sequences, and then a sample's shape."""
        return len(self), *self.samples.shape[1:]

    @property
    def dtype(self) -> DType:
        """The type of the samples."""
        dtype: DType = self.samples.dtype
        return dtype

    @property
    def nbytes(self) -> int:
        """The memory that the samples and offsets take."""
        return self.offsets.nbytes + int(self.samples.nbytes)

    def holding(self, samples: Any) -> Self:
        """Return sequences of the same lengths with other samples."""
        return replace(self, samples=samples)


def form_of(column: Any) -> Form | None:
    if isinstance(column, Sequences):
        return Form(isinstance(column.samples, Sparse), True)
    return Form(True, False) if isinstance(column, Sparse) else None


def empty_column(stream: Stream, form: Form) -> Any:
    """A column with no rows."""
    none = np.zeros(1, np.int64)
    column: Any = np.empty((0, *stream.shape), stream.dtype)
    if form.sparse:
        column = Sparse(none, np.empty(0, np.int32), column.ravel(), stream.shape[0])
    return Sequences(none, column) if form.sequence else column


def for_users(column: Sparse | Sequences) -> Any:
    """With SciPy's type for what is sparse."""
    if isinstance(column, Sparse):
        return column.matrix()
    return column.holding(column.samples.matrix()) if isinstance(column.samples, Sparse) else column


def gather(parts: list[Selection], count: int, empty: Allocate = np.empty) -> Any:
    """A column of `count` rows, from rows of columns and the slots that they go to, as in `Piece`."""
    found = [runs_at(column.offsets, rows) for column, rows, _ in parts]
    lengths = found[0][1] if parts[0][2] is None else np.empty(count, np.int64)
    for (_, _, slots), (_, own) in zip(parts, found):
        if slots is not None:
            lengths[slots] = own
    offsets, first = offsets_of(lengths), parts[0][0]
    targets = [offsets[:-1] if slots is None else offsets[slots] for _, _, slots in parts]

    def joined(field: str) -> Array:
        arrays = [getattr(column, field) for column, _, _ in parts]
        dtype = max((array.dtype for array in arrays), key=lambda dtype: dtype.itemsize)  # Indices may differ.
        out = empty((int(offsets[-1]), *arrays[0].shape[1:]), dtype)
        for array, runs, at in zip(arrays, found, targets):
            if array.dtype == dtype:
                copy_runs(array, *runs, out, at)
            else:
                out[count_from(at, runs[1])] = array[count_from(*runs)]
        return out

    if isinstance(first, Sparse):
        return Sparse(offsets, joined("indices"), joined("values"), first.width)
    if not isinstance(first.samples, Sparse):
        return Sequences(offsets, joined("samples"))
    inner = [
        (column.samples, count_from(*runs), None if slots is None else count_from(at, runs[1]))
        for (column, _, slots), runs, at in zip(parts, found, targets)
    ]
    return Sequences(offsets, gather(inner, int(offsets[-1]), empty))
