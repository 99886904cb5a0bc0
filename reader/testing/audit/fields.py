"""This module takes a minibatch of any form apart, into named fields with one row for each sample."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.common import arrays

LABEL_NAMES = ("labels", "label", "target", "targets", "y", "1")
_IGNORED_LABEL = -100


@dataclasses.dataclass(frozen=True)
class Packed:
    """A field of sequences that lie end to end, with no padding."""

    steps: Any
    lengths: NDArray[Any]

    def __len__(self) -> int:
        return len(self.lengths)


Fields = dict[str, Any]


class FieldReader:
    """Reads one loader's minibatches. What one of them shows of their form holds for all later ones."""

    def __init__(self) -> None:
        self._is_list_of_samples = False
        self._left_out: set[str] = set()
        """The fields that have no row for each sample, such as the boxes of all pictures."""

    def read(self, minibatch: Any, rows: int | None = None) -> Fields:
        """Return the fields, without padding where the minibatch marks it. `rows` is its size, if that is known."""
        minibatch = _opened(minibatch)
        if type(minibatch) is list and minibatch:
            self._is_list_of_samples |= _holds_samples(minibatch, rows)
            minibatch = _transposed(minibatch) if self._is_list_of_samples else minibatch
        if isinstance(minibatch, Mapping) or (isinstance(minibatch, tuple | list) and _holds_fields(minibatch)):
            fields = dict(_flattened(minibatch, rows))
        else:
            fields = {"0": _on_host(minibatch)} if _is_field(minibatch) else {}
        if len(set(map(len, fields.values()))) == 1 and not self._left_out and not any(map(_marks_steps, fields)):
            return fields
        fields = _with_bounds(_without_padding(_with_named_bounds(_with_positions(fields))), rows)
        rows = _count_rows({name: part for name, part in fields.items() if name not in self._left_out}, rows)
        self._left_out |= {name for name, part in fields.items() if len(part) != rows}
        kept = {name: part for name, part in fields.items() if name not in self._left_out}
        return kept or {name: part for name, part in fields.items() if len(part) == _count_rows(fields, None)}


def _opened(value: Any) -> Any:
    """Return a record's attributes as a mapping, and any other value as it is."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if isinstance(value, Mapping | list | tuple | str | bytes) or hasattr(value, "shape"):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return {name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("_")} or value


def _on_host(part: Any) -> Any:
    """Convert a tensor once, since each question to one takes many times as long as one to an array."""
    if type(part) is np.ndarray:
        return part
    part = arrays.sparse_rows_as_bytes(_opened(part))
    return arrays.host_view(part) if hasattr(part, "__dlpack__") else part


def _is_field(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping) or len(getattr(value, "shape", ())) > 0


def _holds_fields(parts: Any) -> bool:
    """A tuple may also hold something of the whole minibatch, such as its number."""
    found = [_is_field(_opened(part)) for part in parts]
    return any(found) if isinstance(parts, tuple) else all(found)


def _holds_samples(parts: list[Any], rows: int | None) -> bool:
    """Tell a list of samples from the list of fields that PyTorch's collation makes of a tuple."""
    lengths = [part.shape[0] if hasattr(part, "shape") else len(part) for part in parts if _is_field(part)]
    if rows is not None:
        return len(parts) == rows > 2 and lengths.count(rows) < len(parts) / 2
    return len(parts) > 8 or len(set(lengths)) > 2


def _transposed(samples: list[Any]) -> Mapping[Any, Any]:
    samples = list(map(_opened, samples))
    if all(isinstance(sample, Mapping) for sample in samples):
        return {name: [sample.get(name) for sample in samples] for name in samples[0]}
    return dict(enumerate(map(list, zip(*samples)))) if isinstance(samples[0], tuple) else {0: samples}


def _flattened(container: Any, rows: int | None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    items = container.items() if isinstance(container, Mapping) else enumerate(container)
    parts = {f"{prefix}{key}": _on_host(part) for key, part in items}
    parts = {name: part for name, part in parts.items() if _is_field(part)}
    sizes = {len(part) for part in parts.values() if hasattr(part, "shape")}
    sizes = {rows} if rows else sizes or {len(part) for part in parts.values() if not isinstance(part, Mapping)}
    for name, part in parts.items():
        is_nested = isinstance(part, list | tuple) and len(part) not in sizes and all(map(_is_field, part))
        if isinstance(part, Mapping) or is_nested:
            yield from _flattened(part, rows, f"{name}.")
        else:
            yield name, part


def _marks_steps(name: str) -> bool:
    return name.endswith(("attention_mask", "position_ids", "_offsets", "_lengths"))


def _shape(part: Any) -> tuple[int, ...]:
    return tuple(getattr(part, "shape", ()))


def _with_positions(fields: Fields) -> Fields:
    """Split a minibatch that is flattened into one row, at each point where `position_ids` starts again."""
    shape = _shape(fields.get("position_ids"))
    if len(shape) != 2 or shape[0] != 1 or not shape[1]:
        return fields
    positions = arrays.host_view(fields["position_ids"])[0]
    lengths = np.diff(np.flatnonzero(np.r_[True, positions[1:] <= positions[:-1], True]))
    return {
        name: Packed(arrays.host_view(part)[0], lengths) if _shape(part)[:2] == shape else part
        for name, part in fields.items()
        if name not in ("position_ids", "seq_idx", "attention_mask") and not name.startswith("cu_seq")
    }


def _with_named_bounds(fields: Fields) -> Fields:
    """Join each field `x` with its `x_offsets` or `x_lengths`."""
    for name in list(fields):
        if f"{name}_offsets" in fields:
            offsets = arrays.host_view(fields.pop(f"{name}_offsets"))
            fields[name] = Packed(fields[name][int(offsets[0]) :], np.diff(offsets))
        elif f"{name}_lengths" in fields and len(fields[name]) == len(fields[f"{name}_lengths"]):
            lengths, part = arrays.host_view(fields.pop(f"{name}_lengths")), fields[name]
            if len(_shape(part)) > 1:
                fields[name] = _masked(part, np.arange(part.shape[1]) < lengths[:, None])
            elif isinstance(part, list):
                fields[name] = [row[:length] for row, length in zip(part, lengths.tolist())]
    return fields


def _masked(part: Any, mask: NDArray[Any]) -> Packed:
    return Packed(arrays.host_view(part)[mask], mask.sum(1))


def _without_padding(fields: Fields) -> Fields:
    """Apply each `attention_mask` to the fields of its shape and prefix, and drop the labels that a loss ignores."""
    names = [name for name in fields if name.endswith("attention_mask") and len(_shape(fields[name])) == 2]
    for name, part in fields.items() if names else ():
        if name.endswith("labels") and len(_shape(part)) == 2:
            kept = arrays.host_view(part) != _IGNORED_LABEL
            fields[name] = part if kept.all() else _masked(part, kept)
    for mask_name in sorted(names, key=len, reverse=True):
        mask, prefix = arrays.host_view(fields.pop(mask_name)) != 0, mask_name.removesuffix("attention_mask")
        for name, part in fields.items():
            if name.startswith(prefix) and name not in names and _shape(part)[:2] == mask.shape:
                fields[name] = _masked(part, mask)
    return fields


def _with_bounds(fields: Fields, rows: int | None) -> Fields:
    """Split the longest fields into sequences, if a shorter one holds their lengths or offsets under any name."""
    sizes = {len(part) for part in fields.values()}
    if len(sizes) < 2:
        return fields
    total = max(sizes)
    for name, part in fields.items():
        if len(_shape(part)) != 1 or len(part) == total or "int" not in str(part.dtype) or name in LABEL_NAMES[:-1]:
            continue
        lengths = _as_lengths(arrays.host_view(part).astype(np.int64), total)
        if lengths is not None and rows in (None, len(lengths)):
            others = {key: other for key, other in fields.items() if key not in (name, "batch")}
            return {
                key: Packed(other, lengths) if len(other) == total and not isinstance(other, Packed) else other
                for key, other in others.items()
            }
    return fields


def _as_lengths(values: NDArray[Any], total: int) -> NDArray[Any] | None:
    if len(values) and values[0] == 0 and values[-1] <= total and (np.diff(values) > 0).all():
        return np.diff(values if values[-1] == total else np.r_[values, total])
    return values if values.sum() == total and values.min(initial=0) >= 0 else None


def _count_rows(fields: Fields, known: int | None) -> int:
    """Return the number of samples: that of any sequences, or else the commonest length, with a tie for the first."""
    lengths = [len(part) for part in fields.values() if isinstance(part, Packed)] or list(map(len, fields.values()))
    if known is not None and known in lengths:
        return known
    return Counter(lengths).most_common(1)[0][0] if lengths else 0
