"""Each row ends in a check of its bytes, its number and its data set. A stored format: see docs/stored-formats.md.

One for each row, because a rank reads parts of chunks and single rows, and must be able to check just those.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from reader.native.jit import inline, kernel
from reader.order.shuffles import absorb
from reader.support.dtypes import Array, Ids


@kernel
def _fill_factors(factors: Array) -> None:
    for j in range(len(factors)):
        factors[j] = absorb(0, j) >> uint64(32) | uint64(1)


def factors_for(record_bytes: int) -> Array:
    factors = np.empty(record_bytes // 4 - 1, np.uint32)
    _fill_factors(factors)
    return factors


@inline
def _check(words: Array, row: int, sample: int, factors: Array, key: Any) -> Any:
    total = uint64(0)
    for j in range(len(factors)):
        total += uint64(words[row, j]) * uint64(factors[j])
    return uint32(absorb(absorb(key, sample), total) >> uint64(32))


@kernel
def seal(words: Array, first: int, factors: Array, key: Any) -> None:
    """Write each record's checksum. `words` is uint32, one record a row, from sample `first` on."""
    for row in range(len(words)):
        words[row, len(factors)] = _check(words, row, first + row, factors, key)


@kernel
def first_damaged(words: Array, first: int, samples: Ids, factors: Array, key: Any) -> int:
    """Return the first row with a wrong checksum, or -1. The rows are the samples `first + samples`."""
    for row in range(len(words)):
        if words[row, len(factors)] != _check(words, row, first + samples[row], factors, key):
            return row
    return -1
