"""Reads the items of a map-style data set, and recognises an item by its content."""

import hashlib
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from reader.user_code.draws import Purpose, Reseed


def loaded_class(module: str, name: str) -> Any:
    """That class, or None if the user has not imported its module."""
    return getattr(sys.modules.get(module), name, None)


def unwrapped(dataset: Any, keys: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The data set beneath any of PyTorch's plain `Subset`s, and the keys there."""
    subset = loaded_class("torch.utils.data", "Subset")
    while type(dataset) is subset:
        indices = dataset.indices
        dataset, keys = dataset.dataset, [indices[key] for key in keys]
    return dataset, keys


def each_item(dataset: Any, keys: Sequence[Any], positions: Sequence[int], reseed: Reseed) -> Iterator[Any]:
    """The items one by one. An error names its item."""
    key = position = None
    try:
        if reseed is None:
            for key, position in zip(keys, positions):  # noqa: B007
                yield dataset[key]
        else:
            for key, position in zip(keys, positions):
                reseed(Purpose.ITEM, position)
                yield dataset[key]
    except Exception as error:
        blame(error, f"item {key!r} of the data set", position)
        raise


def all_items(dataset: Any, keys: Sequence[Any], position: int, reseed: Reseed) -> list[Any]:
    """As `each_item`, for adjacent positions and at half the cost."""
    if reseed or type(keys) is not list:
        return list(each_item(dataset, keys, range(position, position + len(keys)), reseed))
    coming = iter(keys)
    try:
        return [dataset[key] for key in coming]
    except Exception as error:
        failed = len(keys) - operator.length_hint(coming) - 1
        blame(error, f"item {keys[failed]!r} of the data set", position + failed)
        raise


def blame(error: Exception, what: str, position: int | None) -> None:
    """Note on an error what was being read, and at which position."""
    with suppress(AttributeError):  # It may be frozen.
        error.add_note(f"While reading {what}.")
        error.reader_position = position  # type: ignore[attr-defined]


def blamed_position(error: Exception) -> int | None:
    """The position that `blame` noted, if any."""
    return getattr(error, "reader_position", None)


def leaves(item: Any) -> Iterator[Any]:
    """The parts of an item that are no mappings, tuples or lists."""
    if isinstance(item, Mapping | tuple | list):
        for part in item.values() if isinstance(item, Mapping) else item:
            yield from leaves(part)
    else:
        yield item


def content_of(leaf: Any) -> bytes | None:
    """The bytes that tell a number, a text, an array or a picture from others. None for any other object."""
    if isinstance(leaf, str | bytes | int | float | complex | None):
        return repr(leaf).encode()
    if hasattr(leaf, "__array__") or hasattr(leaf, "__array_interface__"):
        with suppress(TypeError, ValueError, RuntimeError):
            array = np.asarray(leaf)
            return None if array.dtype.hasobject else array.tobytes()
    return None


def item_digest(item: Any) -> str:
    """A short hash of all that `content_of` knows of an item's leaves."""
    total = hashlib.sha256()
    for leaf in leaves(item):
        total.update((content_of(leaf) or b"") + b"\0")
    return total.hexdigest()[:16]
