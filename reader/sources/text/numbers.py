"""Decimal text to float64, bit for bit as Python's `float` gives it.

`scan_number` takes nearly every number. For the rest (exact ties, subnormals, `inf`) it gives NaN, and the
caller hands the text to `parse_number`.
"""

import re
from typing import Any

import numpy as np
from numpy import float64, int64, uint64

from reader.native.jit import inline
from reader.sources.text.words import leading_zeros, trailing_zeros, wide_product, word_at
from reader.support.dtypes import Array

_LEAST_EXPONENT, _GREATEST_EXPONENT = -330, 310
_WHOLE_POWERS = np.array([10**n for n in range(20)], np.uint64)
_EXACT_POWERS = np.array([float(10**n) for n in range(23)])
ZEROS = uint64(0x3030303030303030)
_ZERO, _PLUS, _MINUS, _LOWER_E = b"0+-e"


def _leading_bits(exponent: int) -> tuple[int, int, int]:
    """10**exponent as (high * 2**64 + low) * 2**(scale - 2048), cut to 128 bits."""
    scaled = 10**exponent << 2048 if exponent >= 0 else (1 << 2048) // 10**-exponent
    scale = scaled.bit_length() - 128
    return scaled >> scale + 64, scaled >> scale & (1 << 64) - 1, scale


_WIDE_POWERS = np.array([_leading_bits(n) for n in range(_LEAST_EXPONENT, _GREATEST_EXPONENT + 1)], np.uint64)


@inline
def not_digits(word: Any) -> Any:
    """Of eight bytes less ZEROS: the top bit of the first that is no digit, and perhaps of later ones."""
    return ((word + uint64(0x7676767676767676)) | word) & uint64(0x8080808080808080)


@inline
def digits_value(word: Any) -> Any:
    """Eight digits less ZEROS, as one number."""
    word = (word * uint64(10 << 8 | 1)) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    word = (word * uint64(100 << 16 | 1)) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    return (word * uint64(10000 << 32 | 1)) >> uint64(32)


@inline
def digit_run(text: Array, at: int) -> tuple[Any, int]:
    """The value and length of the up to eight digits at `at`, with no branch for each."""
    word = word_at(text, at) ^ ZEROS
    count = trailing_zeros(not_digits(word)) >> 3
    return digits_value(word << uint64(64 - 8 * count) if count else uint64(0)), count


@inline
def _append_digits(text: Array, at: int, mantissa: Any) -> tuple[Any, int, int]:
    """The longer mantissa, where the digits end, and how many found no room among its 19."""
    count = 8
    while count == 8:
        run, count = digit_run(text, at)
        if mantissa >= _WHOLE_POWERS[uint64(19 - count)]:
            dropped = 0
            while uint64(text[at] - _ZERO) < 10:
                if mantissa < uint64(10**18):
                    mantissa = mantissa * uint64(10) + uint64(text[at] - _ZERO)
                else:
                    dropped += 1
                at += 1
            return mantissa, at, dropped
        mantissa = mantissa * _WHOLE_POWERS[uint64(count)] + run
        at += count
    return mantissa, at, 0


@inline
def _scale(mantissa: Any, exponent: int, cut: bool) -> Any:
    """mantissa * 10**exponent by Eisel and Lemire's method, or NaN where 128 bits cannot settle it."""
    if mantissa == 0:
        return 0.0
    if not _LEAST_EXPONENT <= exponent <= _GREATEST_EXPONENT:
        return np.nan
    row = uint64(exponent - _LEAST_EXPONENT)
    shift = leading_zeros(mantissa)
    high, low = wide_product(mantissa << uint64(shift), _WIDE_POWERS[row, 0])
    carried = wide_product(mantissa << uint64(shift), _WIDE_POWERS[row, 1])[0]
    low += carried
    high += uint64(low < carried)
    spare = uint64(10) + (high >> uint64(63))
    half = uint64(1) << (spare - uint64(1))
    rest = high & (half + half - uint64(1))
    # The true product is up to 2 above in `low`, and up to 17 above in `high` if digits were cut.
    near_tie = ((rest == half) & (low == 0)) | ((rest == half - uint64(1)) & (low >= uint64(2**64 - 2)))
    biased = int64(_WIDE_POWERS[row, 2]) - 2048 + 128 + int64(spare) - shift + 1075
    if near_tie | (cut & (half - rest <= uint64(18))) | (uint64(biased - 1) >= 2045):
        return np.nan
    # The leading bit adds one to the exponent, and so does a carry from rounding.
    return uint64((uint64(biased - 1) << uint64(52)) + (high >> spare) + uint64(rest >= half)).view(float64)


@inline
def scan_number(text: Array, at: int, stop: int, point: int) -> tuple[Any, int]:
    """The number that starts at `at`, and where it ends. `text[stop]` is no digit."""
    first = text[uint64(at)]
    at += (first == _MINUS) | (first == _PLUS)
    # As a bit, since a branch on random signs is mispredicted half of the time.
    sign = uint64(first == _MINUS) << uint64(63)
    mantissa, digits = digit_run(text, at)
    at += digits
    exponent = 0
    if digits == 8:
        mantissa, end, exponent = _append_digits(text, at, mantissa)
        at, digits = end, digits + end - at
    cut = exponent > 0
    if (text[uint64(at)] == point) & (at < stop):
        mantissa, end, dropped = _append_digits(text, at + 1, mantissa)
        digits += end - at - 1
        exponent -= end - at - 1 - dropped
        at, cut = end, cut | (dropped > 0)
    if at < stop and text[uint64(at)] | 0x20 == _LOWER_E:
        first = text[uint64(at + 1)]
        at += 1 + ((first == _MINUS) | (first == _PLUS))
        power, count = digit_run(text, at)
        at += count
        exponent += int(int64(power)) * (1 - 2 * (first == _MINUS))
        digits *= count
    if not digits:
        return np.nan, at
    # Both operands are exact, so one division rounds rightly. Counting digits keeps the branch predictable.
    if (digits <= 15) & (uint64(-exponent) <= 22):
        value = float64(int64(mantissa)) / _EXACT_POWERS[uint64(-exponent)]
    else:
        value = _scale(mantissa, exponent, cut)
    return uint64(float64(value).view(uint64) | sign).view(float64), at


_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:_\d{3})+(?:\.\d*)?", re.ASCII)


def parse_number(cell: str, point: str = ".", thousands: str | None = None) -> float | None:
    """Parse a cell in Python, which handles every spelling. Returns None if it is no number."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if "_" in cell or (point != "." != thousands and "." in cell):
        return None
    cell = (cell.replace(thousands, "_") if thousands else cell).replace(point, ".")
    return float(cell) if _NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell) else None
