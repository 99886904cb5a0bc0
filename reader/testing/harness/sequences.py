"""This module splits a minibatch of synthetic sequences into its sequences, and checks that each is whole."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reader.testing.common import arrays
from reader.testing.common.formatting import format_list
from reader.testing.harness.synthetic_data import (
    FEATURE_COUNT,
    TIME_COLUMN,
    expected_features,
    feature_ids,
    sequence_length,
)

BoundsKind = Literal["lengths", "offsets"]
_BOUNDS_KEYS: dict[str, BoundsKind] = {
    "lengths": "lengths",
    "offsets": "offsets",
    "features_lengths": "lengths",
    "features_offsets": "offsets",
}


class Unpacked(NamedTuple):
    """This describes a minibatch of sequences. A piece is what the loader presented as one sequence."""

    rows: NDArray[Any]
    """This has one row for each piece that starts a sequence, so that the checks for plain rows apply."""
    starts: NDArray[np.bool_]
    """This marks the pieces that start a sequence."""
    lengths: list[int]
    sequence_defect: str
    """This describes the first piece that is not a whole sequence, and is empty if there is none."""


class Bounds(NamedTuple):
    kind: BoundsKind | None
    """This is None if the values came without a name."""
    values: list[Any]


def bounds_of(minibatch: object, third: object) -> Bounds | None:
    """Return the lengths or offsets that came with a minibatch. A third item of floats is noise instead."""
    if isinstance(minibatch, Mapping):
        key = next((key for key in _BOUNDS_KEYS if key in minibatch), None)
        return Bounds(_BOUNDS_KEYS[key], arrays.host_copy(minibatch[key]).ravel().tolist()) if key else None
    values = None if third is None else arrays.host_copy(third).ravel()
    return (
        Bounds(None, values.tolist()) if values is not None and (values.dtype.kind in "iu" or not values.size) else None
    )


def unpack(features: object, bounds: Bounds | None, samples: int) -> Unpacked:
    pieces, sequence_defect = _pieces(features, bounds)
    rows, starts = [], np.zeros(len(pieces), bool)
    for index, piece in enumerate(pieces):
        ids, times = feature_ids(piece), piece[:, TIME_COLUMN]
        known = bool(len(piece) and 0 <= ids[0] < samples)
        wanted = range(1, sequence_length(int(ids[0])) + 1) if known else range(0)
        if not len(piece) or (known and ((ids != ids[0]).any() or times.tolist() != list(wanted))):
            held = format_list(f"{sequence:g}:{time:g}" for sequence, time in zip(ids, times))
            whole = f", but that sequence has {len(wanted)} samples" * known
            sequence_defect = sequence_defect or f"a piece holds, as sequence:time, {held}{whole}"
        starts[index] = len(piece) > 0 and (times[0] == 1 or not known)
        if starts[index]:
            own = piece[ids == ids[0]] if known else piece
            # Of samples that differ from the truth, one is shown.
            expected = expected_features(samples)[int(ids[0]) if known else 0].astype(piece.dtype)
            row = own[(own[:, -1] != expected[-1]).argmax()].copy()
            row[TIME_COLUMN] = expected[TIME_COLUMN]
            rows.append(row)
    return Unpacked(np.array(rows).reshape(-1, FEATURE_COUNT), starts, list(map(len, pieces)), sequence_defect)


def _pieces(features: object, bounds: Bounds | None) -> tuple[list[NDArray[Any]], str]:
    """Split a list, a padded array or a packed array, and describe any error in the lengths or offsets."""
    if isinstance(features, list | tuple):
        pieces = [arrays.host_copy(item).reshape(-1, FEATURE_COUNT) for item in features]
    elif (array := arrays.host_copy(features)).ndim == 3:
        pieces = list(map(_unpadded, array.reshape(*array.shape[:2], FEATURE_COUNT)))
    else:
        rows = array.reshape(-1, FEATURE_COUNT)
        follows = (np.diff(feature_ids(rows)) == 0) & (np.diff(rows[:, TIME_COLUMN]) == 1)
        pieces = np.split(rows, np.flatnonzero(~follows) + 1) if len(rows) else []
    lengths = [len(piece) for piece in pieces]
    offsets = np.cumsum([0, *lengths]).tolist()
    right = {"lengths": [lengths], "offsets": [offsets, offsets[:-1]], None: [lengths, offsets, offsets[:-1]]}
    if bounds is None or bounds.values in right[bounds.kind]:
        return pieces, ""
    name = bounds.kind or "lengths or offsets"
    return (
        pieces,
        f"the {name} are {format_list(bounds.values)}, but the sequences have the lengths {format_list(lengths)}",
    )


def _unpadded(rows: NDArray[Any]) -> NDArray[Any]:
    """Strip the padding from both ends. A padding row has one value throughout, which no sample does."""
    real = np.flatnonzero((rows[:, :1] != rows).any(1) & (rows == rows).any(1))
    return rows[real[0] : real[-1] + 1] if len(real) else rows[:0]
