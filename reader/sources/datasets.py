"""Map-style data sets, whose items are read one by one and stacked."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from reader.context import BlockContext
from reader.errors import ArgumentError, UnequalRows
from reader.execution import shared_memory
from reader.schema import Form, Schema, Stream
from reader.sources import item_layout
from reader.sources.base import Access, Medium, Piece, Source, spread_ids
from reader.sources.conforming import as_array, conform, packed_sequences
from reader.sources.custom import classes_of
from reader.sources.item_layout import Part, part_at
from reader.sources.memory import Arrays
from reader.support.arguments import one_of
from reader.support.dtypes import Array
from reader.user_code.draws import Reseed, SeededDraws
from reader.user_code.items import each_item, loaded_class

_PYTHON_TYPES = {"bool": bool, "int64": int, "float64": float}


class MapDataset(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def dataset(obj: MapDataset, *, names: Sequence[str] | None = None, sequences: Collection[str] = ()) -> Source:
    """Read anything that has `len(obj)` and `obj[i]`, such as a PyTorch or Hugging Face data set.

    The first item sets each stream's shape and type. Nested parts become streams with dotted names. A part whose
    length differs among 16 evenly spread items holds sequences.

    Parameters
    ----------
    obj : object
        Its items are mappings, tuples or single arrays. With the reader's `collate`, they may be anything.
    names : sequence of str, optional
        Names for a tuple's parts, by default `features`, `labels` and then their numbers; or the keys to take
        from a mapping.
    sequences : collection of str
        Streams that hold sequences, even if those 16 items are equally long.

    Returns
    -------
    Source

    Examples
    --------
    >>> from reader import sources
    >>> sources.dataset([{"words": [1, 2], "meta": {"id": 7}}, {"words": [3], "meta": {"id": 8}}])
    <source of 2 samples; words: int64() as sequences, meta.id: int64()>
    """
    if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")):
        raise ArgumentError(f"sources.dataset needs len(obj) and obj[i], which a {type(obj).__name__} lacks.")
    if hasattr(obj, "iloc") and hasattr(obj, "columns"):
        raise ArgumentError("A data frame's items are its columns. Give it to sources.arrays(features=frame).")
    if not len(obj):
        raise ArgumentError("sources.dataset was given an empty data set.")
    source = _Dataset(obj, names, [sequences] if isinstance(sequences, str) else sequences)
    # A subclass is never taken for it, since it may read otherwise.
    if type(obj) is loaded_class("torch.utils.data", "TensorDataset") and not sequences:
        return _Tensors(obj, source.streams)
    return source


class _Tensors(Arrays):
    """A `TensorDataset`, which is gathered as arrays are."""

    def __init__(self, obj: Any, streams: Sequence[Stream]) -> None:
        super().__init__({stream.name: np.asarray(tensor) for stream, tensor in zip(streams, obj.tensors)})
        self._obj = obj

    def items(self, context: BlockContext) -> list[Any]:
        return [self._obj[index] for index in context.ids.tolist()]


class _Dataset(Source):
    def __init__(self, obj: Any, names: Sequence[str] | None, sequences: Collection[str]) -> None:
        self._obj, self._length, self._draws = obj, len(obj), SeededDraws(obj)
        self.access = Access(Medium.USER_CODE, objects=(obj,))
        (first,) = examples = self.items(BlockContext.of(np.zeros(1, np.int64)))
        top = item_layout.top_level(first, names)
        self._tuple_size = len(top) if isinstance(first, tuple | list) and top[0][0] else None
        try:
            found = [leaf for path, name in top for leaf in item_layout.flattened(part_at(first, path), path, name)]
        except (LookupError, TypeError) as error:
            raise UnequalRows(f"Item 0 of the data set lacks one of the parts {[name for _, name in top]}.") from error
        for name in sequences:
            one_of("sequences", name, [name for _, name in found])
        if any(item_layout.may_vary(part_at(first, path)) for path, _ in found):
            for index in spread_ids(self._length)[1:]:
                with suppress(Exception):  # It is raised at its own minibatch.
                    examples += self.items(BlockContext.of(np.array([index])))
        self._parts = [item_layout.describe(path, name, examples, sequences) for path, name in found]
        forms = {part.stream.name: Form(sequence=True) for part in self._parts if part.is_sequence}
        self.schema = Schema(tuple(part.stream for part in self._parts), forms, classes=classes_of(obj), count="rows")

    def __len__(self) -> int:
        return self._length

    def items(self, context: BlockContext) -> list[Any]:
        return self._draws.run(lambda reseed: list(self._each(context, reseed)), context.seed)

    def locate(self, context: BlockContext) -> list[Piece]:
        columns = self._draws.run(partial(self._stacked, context), context.seed)
        return [Piece(columns, np.arange(len(context.ids), dtype=np.int64), owned=True)]

    def _each(self, context: BlockContext, reseed: Reseed) -> Iterator[Any]:
        obj, indices = self._obj, context.ids.tolist()
        # A transform of Hugging Face's would see the whole batch, so an item could depend on its neighbours.
        if type(obj) is loaded_class("datasets", "Dataset") and obj.format["type"] in (None, "numpy", "torch"):
            batches = (indices[start:stop] for start, stop in pairwise(context.bounds) if start < stop)
            return (item for batch in batches for item in obj.__getitems__(batch))
        return each_item(obj, indices, context.positions.tolist(), reseed)

    def _stacked(self, context: BlockContext, reseed: Reseed) -> dict[str, Any]:
        """Each part is copied as soon as it comes, because the data set may refill one buffer for many items."""
        ids, tensor, size = context.ids, loaded_class("torch", "Tensor"), self._tuple_size
        columns: list[Any] = [
            [None] * len(ids) if is_sequence else shared_memory.empty((len(ids), *stream.shape), stream.dtype)
            for _, stream, is_sequence in self._parts
        ]
        writers = [(part, part.path, *_fast_types(part), column) for part, column in zip(self._parts, columns)]
        for row, item in enumerate(self._each(context, reseed)):
            if size is not None and isinstance(item, tuple | list) and len(item) != size:
                raise UnequalRows(f"Item {ids[row]} of the data set has {len(item)} part(s), but the first has {size}.")
            for part, path, shape, dtype, numbers, column in writers:
                try:
                    value = item[path[0]] if len(path) == 1 else part_at(item, path)
                except (LookupError, TypeError) as error:
                    raise UnequalRows(
                        f"Item {ids[row]} of the data set lacks the part {part.stream.name!r}."
                    ) from error
                try:
                    if type(value) is tensor:
                        value = value.numpy()  # In half the time that NumPy's own conversion takes.
                    if type(value) in numbers or (
                        type(value) is np.ndarray and value.shape == shape and value.dtype == dtype
                    ):
                        column[row] = value
                        continue
                except (TypeError, RuntimeError, OverflowError):
                    pass
                _store(column, row, value, part, f"Item {ids[row]} of the data set")
        return {
            part.stream.name: packed_sequences(column, part.stream, lambda row: f"Item {ids[row]} of the data set")
            if part.is_sequence
            else column
            for part, column in zip(self._parts, columns)
        }


def _fast_types(part: Part) -> tuple[tuple[int, ...] | None, Any, tuple[Any, ...]]:
    """The shape and type of the arrays, and the types of the single numbers, that need no further check."""
    _, shape, dtype = part.stream
    if part.is_sequence or dtype.hasobject:
        return None, None, ()
    return shape, dtype, () if shape or dtype.kind not in "biuf" else (dtype.type, _PYTHON_TYPES.get(dtype.name))


def _store(column: Any, row: int, value: Any, part: Part, origin: str) -> None:
    stream = part.stream
    if stream.dtype.hasobject and not stream.shape:
        column[row] = value
        return
    array: Array = as_array(value, origin)
    if part.is_sequence:
        column[row] = array.copy()
    elif array.ndim == len(stream.shape) > 0 and array.shape != stream.shape and array.shape[1:] == stream.shape[1:]:
        raise UnequalRows(
            f"{origin} gave {stream.name!r} the shape {array.shape}, not {stream.shape}. If it holds sequences, pass "
            f"sequences=[{stream.name!r}] to sources.dataset. Or join the items yourself, with collate=."
        )
    else:
        column[row] = conform(array[None], stream, 1, origin)[0]
