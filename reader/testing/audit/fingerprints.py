"""This module fingerprints the rows of a minibatch: the whole row, its input alone, and its class."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reader.errors import FactoryError
from reader.testing.audit.fields import LABEL_NAMES, FieldReader, Fields, Packed
from reader.testing.audit.hashing import NO_HASHES, Hashes, hash_rows, hash_sequences, joined
from reader.testing.common import arrays

Selector = int | str | Callable[[Any], object]
"""A selector picks a part of a minibatch by index, by key or with a function."""

_INPUT_NAMES = (
    *("pixel_values", "input_values", "input_features", "input_ids", "features"),
    *("image", "images", "img", "inputs", "input", "x", "text", "tokens"),
)
_METADATA = re.compile(r"(^|[._])(id|ids|idx|index|indices|key|path|file|filename|name|split|weights?|meta\w*)($|[._])")


class Fingerprints(NamedTuple):
    """The hashes of one minibatch, with one in each array for each row."""

    rows: Hashes
    inputs: Hashes
    classes: Hashes | None
    values: int
    """How many values were read."""


class Fingerprinter:
    """Fingerprints one loader's minibatches. With a `key`, only that part identifies a row."""

    def __init__(self, key: Selector | None = None, label: Selector | None = None) -> None:
        self._key, self._label = key, label
        self._reader, self._key_reader = FieldReader(), FieldReader()
        self._input_names: list[str] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.padded = False
        """Whether rows have changed their shape from one minibatch to another, with no mask or lengths."""

    def __call__(self, minibatch: Any, rows: int | None = None) -> Fingerprints:
        chosen = fields = self._reader.read(minibatch, rows)
        if self._key is not None:
            chosen = self._key_reader.read(_pick(minibatch, self._key, "key"), rows)
        hashes = {name: _hash_field(chosen[name]) for name in sorted(chosen)}
        whole = joined(hashes.values()) if hashes else NO_HASHES
        if not len(whole):
            return Fingerprints(whole, whole, whole, 0)
        for name, part in chosen.items():
            shape = tuple(getattr(part, "shape", ())[1:])
            self.padded |= self._shapes.setdefault(name, shape) != shape
        if not self._input_names or not hashes.keys() >= set(self._input_names):
            self._input_names = _input_names(chosen) if self._key is None else list(hashes)
        inputs = joined(hashes[name] for name in self._input_names)
        if self._label is None:
            name = next((name for name in LABEL_NAMES if name in fields), "")
            is_hashed = chosen is fields and getattr(fields.get(name), "ndim", 0) == 1
            classes = hashes[name] if is_hashed else _class_hashes(fields.get(name), len(whole))
        else:
            classes = _class_hashes(_pick(minibatch, self._label, "label"), len(whole))
        return Fingerprints(whole, inputs, classes, sum(map(_size, chosen.values())))


def _pick(minibatch: Any, choice: Selector, option: str) -> Any:
    try:
        if isinstance(choice, str) and not hasattr(minibatch, "keys") and hasattr(minibatch, choice):
            return getattr(minibatch, choice)
        return choice(minibatch) if callable(choice) else minibatch[choice]
    except (KeyError, IndexError, TypeError) as error:
        raise FactoryError(f"{option}={choice!r} does not pick a part of a minibatch: {error!r}.") from error


def _hash_field(part: Any) -> Hashes:
    return hash_sequences(part.steps, part.lengths) if isinstance(part, Packed) else hash_rows(part)


def _size(part: Any) -> int:
    """Count the values in a field, or in a list of arrays or texts."""
    part = part.steps if isinstance(part, Packed) else part
    if hasattr(part, "shape"):
        return math.prod(part.shape)
    return (
        sum(map(_size, part)) if isinstance(part, list | tuple) else len(part) if isinstance(part, str | bytes) else 1
    )


def _input_names(fields: Fields) -> list[str]:
    """Choose what the model sees, as against labels and metadata: by name, or else the first or widest field."""
    for known in _INPUT_NAMES:
        if found := [name for name in fields if name.rpartition(".")[2] == known]:
            return sorted(found)
    named = [name for name in fields if name not in LABEL_NAMES[:-1] and not _METADATA.search(name)] or list(fields)
    wide = [name for name in named if _size(fields[name]) > len(fields[name])]
    if not wide:  # A table with a field for each column.
        return sorted(named[:-1] if len(named) > 1 and named[-1].isdecimal() else named)
    numeric = [name for name in wide if not isinstance(fields[name], list | tuple)] or wide
    return [wide[0] if wide[0][0].isdecimal() else max(numeric, key=lambda name: _size(fields[name]))]


def _class_hashes(labels: Any, rows: int) -> Hashes | None:
    """Hash each row's class, which is an id, a name or a one-hot row. Return None for any other labels."""
    if labels is None or isinstance(labels, Packed):
        return None
    try:
        values = arrays.host_view(labels)
    except ValueError:
        return None
    is_table = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "fiub"
    if is_table and np.allclose(values.sum(1), 1, atol=0.01):
        values = values.argmax(1)
    return hash_rows(values.reshape(-1)) if values.size == rows else None
