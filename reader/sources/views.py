"""Sources made of other sources. None copies data or keeps a list of ids."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from reader.context import BlockContext
from reader.errors import ArgumentError
from reader.native.jit import kernel
from reader.order import Order, Shuffle
from reader.schema import Axes, Kind, Schema
from reader.sources.base import Access, Piece, Source
from reader.sources.custom import AnySource, as_source
from reader.sources.joining import joined_schema
from reader.support.arguments import one_of, whole_number
from reader.support.dtypes import Ids

# Part of the stored order. It keeps a split apart from the shuffle of a reader with the same seed.
_SPLIT_SALT = 0x73706C6974
Declared: TypeAlias = Axes | Literal["plain", "mask", "boxes", "box count"] | Kind
_KINDS = {
    "plain": Kind("plain"),
    "CHW": Kind("image", "CHW"),
    "HWC": Kind("image", "HWC"),
    "HW": Kind("image", "HW"),
    "CT": Kind("plain", "CT"),
    "TC": Kind("plain", "TC"),
    "mask": Kind("mask", follows="features"),
    "boxes": Kind("boxes", follows="features"),
    "box count": Kind("box count", follows="features"),
}


class _View(Source):
    """A subset of a source: `length` rows of `order` from `start` on, skipping the rows in `hole`."""

    def __init__(
        self, base: Source, start: int, length: int, *, order: Order | None = None, hole: range = range(0)
    ) -> None:
        self._base, self._start, self._length, self._order, self._hole = base, start, length, order, hole
        self.schema, self.access = base.schema, base.access

    def __len__(self) -> int:
        return self._length

    def locate(self, context: BlockContext) -> list[Piece]:
        return self._base.locate(self._in_base(context))

    def items(self, context: BlockContext) -> list[Any]:
        return self._base.items(self._in_base(context))

    def _in_base(self, context: BlockContext) -> BlockContext:
        ids = context.ids + self._start
        if self._hole:
            ids += (ids >= self._hole.start) * len(self._hole)
        return BlockContext(self._order.ids(ids) if self._order else ids, *context[1:])


class _Concat(Source):
    def __init__(self, parts: list[Source]) -> None:
        # Flattened, so that joining one part at a time makes no deep chain.
        self._parts: list[Source] = [
            own for part in parts for own in (part._parts if isinstance(part, _Concat) else [part])
        ]
        self._starts = np.cumsum([0, *map(len, self._parts)], dtype=np.int64)
        self.schema = joined_schema([part.schema for part in parts])
        self.access = Access(
            max(part.access.medium for part in parts),
            tuple(columns for part in parts for columns in part.access.columns),
            tuple(obj for part in parts for obj in part.access.objects),
            max(parts, key=lambda part: (bool(part.access.order_defaults), len(part))).access.order_defaults,
        )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, context: BlockContext) -> list[Piece]:
        return [piece.within(slots) for part, slots, own in self._by_part(context) for piece in part.locate(own)]

    def items(self, context: BlockContext) -> list[Any]:
        found = {
            s: item for part, slots, own in self._by_part(context) for s, item in zip(slots.tolist(), part.items(own))
        }
        return [found[slot] for slot in range(len(found))]

    def _by_part(self, context: BlockContext) -> Iterator[tuple[Source, Ids, BlockContext]]:
        """Each part that holds some of the rows, their slots, and the context for them."""
        ids = context.ids
        ends, (owners, slots, rows) = np.zeros(len(self._starts), np.int64), np.empty((3, len(ids)), np.int64)
        _sort_by_part(ids, self._starts, owners, ends, slots, rows)
        for part, start, stop in zip(self._parts, [0, *ends.tolist()], ends.tolist()):
            if start < stop:
                own = slots[start:stop]
                yield part, own, context.part(own, rows[start:stop])


@kernel
def _sort_by_part(ids: Ids, starts: Ids, owners: Ids, ends: Ids, slots: Ids, rows: Ids) -> None:
    """A counting sort. `ends` come as zeros, and say where each part's `slots` and `rows` end."""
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


def with_schema(source: Source, schema: Schema) -> Source:
    """Return a source of the same rows with another schema."""
    view = _View(source, 0, len(source))
    view.schema = schema
    return view


def declare(source: AnySource, /, **kinds: Declared) -> Source:
    """Say what some streams are, where their names and shapes do not.

    Parameters
    ----------
    source : Source
        Any source. It is not changed.
    **kinds : str or Kind
        By stream name. "CHW", "HWC" and "HW" are images, and "CT" and "TC" are channels and time. A "mask" is
        resampled by nearest pixel, and like "boxes" and their "box count" it follows the image transforms of
        `features`. A "plain" stream is no image, so `layout` leaves it alone.

    Returns
    -------
    Source
        A view of the same rows.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import sources
    >>> scenes = sources.arrays(features=np.zeros((9, 64, 64, 13)), crops=np.zeros((9, 64, 64), "uint8"))
    >>> scenes = sources.declare(scenes, features="HWC", crops="mask")
    """
    base = as_source(source)
    declared = dict(base.schema.kinds)
    for name, given in kinds.items():
        stream, kind = base.stream(name), given if isinstance(given, Kind) else _KINDS[one_of(name, given, _KINDS)]
        if base.schema.kind(name).decoding:
            raise ArgumentError(f"{name!r} holds image files, whose kind is known.")
        if (kind.axes and len(kind.axes) != len(stream.shape)) or (kind.role == "boxes" and stream.shape[1:] != (5,)):
            raise ArgumentError(f"{name}={given!r} does not fit {stream}.")
        declared[name] = kind
    return with_schema(base, replace(base.schema, kinds=declared))


def concat(*sources: AnySource) -> Source:
    """Join sources, one after another.

    Parameters
    ----------
    *sources : Source
        Their streams, classes, categories and the names of their columns must agree.

    Returns
    -------
    Source
        A view, whose ids run through the first source and then the next.

    Examples
    --------
    >>> from reader import sources
    >>> len(sources.concat(sources.arrays(features=[1, 2]), sources.arrays(features=[3])))
    3
    """
    if not sources:
        raise ArgumentError("concat needs at least one source.")
    if isinstance(sources[0], list | tuple) and not hasattr(sources[0], "streams"):
        raise ArgumentError("concat takes each source as an argument: concat(*parts).")
    parts = [as_source(source) for source in sources]
    return parts[0] if len(parts) == 1 else _Concat(parts)


def split(source: AnySource, fractions: Sequence[float], seed: int = 0) -> tuple[Source, ...]:
    """Part a source into fixed, disjoint, random views.

    Parameters
    ----------
    source : Source
        The rows to part.
    fractions : sequence of float
        Shares that add up to 1, or row counts that add up to the length.
    seed : int
        Chooses the rows of each part.

    Returns
    -------
    tuple of Source
        One view for each fraction.

    Examples
    --------
    >>> from reader import sources
    >>> [len(part) for part in sources.split(sources.arrays(features=range(10)), [0.8, 0.2])]
    [8, 2]
    """
    base = as_source(source)
    order = Shuffle(len(base), whole_number("seed", seed, 0, 2**64 - 1) ^ _SPLIT_SALT)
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


def fold(source: AnySource, k: int, of: int) -> tuple[Source, Source]:
    """Hold out one fold, for cross-validation.

    Parameters
    ----------
    source : Source
        Its N rows are taken in their stored order.
    k, of : int
        The fold, from 0, and the number of folds.

    Returns
    -------
    rest, held : Source
        `held` is rows [N * k // of, N * (k + 1) // of).

    Examples
    --------
    >>> from reader import sources
    >>> rest, held = sources.fold(sources.arrays(features=range(10)), 1, of=5)
    >>> held.read([0, 1])["features"].tolist()
    [2, 3]
    """
    base = as_source(source)
    of = whole_number("of", of, 2, len(base))
    k = whole_number("k", k, 0, of - 1)
    held = range(len(base) * k // of, len(base) * (k + 1) // of)
    return _View(base, 0, len(base) - len(held), hole=held), _View(base, held.start, len(held))
