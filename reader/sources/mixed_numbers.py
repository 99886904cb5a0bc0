"""Refuses to round 64-bit integers, as NumPy does when it puts them in one array with floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.support.dtypes import FLOAT64, Array

_EXACT = 2.0**53


def column_names(value: Any) -> list[Any]:
    """Of a data frame or an Arrow table. Anything else has none."""
    return list(getattr(value, "column_names", getattr(value, "columns", ())))


def refuse_rounded(name: str, value: Any, array: Array) -> None:
    """Raise if `array`, which was made of the list, data frame or series `value`, changed one of its integers."""
    is_list, names = isinstance(value, list | tuple), column_names(value)
    if not (is_list or names or hasattr(value, "to_list")) or not _may_be_rounded(array):
        return
    if not names:
        cells = np.array(value if is_list else value.to_list(), object)
        for at in np.argwhere(np.abs(array) >= _EXACT).tolist():
            _check(f"{name}, column {at[1]}" if len(at) == 2 else name, cells[tuple(at)])
    for index, column in enumerate(names):
        if _may_be_rounded(array[:, index]):
            own = value.iloc[:, index] if hasattr(value, "iloc") else value[column]
            for cell in own.to_pylist() if hasattr(own, "to_pylist") else own.to_list():
                _check(f"{name}, column {column!r}", cell)


def refuse_rounded_parts(name: str, parts: Sequence[Array], joined: Array) -> None:
    """Raise if joining sequences of several types changed an integer."""
    for index, part in enumerate(parts) if _may_be_rounded(joined) else ():
        for cell in part[np.abs(part) >= _EXACT].tolist() if part.dtype.kind in "iu" else ():
            _check(f"{name}, sequence {index}", cell)


def _may_be_rounded(array: Array) -> bool:
    if array.dtype != FLOAT64 or not array.size:
        return False
    return bool(np.fmax.reduce(array, None) >= _EXACT or np.fmin.reduce(array, None) <= -_EXACT)


def _check(place: str, cell: Any) -> None:
    if isinstance(cell, int | np.integer) and int(float(cell)) != int(cell):
        raise ArgumentError(
            f"{place}: in one array with the other values, the integer {cell} would be rounded to {int(float(cell))}. "
            "Give the integers as a stream of their own, or convert them to floats to accept the rounding."
        )
