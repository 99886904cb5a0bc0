"""This module gives each row a 64-bit hash, with no Python loop over the rows of an array.

A row's hash is the sum of its values, each times a weight for its position. So it is the same whether the row comes
stacked, packed or alone, whatever the width of its type, and with any number of zeros after it.
"""

import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.common import arrays

Hashes = NDArray[np.uint64]
NO_HASHES: Hashes = np.zeros(0, np.uint64)


def hash_rows(field: Any) -> Hashes:
    """Hash each row of an array, or each item of a list."""
    if isinstance(field, list | tuple):
        return np.array([_hash_item(item) for item in field], np.uint64)
    rows = arrays.host_view(field)
    if not _is_numeric(rows):
        return hash_rows(rows.tolist())
    rows = rows.reshape(len(rows), rows[:1].size)
    weights = _weights(rows.shape[1])
    return _summed(np.einsum("ij,j->i", part, weights, dtype=np.uint64) for part in _words(rows))


def hash_sequences(steps: Any, lengths: NDArray[Any]) -> Hashes:
    """Hash sequences that lie end to end along the first axis."""
    if isinstance(steps, list | tuple) or not _is_numeric(steps := arrays.host_view(steps)):
        stops = np.cumsum(lengths).tolist()
        return hash_rows([steps[start:stop] for start, stop in zip([0, *stops], stops)])
    counts = lengths.astype(np.int64) * steps[:1].size
    starts = np.cumsum(counts) - counts
    weights = _weights(int(counts.max(initial=0)))[np.arange(counts.sum()) - np.repeat(starts, counts)]
    products = _summed(part * weights for part in _words(steps.reshape(-1)[: counts.sum()]))
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(products, dtype=np.uint64)])
    hashes: Hashes = totals[starts + counts] - totals[starts]
    return hashes


def joined(columns: Iterable[Hashes]) -> Hashes:
    """Return one hash for each row of several fields."""
    first, *others = columns
    for column in others:
        first = _mixed(first) + column
    return first


def _summed(parts: Iterable[Hashes]) -> Hashes:
    """Add up the hashes of the one or two parts that `_words` gives. A second part of zeros changes nothing."""
    first, *others = parts
    return first + others[0] * np.uint64(0x9E3779B97F4A7C15) if others else first


def _is_numeric(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biuf" or "float" in values.dtype.name


def _words(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Return unsigned integers for the values. A float64 gives its float32, and what that lacks."""
    if values.dtype.kind in "biu":
        return [values.astype(np.uint64) if values.dtype.kind == "i" else values]
    with np.errstate(all="ignore"):
        parts = [values.astype(np.float32, copy=False)]
        if values.dtype.itemsize > 4:
            parts.append(np.where(np.isfinite(values), values - parts[0], 0).astype(np.float32))
    # Round numbers differ only in their high bits, most of which a product would lose.
    return [(bits := part.view(np.uint32)) ^ (bits >> 16) for part in parts]


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _weights(count: int) -> Hashes:
    return _weight_table(count.bit_length())[:count]


@lru_cache(maxsize=16)
def _weight_table(bits: int) -> Hashes:
    return _mixed(np.arange(1, 1 + (1 << bits), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)


def _hash_item(item: Any) -> int:
    if isinstance(item, list | tuple) and item and type(item[0]) in (int, float):
        try:
            item = np.array(item)
        except ValueError:
            return digest(*map(_hash_item, item))
    if isinstance(item, int | float) or hasattr(item, "shape"):
        values = arrays.host_view(item)
        return int(hash_rows(values.reshape(1, -1))[0]) if _is_numeric(values) else digest(values.tolist())
    if isinstance(item, Mapping | list | tuple):
        return digest(*map(_hash_item, item.values() if isinstance(item, Mapping) else item))
    if hasattr(item, "tobytes"):
        return digest(item.tobytes())
    # The default repr is an address, which a later object may have too.
    has_address = repr(item) == object.__repr__(item) and hasattr(item, "__dict__")
    return _hash_item(vars(item)) if has_address else digest(item)


def digest(*values: object) -> int:
    """Hash some bytes or plain values."""
    state = hashlib.sha1(usedforsecurity=False)
    for value in values:
        state.update(value if isinstance(value, bytes) else f"{value!r},".encode(errors="replace"))
    return int.from_bytes(state.digest()[:8])
