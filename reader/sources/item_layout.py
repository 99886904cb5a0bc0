"""Works out which streams a data set's items hold, from a few of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.schema import Stream
from reader.sources.conforming import as_array
from reader.support.dtypes import Array, is_real

Path = tuple[Any, ...]
"""The keys that lead from an item to one of its parts."""


class Part(NamedTuple):
    """Where a stream is in each item."""

    path: Path
    stream: Stream
    is_sequence: bool


def top_level(first: Any, names: Sequence[str] | None) -> list[tuple[Path, str]]:
    """The path and the name of each part of the first item."""
    if isinstance(first, Mapping):
        return [((key,), str(key)) for key in names or first]
    if isinstance(first, tuple) or (
        isinstance(first, list) and first and not np.isscalar(first[0]) and _has_axes(first[0])
    ):
        names = names or getattr(first, "_fields", None) or _usual_names(len(first))
        if len(set(names)) != len(first):
            raise ArgumentError(f"Items have {len(first)} parts; give as many different names=[...].")
        return [((index,), name) for index, name in enumerate(names)]
    return [((), names[0] if names else "features")]


def _usual_names(count: int) -> list[str]:
    return ["features", "labels", *map(str, range(2, count))][:count]


def _has_axes(value: Any) -> bool:
    array = _array_or_none(value)
    return array is None or array.ndim > 0


def _array_or_none(value: Any) -> Array | None:
    with suppress(DataError):
        return as_array(value, "")
    return None


def part_at(item: Any, path: Path) -> Any:
    for key in path:
        item = item[key]
    return item


def flattened(value: Any, path: Path, name: str) -> Iterator[tuple[Path, str]]:
    """The parts of a nested value, named with dots. A tuple that makes one array of numbers is one part."""
    if isinstance(value, Mapping) and value:
        keys: Sequence[Any] = list(value)
    elif isinstance(value, tuple) and (
        (array := _array_or_none(value)) is None
        or (array.dtype.hasobject and not all(isinstance(v, str | bytes) for v in value))
    ):
        keys = range(len(value))
    else:
        yield path, name
        return
    for key, label in zip(keys, getattr(value, "_fields", keys)):
        yield from flattened(value[key], (*path, key), f"{name}.{label}")


def may_vary(value: Any) -> bool:
    """Whether other items could hold this part in another length. A picture of three axes is taken not to."""
    array = _array_or_none(value)
    return isinstance(value, list) or (array is not None and array.ndim in (1, 2))


def describe(path: Path, name: str, items: Sequence[Any], sequences: Collection[str]) -> Part:
    """The stream for one part, which is a sequence if it is declared to be, or if its length differs among `items`."""
    values = [part_at(items[0], path)]
    for item in items[1:]:
        with suppress(LookupError, TypeError):  # It is reported at its own minibatch.
            values.append(part_at(item, path))
    arrays = list(map(_array_or_none, values))
    if arrays[0] is None:
        return Part(path, Stream(name, (), np.dtype(object)), False)
    first, with_axes = arrays[0], [array for array in arrays if array is not None and array.ndim]
    varies = first.ndim > 0 and len(set(map(len, with_axes))) > 1
    if not (varies or name in sequences):
        return Part(path, Stream(name, first.shape, first.dtype), False)
    filled = next((array for array in with_axes if len(array)), first)
    if filled.ndim and is_real(filled.dtype):
        return Part(path, Stream(name, filled.shape[1:], filled.dtype), True)
    if name in sequences:
        raise ArgumentError(f"sequences= names {name!r}, but that holds no list or array of numbers.")
    return Part(path, Stream(name, (), np.dtype(object)), False)
