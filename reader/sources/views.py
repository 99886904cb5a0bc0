"""Sources made of other sources. None copies data or keeps a list of ids."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.native.jit import kernel
from reader.sources.base import Piece, Source, Stream
from reader.sources.feature_names import shared_feature_names
from reader.sources.foreign import as_source
from reader.sources.labels.classes import shared_classes
from reader.support.arguments import whole_number
from reader.support.dtypes import Ids
from reader.timeline import Order

# Part of the stored order. It keeps a split apart from the shuffle of a reader with the same seed.
_SPLIT_SALT = 0x73706C6974


class _View(Source):
    """`length` rows from `start` of `order`, passing over the rows in `hole`."""

    def __init__(
        self, base: Source, start: int, length: int, *, order: Order | None = None, hole: range = range(0)
    ) -> None:
        self._base, self._start, self._length, self._order, self._hole = base, start, length, order, hole
        self.streams, self.classes, self.categories = base.streams, base.classes, dict(base.categories)
        self.stored, self.foreign, self.imaging = base.stored, base.foreign, base.imaging
        self.fetches, self.order_defaults = base.fetches, dict(base.order_defaults)
        self.forms, self.counted, self.feature_names = dict(base.forms), base.counted, base.feature_names

    def __len__(self) -> int:
        return self._length

    def locate(self, ids: Ids) -> list[Piece]:
        ids = ids + self._start
        if self._hole:
            ids += (ids >= self._hole.start) * len(self._hole)
        return self._base.locate(self._order.ids(ids) if self._order else ids)


class _Concat(Source):
    def __init__(self, parts: list[Source]) -> None:
        # Flattened, so that joining one part at a time makes no deep chain.
        self._parts: list[Source] = [
            own for part in parts for own in (part._parts if isinstance(part, _Concat) else [part])
        ]
        self._starts = np.cumsum([0, *map(len, self._parts)], dtype=np.int64)
        self.streams, self.categories = parts[0].streams, dict(parts[0].categories)
        self.classes = shared_classes([part.classes for part in parts])
        self.feature_names = shared_feature_names([part.feature_names for part in parts])
        self.imaging, self.fetches = parts[0].imaging, any(part.fetches for part in parts)
        self.forms, self.counted = dict(parts[0].forms), parts[0].counted
        self.order_defaults = dict(max(parts, key=lambda part: (part.fetches, len(part))).order_defaults)
        self.stored = tuple(arrays for part in parts for arrays in part.stored)
        self.foreign = tuple(obj for part in parts for obj in part.foreign)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, ids: Ids) -> list[Piece]:
        ends, (owners, slots, rows) = np.zeros(len(self._starts), np.int64), np.empty((3, len(ids)), np.int64)
        _deal(ids, self._starts, owners, ends, slots, rows)
        return [
            piece.within(slots[start:stop])
            for part, start, stop in zip(self._parts, [0, *ends.tolist()], ends.tolist())
            if start < stop
            for piece in part.locate(rows[start:stop])
        ]


@kernel
def _deal(ids: Ids, starts: Ids, owners: Ids, ends: Ids, slots: Ids, rows: Ids) -> None:
    """A counting sort by part. `ends` come as zeros, and say where each part's `slots` and `rows` end."""
    for i in range(len(ids)):
        owner, left = 0, len(starts) - 1
        while left > 1:  # With no branch on the id, which would be mispredicted half the time.
            half = left // 2
            owner, left = owner + half * (starts[owner + half] <= ids[i]), left - half
        owners[i] = owner
        ends[owner + 1] += 1
    for owner in range(1, len(ends)):
        ends[owner] += ends[owner - 1]
    for i in range(len(ids)):
        at = ends[owners[i]]
        slots[at], rows[at], ends[owners[i]] = i, ids[i] - starts[owners[i]], at + 1


def _form(source: Source) -> tuple[set[Stream], object]:
    """The size of image files is left to the transforms."""
    free = bool(source.imaging)
    streams = {s._replace(shape=s.shape[:1]) if free and len(s.shape) == 3 else s for s in source.streams}
    return streams, (source.imaging, dict(source.forms), source.counted)


def concat(*sources: Any) -> Source:
    """The sources' rows, one after another."""
    if not sources:
        raise ArgumentError("concat needs at least one source.")
    if type(sources[0]) in (list, tuple):
        raise ArgumentError("concat takes each source as an argument: concat(*parts).")
    parts = [as_source(source) for source in sources]
    for index, part in enumerate(parts):
        if _form(part) != _form(parts[0]):
            raise ArgumentError(
                f"concat needs equal streams, but source {index} is {part} and source 0 is {parts[0]}."
                + " Open images with the same color= and slots=." * bool(part.imaging)
                + " They differ in which stream defines the minibatch size." * (part.counted != parts[0].counted)
            )
        if list(part.categories.values()) != list(parts[0].categories.values()):
            raise ArgumentError(f"concat: source {index} has other categories than source 0. Open it with categories=.")
    return parts[0] if len(parts) == 1 else _Concat(parts)


def split(source: Any, fractions: Sequence[float], seed: int = 0) -> tuple[Source, ...]:
    """Fixed, disjoint, random views. `fractions` add up to 1, or are row counts that add up to the length."""
    base = as_source(source)
    order = Order.checked(len(base), whole_number("seed", seed, 0, 2**64 - 1) ^ _SPLIT_SALT)
    shares = np.asarray(fractions)
    if shares.ndim != 1 or shares.dtype.kind not in "iuf" or not (shares > 0).all():
        raise ArgumentError(f"fractions={fractions!r} must be a list of positive numbers, such as [0.9, 0.1].")
    totals = list(itertools.accumulate(shares.tolist()))
    if shares.dtype.kind != "f" and sum(totals[-1:]) == len(base):
        bounds = [0, *totals]
    elif math.isclose(sum(totals[-1:]), 1, abs_tol=1e-6):
        bounds = [0, *(round(total * len(base)) for total in totals[:-1]), len(base)]
    else:
        raise ArgumentError(f"fractions={fractions!r} must add up to 1, or to the {len(base)} rows.")
    if any(start >= stop for start, stop in itertools.pairwise(bounds)):
        raise ArgumentError(f"fractions={fractions!r} leave a part of these {len(base)} rows empty.")
    return tuple(_View(base, start, stop - start, order=order) for start, stop in itertools.pairwise(bounds))


def fold(source: Any, k: int, of: int) -> tuple[Source, Source]:
    """(rest, held) for cross-validation, where held is rows [N * k // of, N * (k + 1) // of)."""
    base = as_source(source)
    of = whole_number("of", of, 2, len(base))
    k = whole_number("k", k, 0, of - 1)
    held = range(len(base) * k // of, len(base) * (k + 1) // of)
    return _View(base, 0, len(base) - len(held), hole=held), _View(base, held.start, len(held))
