"""This module hashes the rows that a loader yields, since real data does not carry sample ids."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reader.errors import FactoryError
from reader.testing.common import arrays
from reader.testing.common.formatting import format_list

Hashes = NDArray[np.uint64]
Selector = int | str | Callable[[Any], object]
"""A selector picks a part of a minibatch by index, by key or with a function."""


class EpochHashes(NamedTuple):
    """This holds the hashes of what one loader yielded in one epoch."""

    sizes: list[int]
    rows: Hashes
    classes: Hashes | None
    finished: bool
    padded: bool
    """This is true if the shape of the rows changes from one minibatch to the next."""


def read_epoch(loader: Any, key: Selector | None, label: Selector | None, max_steps: int | None) -> EpochHashes:
    sizes: list[int] = []
    rows, classes = [], []
    finished, shapes = True, set()
    for minibatch in loader:
        if len(sizes) == max_steps:
            finished = False
            break
        fields = _fields(minibatch)
        chosen = list(fields.values()) if key is None else list(_fields(_pick(minibatch, key, "key")).values())
        hashes = _hash_rows(chosen)
        shapes |= {tuple(tuple(getattr(part, "shape", ())[1:]) for part in chosen)} if len(hashes) else set()
        sizes.append(len(hashes))
        rows.append(hashes)
        labels = _default_labels(fields) if label is None else _pick(minibatch, label, "label")
        if labels is not None and len(hashes):
            classes.append(_class_hashes(labels))
    known = [part for part in classes if part is not None]
    labelled = known and sum(map(len, known)) == sum(sizes)
    hashes = np.concatenate([np.zeros(0, np.uint64), *rows])
    return EpochHashes(sizes, hashes, np.concatenate(known) if labelled else None, finished, len(shapes) > 1)


def _pick(minibatch: Any, choice: Selector, option: str) -> Any:
    try:
        return choice(minibatch) if callable(choice) else minibatch[choice]
    except (KeyError, IndexError, TypeError) as error:
        raise FactoryError(f"{option}={choice!r} does not pick a part of a minibatch: {error!r}.") from error


def _fields(minibatch: Any) -> dict[Any, Any]:
    """Return the parts of a minibatch that have a row for each sample. A list may be one part or hold several."""
    if not isinstance(minibatch, Mapping) and not (
        isinstance(minibatch, tuple | list) and all(map(_is_field, minibatch))
    ):
        return {"": arrays.sparse_rows_as_bytes(minibatch)} if _is_field(minibatch) else {}
    parts = _with_sequences(
        {name: arrays.sparse_rows_as_bytes(part) for name, part in _items(minibatch) if _is_field(part)}
    )
    sized = sorted(
        (part for part in parts.values() if not isinstance(part, Mapping)), key=lambda part: not hasattr(part, "shape")
    )
    return dict(_flattened(parts, len(sized[0]) if sized else None))


def _with_sequences(parts: dict[Any, Any]) -> dict[Any, Any]:
    """Replace each field `x` that comes with `x_offsets` or `x_lengths` by a list of its sequences."""
    for name, kind in itertools.product(list(parts), ("offsets", "lengths")):
        if name in parts and f"{name}_{kind}" in parts:
            bounds, rows = arrays.host_copy(parts.pop(f"{name}_{kind}")).tolist(), parts[name]
            rows = rows if isinstance(rows, list) else arrays.host_copy(rows)
            packed = (rows[start:stop] for start, stop in itertools.pairwise(bounds))
            sequences = packed if kind == "offsets" else (row[:length] for row, length in zip(rows, bounds))
            parts[name] = list(map(_item_bytes, sequences))
    return parts


def _items(container: Any) -> Any:
    return container.items() if isinstance(container, Mapping) else enumerate(container)


def _flattened(container: Any, rows: int | None, prefix: str = "") -> Iterator[tuple[Any, Any]]:
    for key, part in _items(container):
        name = f"{prefix}{key}" if prefix else key
        nested = isinstance(part, list | tuple) and len(part) != rows and all(map(_is_field, part))
        if isinstance(part, Mapping) or nested:
            yield from _flattened(part, rows, f"{name}.")
        elif _is_field(part):
            yield name, part


def _is_field(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping) or len(getattr(value, "shape", ())) > 0


def _row_bytes(field: Any) -> list[Any]:
    if isinstance(field, list | tuple):
        return [_item_bytes(item) for item in field]
    rows = arrays.host_copy(field)
    if rows.dtype.kind in "OUS":
        return [_item_bytes(item) for item in rows.tolist()]
    return list(np.ascontiguousarray(rows).reshape(len(rows), rows[:1].size).view(np.uint8))


def _item_bytes(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, Mapping | list | tuple):
        return b",".join(map(_item_bytes, item.values() if isinstance(item, Mapping) else item))
    if hasattr(item, "shape"):
        return arrays.host_copy(item).tobytes()
    return bytes(item.tobytes()) if hasattr(item, "tobytes") else repr(item).encode()


def _hash_rows(fields: list[Any]) -> Hashes:
    columns = [_row_bytes(field) for field in fields]
    if len({len(column) for column in columns}) > 1:
        raise FactoryError(
            f"A minibatch's parts have {format_list(map(len, columns))} rows. "
            "Pass key= to pick the part that has one row for each sample."
        )
    digests = []
    for parts in zip(*columns):
        digest = hashlib.sha1(usedforsecurity=False)
        for part in parts:
            digest.update(part)
        digests.append(digest.digest()[:8])
    return np.frombuffer(b"".join(digests), np.uint64)


def _default_labels(fields: dict[Any, Any]) -> Any:
    return next((fields[name] for name in ("labels", "label", "target", "targets", "y", 1) if name in fields), None)


def _class_hashes(labels: Any) -> Hashes | None:
    """Hash each row's class, which is an id, a name or a one-hot row. Return None for any other labels."""
    try:
        values = arrays.host_copy(labels)
    except ValueError:
        return None
    if (
        values.ndim == 2
        and values.shape[1] > 1
        and values.dtype.kind in "fiub"
        and np.allclose(values.sum(1), 1, atol=0.01)
    ):
        values = values.argmax(1)
    return _hash_rows([values.reshape(-1)]) if values.size == len(values) else None
