"""The user's options for each CTF stream, and the samples that are collected for it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.native.segments import copy_runs, offsets_of
from reader.sources.ragged import Sparse
from reader.sources.rounding import RoundingCheck, fractional_columns
from reader.sources.text import fields
from reader.sources.text.fields import COUNT, FIRST, GREATEST, KIND, LINE
from reader.sources.text.scanning import Chunk, GrowingArray
from reader.support.arguments import flag, one_of, whole_number
from reader.support.dtypes import Array, DType

_Options: TypeAlias = Mapping[str, str | int | bool | None]
StreamsArgument: TypeAlias = Mapping[str, _Options | int | None] | Sequence[str | _Options] | str
"""Stream names, each with its options or only its `dim`."""


class StreamSpec(NamedTuple):
    """The user's options for one stream. None means that the value is inferred from the file."""

    name: str
    alias: str
    dim: int | None = None
    format: str | None = None
    defines_mb_size: bool = False
    sequence: bool = False


def stream_specs(streams: Any) -> list[StreamSpec]:
    try:
        if isinstance(streams, Mapping):
            given = [
                {"name": name, **({"dim": s} if isinstance(s, int | np.integer) else s or {})}
                for name, s in streams.items()
            ]
        else:
            listed = [streams] if isinstance(streams, str) else streams
            given = [{"name": item} if isinstance(item, str) else {**item, "name": item["name"]} for item in listed]
    except (TypeError, KeyError):
        given = []
    if not given:
        raise ArgumentError(f"streams={streams!r} must be names, or such as {{'x': {{'dim': 3, 'format': 'dense'}}}}.")
    specs = list(map(_checked, given))
    if any(len(set(names)) < len(specs) for names in zip(*(stream[:2] for stream in specs))):
        raise ArgumentError("Each of the streams needs a name and an alias of its own.")
    if sum(stream.defines_mb_size for stream in specs) > 1:
        raise ArgumentError("Only one of the streams can define the minibatch size.")
    return specs


def _checked(given: dict[str, Any]) -> StreamSpec:
    place = f"streams[{given['name']!r}]"
    keys = {one_of(f"a key of {place}", key, StreamSpec._fields): value for key, value in given.items()}
    name, alias, dim, form, defines, sequence = StreamSpec(**{**keys, "alias": keys.get("alias") or given["name"]})
    return StreamSpec(
        str(name),
        str(alias),
        None if dim is None else whole_number(f"{place}: dim", dim, 1, fields.WIDEST),
        None if form is None else one_of(f"{place}: format", form, ("dense", "sparse")),
        flag(f"{place}: defines_mb_size", defines),
        flag(f"{place}: sequence", sequence),
    )


class Samples:
    """The samples of one stream that have been read so far."""

    def __init__(self, spec: StreamSpec, dtype: DType, rounding: RoundingCheck | None) -> None:
        self.spec, self.format, self._rounding = spec, spec.format, rounding
        self._values, self._indices, self._counts = GrowingArray(dtype), GrowingArray(np.int32), GrowingArray(np.int32)
        self._lines, self._greatest, self._sorted = GrowingArray(np.int64), -1, True

    def add(self, chunk: Chunk, rows: Array, lines_before: int, large: Array) -> None:
        """`rows` are this stream's sound fields, and `large` the chunk's `large_cells`."""
        if self._rounding and len(large) and len(rows):
            field = rows[np.maximum(rows[:, FIRST].searchsorted(large, "right") - 1, 0)]
            own = (field[:, FIRST] <= large) & (large < field[:, FIRST] + field[:, COUNT])
            columns = chunk.indices[large] if self.format == "sparse" else large - field[:, FIRST]
            chunk.note_rounding(self._rounding, large[own], columns[own])
        if len(rows):
            self._values.add_runs(chunk.values, rows[:, FIRST], rows[:, COUNT], chunk.share)
            self._counts.add(rows[:, COUNT], chunk.share)
            self._lines.add(rows[:, LINE].astype(np.int64) + lines_before, chunk.share)
        if len(rows) and self.format == "sparse":
            self._indices.add_runs(chunk.indices, rows[:, FIRST], rows[:, COUNT], chunk.share)
            self._greatest = max(self._greatest, int(rows[:, GREATEST].max()))
            self._sorted &= not (rows[:, KIND] == fields.UNSORTED).any()

    def refuse_rounding(self, samples: Array | Sparse) -> None:
        if self._rounding and self._rounding.suspects:
            self._rounding.add_fractional(fractional_columns(samples))
            self._rounding.refuse()

    @property
    def lines(self) -> Array:
        """For each sample, which of the lines that hold something it is on."""
        return self._lines.whole()

    @property
    def counts(self) -> Array:
        return self._counts.whole()

    def column(self, place: object) -> Array | Sparse:
        values, counts = self._values.whole(), self.counts
        if self.format == "sparse":
            rows = Sparse(offsets_of(counts), self._indices.whole(), values, self.spec.dim or self._greatest + 1 or 1)
            rows = rows if self._sorted else rows.in_order()
            if not (self._sorted or np.isfinite(rows.values).all()):
                raise DataError(
                    f"{place}: a repeated index of {self.spec.alias!r} adds up to more than {rows.dtype} holds."
                )
            return rows
        dim = self.spec.dim or max(int(counts.max()), 1)
        if len(values) == len(counts) * dim:
            return values.reshape(-1, dim)
        try:
            padded = np.zeros(len(counts) * dim, values.dtype)
        except MemoryError:
            raise DataError(
                f"{place}: {len(counts)} samples of {self.spec.alias!r}, each padded to {dim} values, do not fit "
                "into memory. Check its dim."
            ) from None
        copy_runs(values, offsets_of(counts)[:-1], counts.astype(np.int64), padded, np.arange(len(counts)) * dim)
        return padded.reshape(-1, dim)
