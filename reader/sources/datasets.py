"""Map-style data sets, whose items are read one by one and stacked."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from reader.context import BlockContext
from reader.errors import ArgumentError, DataError
from reader.schema import Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.conforming import as_array, conform, stream_like
from reader.sources.custom import classes_of
from reader.sources.memory import Arrays
from reader.support.dtypes import Array

_NUMBERS = frozenset({bool, int, float, *(np.dtype(code).type for code in "?bhilBHILefd")})
_SEQUENCES = tuple, list
_DTYPE = attrgetter("dtype")


def dataset(obj: Any, *, names: Sequence[str] | None = None) -> Source:
    """A source over anything with `len` and `obj[i]`, whose first item sets each stream's shape and type.

    An item is a mapping, a tuple or one array. `names` names a tuple's parts (by default `features` and
    `labels`), or picks a mapping's keys.
    """
    if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")):
        raise ArgumentError(f"sources.dataset needs len(obj) and obj[i], which a {type(obj).__name__} lacks.")
    if hasattr(obj, "iloc") and hasattr(obj, "columns"):
        raise ArgumentError("A data frame's items are its columns. Give it to sources.arrays(features=frame).")
    if not len(obj):
        raise ArgumentError("sources.dataset was given an empty data set.")
    source = _Dataset(obj, names)
    if type(obj) is _loaded("torch.utils.data", "TensorDataset"):
        return Arrays({stream.name: np.asarray(tensor) for stream, tensor in zip(source.streams, obj.tensors)})
    return source


def _loaded(module: str, name: str) -> Any:
    """None if the user has not imported it. Subclasses are never taken for it, since they may read otherwise."""
    return getattr(sys.modules.get(module), name, None)


class _Dataset(Source):
    def __init__(self, obj: Any, names: Sequence[str] | None) -> None:
        self._obj, self._length, self.access = obj, len(obj), Access(Medium.USER_CODE, objects=(obj,))
        first = obj[0]
        self._keys: list[Any] | range | None = None
        if isinstance(first, Mapping):
            self._keys = list(names or first)
            names = [str(key) for key in self._keys]
        elif isinstance(first, tuple) or (isinstance(first, list) and first and np.ndim(first[0])):
            names = names or getattr(first, "_fields", None) or ("features", "labels")[: len(first)]
            if len(set(names)) != len(first):
                raise ArgumentError(f"Items have {len(first)} parts; give as many different names=[...].")
            self._keys = range(len(first))
        streams = tuple(map(stream_like, names or ["features"], self._parts(first, 0)))
        self.schema = Schema(streams, classes=classes_of(obj), count="rows")

    def __len__(self) -> int:
        return self._length

    def _parts(self, item: Any, index: int) -> Sequence[Any]:
        keys = self._keys
        if keys is None:
            return [item]
        if type(keys) is range and isinstance(item, _SEQUENCES):
            if len(item) != len(keys):
                raise DataError(f"Item {index} of the data set has {len(item)} part(s), but the first has {len(keys)}.")
            return item
        try:
            return [item[key] for key in keys]
        except (KeyError, IndexError, TypeError) as error:
            raise DataError(f"Item {index} of the data set lacks one of the parts {list(keys)}.") from error

    def locate(self, context: BlockContext) -> list[Piece]:
        ids = context.ids
        indices, obj, columns = ids.tolist(), self._obj, [list[Any]() for _ in self.streams]
        # A transform of Hugging Face's would see the whole batch, so an item could depend on its neighbours.
        if type(obj) is _loaded("datasets", "Dataset") and obj.format["type"] in (None, "numpy", "torch"):
            obj = dict(zip(indices, obj.__getitems__(indices)))
        tensor = _loaded("torch", "Tensor")
        for index in indices:
            try:
                item = obj[index]
            except Exception as error:
                error.add_note(f"While reading item {index} of the data set.")
                raise
            for column, part in zip(columns, self._parts(item, index)):
                # Copied, because the data set may refill one buffer for many items.
                if type(part) is np.ndarray:
                    part = part.copy()
                elif type(part) is tensor:
                    part = _copy_of_tensor(part, index)
                elif type(part) not in _NUMBERS:
                    part = as_array(part, f"Item {index}").copy()
                column.append(part)
        arrays = {stream.name: _stack(column, stream, indices) for stream, column in zip(self.streams, columns)}
        return [Piece(arrays, np.arange(len(ids), dtype=np.int64), owned=True)]


def _copy_of_tensor(tensor: Any, index: int) -> Any:
    try:
        return tensor.numpy().copy()  # In half the time that NumPy's own conversion takes.
    except (TypeError, RuntimeError):
        return as_array(tensor, f"Item {index}").copy()


def _stack(parts: list[Any], stream: Stream, indices: list[int]) -> Array:
    _, shape, dtype = stream
    kind, *others = set(map(type, parts))
    if not (others or dtype.hasobject) and (kind in _NUMBERS or len(set(map(_DTYPE, parts))) == 1):
        with suppress(ValueError):  # Shapes differ, and the item at fault is found below.
            rows = np.array(parts)
            if rows.dtype == dtype and rows.shape[1:] == shape:
                return rows
    places = (f"Item {index} of the data set" for index in indices)
    return np.concatenate([conform(np.asarray(part)[None], stream, 1, place) for part, place in zip(parts, places)])
