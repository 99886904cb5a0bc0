"""Many cells at once, in loops with no branch, which the compiler turns into vector code.

One number at a time, the processor mostly waits on a chain of dependent steps. These take the usual spellings several
times faster, give the same bits as `scan_number`, and leave every other cell to it. `edges` holds each cell's start
and stop in turn.
"""

from typing import Any

import numpy as np
from numpy import float64, int32, int64, uint32, uint64

from reader.native.jit import inline, kernel
from reader.sources.text.numbers import ZEROS, digits_value, not_digits
from reader.sources.text.words import trailing_zeros, word_at
from reader.support.dtypes import Array

VECTOR_WIDTH = 8
SCRATCH_ROWS = 7
REACH = 28
"""How far before a cell's stop `scan_decimals` reads."""
_SPACE, _PLUS, _MINUS, _LOWER_E = b" +-e"


@kernel
def scan_short_wholes(text: Array, edges: Array, out: Array, scratch: Array) -> bool:
    """Fill `out` if every cell has one to four digits, as pixels do."""
    words = scratch[0].view(uint32)
    for i in range(len(out)):
        words[i] = word_at(text, edges[2 * i])
    wrong = uint32(0)
    for i in range(len(out)):
        size = uint32(edges[2 * i + 1] - edges[2 * i])
        word = uint32(uint32(words[i] ^ uint32(0x30303030)) << (uint32(32 - 8 * size) & uint32(31)))
        wrong |= uint32(uint32(uint32(word + uint32(0x76767676)) | word) & uint32(0x80808080))
        wrong |= uint32(uint32(size - 1) >> uint32(2))
        word = uint32(uint32(word * uint32(10 << 8 | 1)) >> uint32(8)) & uint32(0x00FF00FF)
        out[i] = int32(uint32(word * uint32(100 << 16 | 1)) >> uint32(16))
    return not wrong


@inline
def _last_bytes(word: Any, count: Any) -> Any:
    """The word's last `count` bytes as digits' values, and zeros before them."""
    shift = uint64(32 - 4 * min(max(count, 0), 8))
    return (word ^ ZEROS) & (uint64(2**64 - 1) << shift << shift)


@inline
def _power_of_ten(n: Any) -> Any:
    """Exact up to 22, and within a unit in the last place up to 31."""
    low = (10.0 if n & 1 else 1.0) * (100.0 if n & 2 else 1.0) * (1e4 if n & 4 else 1.0)
    return low * ((1e8 if n & 8 else 1.0) * (1e16 if n & 16 else 1.0))


@inline
def _decimal(head: Any, last: Any, middle: Any, first: Any, size: Any, tail: Any, point: int, single: bool) -> Any:
    """From the word at a cell's start, the three before its exponent, and the exponent's four bytes or 0."""
    lead = head & uint64(0xFF)
    signed = int64((lead == _MINUS) | (lead == _PLUS) | (lead == _SPACE))
    head = (head >> uint64(8 * signed)) ^ ZEROS
    # The last byte is never counted, so that the one after the digits is always in the word.
    whole = trailing_zeros(not_digits(head) | uint64(1 << 63)) >> 3
    places = size - signed - whole - 1
    pointed = ((head ^ ZEROS) >> uint64(8 * whole)) & uint64(0xFF) == point
    last, middle, first = _last_bytes(last, places), _last_bytes(middle, places - 8), _last_bytes(first, places - 16)
    power = _last_bytes(tail << uint64(32), 2 if tail else 0)
    mark = (tail >> uint64(8)) & uint64(0xFF)
    sound = (not_digits(power) | not_digits(last) | not_digits(middle) | not_digits(first)) == 0
    sound &= (pointed | (places < 0)) & (places <= 22) & (whole + max(places, 0) > 0)
    sound &= (tail == 0) | (mark == _MINUS) | (mark == _PLUS)
    places, exponent = max(places, 0), int64((power >> uint64(48) & uint64(15)) * uint64(10) + (power >> uint64(56)))
    scale = _power_of_ten(places)
    fraction = (float64(int64(digits_value(first))) * 1e8 + float64(int64(digits_value(middle)))) * 1e8
    units = float64(int64(digits_value(head << uint64(56 - 8 * whole) << uint64(8))))
    mantissa = units * scale + (fraction + float64(int64(digits_value(last))))
    factor = _power_of_ten(exponent)
    value = mantissa * (1.0 if mark == _MINUS else factor) / (scale * (factor if mark == _MINUS else 1.0))
    bits = float64(value).view(uint64)
    # Otherwise it is off by a few units, which cannot change a float32 unless it lies very near a tie.
    exact = (whole + places <= 15) & (exponent == 0)
    clear = uint64((bits + uint64(64 - 2**28 + 2**29)) & uint64(2**29 - 1)) > uint64(128)
    sound &= exact | (single & clear & (exponent < 32) & (value > 1e-37) & (value < 1e38))
    return uint64(bits | uint64(lead == _MINUS) << uint64(63)).view(float64) if sound else np.nan


@kernel
def scan_decimals(text: Array, edges: Array, out: Array, point: int, scratch: Array) -> bool:
    """Fill `out`, with NaN for the cells that it leaves. True if there is none. `scratch` is uint64."""
    heads, lasts, middles, firsts = scratch[0], scratch[1], scratch[2], scratch[3]
    sizes, tails, values = scratch[4], scratch[5], scratch[6].view(float64)
    for i in range(len(out)):
        start, stop = int64(edges[2 * i]), int64(edges[2 * i + 1])
        tail = word_at(text, stop - 8) >> uint64(32)
        has_exponent = (tail & uint64(0xFF) | uint64(0x20) == _LOWER_E) & (stop - start > 4)
        stop -= 4 * has_exponent
        heads[i], sizes[i], tails[i] = word_at(text, start), stop - start, tail * uint64(has_exponent)
        lasts[i], middles[i], firsts[i] = word_at(text, stop - 8), word_at(text, stop - 16), word_at(text, stop - 24)
    # Rounded up to whole vectors. What the spare lanes compute is never looked at.
    for i in range((len(out) + VECTOR_WIDTH - 1) // VECTOR_WIDTH * VECTOR_WIDTH):
        values[i] = _decimal(
            heads[i], lasts[i], middles[i], firsts[i], int64(sizes[i]), tails[i], point, out.itemsize == 4
        )
    complete = True
    for i in range(len(out)):
        out[i] = values[i]
        complete &= values[i] == values[i]
    return complete
