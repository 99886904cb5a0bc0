"""Arrays in memory, or mapped into it."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reader.context import BlockContext
from reader.errors import ArgumentError
from reader.native.segments import offsets_of
from reader.schema import Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.mapped import Columns, mapped_files
from reader.sources.mixed_numbers import column_names, refuse_rounded, refuse_rounded_parts
from reader.sources.ragged import Sequences, Sparse, form_of, is_scipy_sparse, scipy_sparse
from reader.sources.tensors import TensorWatch, anchored
from reader.support.dtypes import Array, DType, is_real


class Arrays(Source):
    """A source over columns that are in memory. A file format of your own only has to make them.

    Parameters
    ----------
    arrays : mapping of str to numpy.ndarray or Sequences
        One row for each sample. They are not copied.
    classes : sequence of str, optional
        The name of each label id.
    frozen : bool
        Whether any change to a mapped file is an error. Otherwise only its shrinking is.
    **facts
        Further fields of the `Schema`, such as `feature_names`.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import Arrays
    >>> Arrays({"labels": np.array([1, 0])}, ["cat", "dog"]).classes
    ['cat', 'dog']
    """

    def __init__(
        self, arrays: Mapping[str, Any], classes: Sequence[str] | None = None, *, frozen: bool = False, **facts: Any
    ) -> None:
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ArgumentError(f"Every stream needs one row for each sample, but the lengths are {lengths}.")
        self.arrays, self._length = Columns(arrays), max(lengths.values())
        self._tensors = TensorWatch(self.arrays)
        self._files = mapped_files(arrays.values(), frozen=frozen)
        streams = tuple(Stream(name, a.shape[1:], _native(a.dtype)) for name, a in arrays.items())
        forms = {name: form for name, column in arrays.items() if (form := form_of(column))}
        self.schema = Schema(streams, forms, classes=classes, **facts)
        self.access = Access(Medium.MAPPED_FILE if self._files else Medium.MEMORY, (self.arrays,))

    def __len__(self) -> int:
        return self._length

    def locate(self, context: BlockContext) -> list[Piece]:
        for file in self._files:
            file.check()
        self._tensors.refresh()
        return [Piece(self.arrays, context.ids)]

    def __getstate__(self) -> dict[str, Any]:
        self._tensors.refresh()
        return self.__dict__


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def arrays(**streams: ArrayLike | Sized) -> Source:
    """Make a source of data in memory. Arrays and CSR matrices are not copied.

    Parameters
    ----------
    **streams : array_like, sparse matrix or Sequences
        Each stream by its name, with one sample a row: an array, a memory map, a CPU tensor, a data frame or a list. A
        list whose items differ in length holds sequences.

    Returns
    -------
    Source

    Examples
    --------
    >>> import numpy as np
    >>> from reader import sources
    >>> sources.arrays(features=np.zeros((5, 3), np.float32), labels=[0, 1, 1, 0, 2])
    <source of 5 samples; features: float32(3,), labels: int64()>
    """
    if not streams:
        raise ArgumentError("sources.arrays needs a stream, as in sources.arrays(features=x, labels=y).")
    names = column_names(streams.get("features")) or ()
    columns = {name: _as_column(name, value) for name, value in streams.items()}
    return Arrays(columns, feature_names=names if all(isinstance(name, str) for name in names) else ())


def sequences(items: ArrayLike | Iterable[ArrayLike], *, offsets: ArrayLike | None = None) -> Sequences:
    """Mark data as sequences for `arrays`, even if they are all equally long.

    Parameters
    ----------
    items : array_like
        A list of sequences or, with `offsets`, all their samples end to end.
    offsets : array_like of int, optional
        Where each sequence starts, and lastly the number of samples.

    Returns
    -------
    Sequences

    Examples
    --------
    >>> from reader import sources
    >>> sources.arrays(tokens=sources.sequences([4, 5, 6, 7], offsets=[0, 1, 4]))
    <source of 2 samples; tokens: int64() as sequences>
    """
    if offsets is None:
        return _packed("sequences", items)
    samples, given = _as_column("sequences", items), _as_array("offsets", offsets)
    ends = given.ndim == 1 and given.dtype.kind in "iu" and len(given) > 1 and (given[0], given[-1])
    if isinstance(samples, Sequences) or ends != (0, len(samples)) or (given[1:] < given[:-1]).any():
        raise ArgumentError(f"offsets must be whole numbers that rise from 0 to the {len(samples)} samples.")
    return Sequences(given.astype(np.int64), _plain("sequences", samples))


def _as_column(name: str, value: Any) -> Any:
    if isinstance(value, Sequences):
        return value.holding(_as_column(name, value.samples)) if is_scipy_sparse(value.samples) else value
    if is_scipy_sparse(value):
        if value.ndim != 2 or not is_real(value.dtype):
            raise ArgumentError(f"{name} is sparse {value.dtype}{value.shape}; give a matrix of real numbers.")
        try:
            return Sparse.of(value)
        except ValueError as error:
            raise ArgumentError(f"{name} is a damaged sparse matrix: {error}.") from error
    if isinstance(value, list | tuple) and value:
        if all(is_scipy_sparse(row) and row.shape == value[0].shape[:1] for row in value):
            return _as_column(name, scipy_sparse().vstack([row.reshape(1, -1) for row in value]))
        if is_scipy_sparse(value[0]) or _differ_in_length(value):
            return _packed(name, value)
    array = anchored(_as_array(name, value))
    # A data frame keeps each column together, which is the slowest way to gather rows.
    return np.ascontiguousarray(array) if hasattr(value, "columns") else array


def _as_array(name: str, value: Any) -> Array:
    rows = value if isinstance(value, list | tuple) and np.ma.MaskedArray in set(map(type, value)) else [value]
    if any(map(np.ma.is_masked, rows)):
        raise ArgumentError(f"{name} has masked cells, whose mask would be lost. Fill them with .filled(value).")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be made into one array on the host: {error}") from error
    if array.ndim == 0:
        raise ArgumentError(f"{name} is a single {type(value).__name__}; give an array with one sample a row.")
    refuse_rounded(name, value, array)
    return array


def _differ_in_length(items: Sequence[Any]) -> bool:
    try:
        return not isinstance(items[0], str | bytes | Mapping) and len(set(map(len, items))) > 1
    except TypeError:
        return False


def _packed(name: str, items: Any) -> Sequences:
    try:
        if is_scipy_sparse(items[0]):
            if any(item.ndim != 2 for item in items):
                raise ValueError("a sparse sequence is a matrix, with a row for each sample")
            parts, samples = items, scipy_sparse().vstack(items, "csr")
        else:
            parts = [item if type(item) is np.ndarray else _as_array("an item", item) for item in items]
            # An empty list has no shape or type of its own.
            samples = np.concatenate([part for part in parts if len(part)] or parts)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ArgumentError(f"{name} must list sequences whose samples all have one shape: {error}") from error
    if isinstance(samples, np.ndarray):
        refuse_rounded_parts(name, parts, samples)
    lengths = np.array([part.shape[0] for part in parts], np.int64)
    return Sequences(offsets_of(lengths), _plain(name, _as_column(name, samples)))


def _plain(name: str, samples: Any) -> Any:
    if not is_real(samples.dtype):
        raise ArgumentError(f"{name} holds sequences of {samples.dtype}, but only real numbers can be packed.")
    return samples if isinstance(samples, Sparse) else np.ascontiguousarray(samples, _native(samples.dtype))
