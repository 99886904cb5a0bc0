"""Refuses to round a column of whole numbers, such as ids, to float32 unless the user asked for that type."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from reader.errors import DataError
from reader.sources.ragged import Sparse
from reader.support.dtypes import FLOAT32, Array, DType, float_dtype

EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2**24, 2**53
_DIGITS = re.compile(r"([+-]?\d{1,39})(\.0*)?")
# After this many large whole numbers in a column, a fraction among its other large ones is no longer looked for.
_ENOUGH_CELLS = 10_000


class RoundingError(DataError):
    """A column of whole numbers does not fit float32, and no `dtype` was given."""


class TooLargeError(DataError):
    """A number is beyond the range of the floating type that it is parsed to."""


def parsed_dtype(dtype: object) -> DType:
    """The type that a text or table format parses numbers to."""
    return FLOAT32 if dtype is None else float_dtype("dtype", dtype)


def fractional_columns(rows: Array | Sparse) -> list[int]:
    """The columns of a matrix that hold a fraction."""
    if isinstance(rows, Sparse):
        return list(np.unique(rows.indices[rows.values > np.floor(rows.values)]).tolist())
    return list(np.flatnonzero((rows > np.floor(rows)).any(axis=0)).tolist())


class RoundingCheck:
    """Collects, by column, the first whole number that float32 changes. A column with a fraction may be rounded."""

    def __init__(self, other_way_out: str = "") -> None:
        self._other_way_out = other_way_out
        self._fractional: set[int] = set()
        self._changed: dict[int, tuple[str, int]] = {}
        self._seen: dict[int, int] = {}

    @property
    def suspects(self) -> list[int]:
        """The columns that `refuse` would refuse now."""
        return [column for column in self._changed if column not in self._fractional]

    def is_open(self, column: int) -> bool:
        """Whether more of this column's large cells could change the outcome."""
        return column not in self._fractional and self._seen.get(column, 0) < _ENOUGH_CELLS

    def add_fractional(self, columns: Iterable[int]) -> None:
        self._fractional.update(columns)

    def add_cell(self, column: int, cell: str, place: Callable[[], str]) -> None:
        """Note one large number as it was written, with a decimal point and no other marks."""
        if digits := _DIGITS.fullmatch(cell):
            whole = int(digits[1])
        elif abs(value := float(cell)) < EXACT_IN_FLOAT64 and value.is_integer():
            whole = int(value)
        else:  # A measurement such as 5.97e24 is whole only because it is large.
            self._fractional.add(column)
            return
        if column in self._changed:
            self._seen[column] = self._seen.get(column, 0) + 1
        elif int(np.float32(whole)) != whole:
            self._changed[column] = place(), whole

    def add_values(self, column: int, values: Array, place: Callable[[int], str]) -> None:
        """Note rows of typed numbers. `place` describes a row by its index."""
        if column in self._fractional or values.dtype.itemsize < 4 or values.dtype == FLOAT32:
            return
        if values.dtype.kind == "f":
            if (values[:64] > np.floor(values[:64])).any():  # The usual case, found without a whole pass.
                self._fractional.add(column)
                return
            values = np.where(np.isfinite(values), values, 0)
            if (values != np.floor(values)).any() or np.abs(values).max(initial=0) > EXACT_IN_FLOAT64:
                self._fractional.add(column)
                return
        if values.size and max(int(values.max()), -int(values.min())) > EXACT_IN_FLOAT32:
            with np.errstate(invalid="ignore"):
                changed = np.argwhere(values.astype(FLOAT32).astype(values.dtype) != values)
            for at in changed[:1]:
                self._changed.setdefault(column, (place(int(at[0])), int(values[tuple(at)])))

    def refuse(self) -> None:
        for column in self.suspects:
            place, whole = self._changed[column]
            keep = "dtype='float64' to keep them, " * (abs(whole) <= EXACT_IN_FLOAT64)
            raise RoundingError(
                f"{place}: these are whole numbers, and float32 would change {whole} to {int(np.float32(whole))}. "
                f"Pass {keep}{self._other_way_out}{'or ' * bool(keep or self._other_way_out)}"
                "dtype='float32' to accept the rounding."
            )
