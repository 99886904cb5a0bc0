"""The user's own sources. What they return is checked, never trusted."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from reader.context import BlockContext
from reader.errors import ArgumentError, DataError
from reader.schema import Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.conforming import conform
from reader.sources.labels.classes import NumberedClasses
from reader.support.dtypes import DType, Ids


class Readable(Protocol):
    """The simplest way to write a source: any object with these three members, and perhaps a list `classes`.

    Examples
    --------
    >>> from reader import DataReader
    >>> class Squares:
    ...     streams = [("labels", (), "int64")]
    ...     def __len__(self):
    ...         return 1000
    ...     def read(self, ids):
    ...         return {"labels": ids**2}
    >>> DataReader(Squares(), 3, shuffle=False).GetMinibatch()["labels"].tolist()
    [0, 1, 4]
    """

    @property
    def streams(self) -> Sequence[tuple[str, Sequence[int], DTypeLike]]:
        """Each stream's name, the shape of one sample, and its type."""

    def __len__(self) -> int: ...

    def read(self, ids: Ids) -> Mapping[str, ArrayLike]:
        """An array for each stream, with one row for each id. It is called once for each minibatch."""


AnySource: TypeAlias = Source | Readable


def as_source(source: AnySource) -> Source:
    """The source itself, or a checking wrapper around one that only has `read`."""
    if isinstance(source, Source) and type(source).locate is not Source.locate:
        return source
    if all(hasattr(source, name) for name in ("__len__", "streams", "read")):
        return _Custom(source)
    raise ArgumentError(
        f"source is a {type(source).__name__}, which lacks __len__, streams or read(ids). Open a file with "
        "sources.table or sources.idx, and wrap arrays with sources.arrays or a data set with sources.dataset."
    )


def classes_of(obj: object) -> Sequence[str] | None:
    """The class names that a user's object lists, if any."""
    classes = getattr(obj, "classes", None)
    return classes if isinstance(classes, NumberedClasses | None) else [str(name) for name in classes]


def _declared(dtype: DTypeLike) -> DType:
    declared = np.dtype(dtype)
    return declared if declared.itemsize else np.dtype(object)  # Text of no stated width.


class _Custom(Source):
    def __init__(self, obj: Any) -> None:
        self._obj, self._length, declared = obj, len(obj), obj.streams
        try:
            if isinstance(declared, Mapping):
                declared = [(name, *spec[-2:]) for name, spec in declared.items()]
            streams = tuple(Stream(name, tuple(map(int, shape)), _declared(dtype)) for name, shape, dtype in declared)
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"source.streams={obj.streams!r} must list (name, shape, dtype) for each stream."
            ) from error
        self.schema = Schema(streams, classes=classes_of(obj), count="rows")
        self.access = Access(Medium.USER_CODE, objects=(obj,))

    def __len__(self) -> int:
        return self._length

    def locate(self, context: BlockContext) -> list[Piece]:
        origin, ids = f"{type(self._obj).__name__}.read", context.ids
        found = self._obj.read(ids.copy())
        if not isinstance(found, Mapping) or any(stream.name not in found for stream in self.streams):
            raise DataError(f"{origin} must return a mapping with the keys {[s.name for s in self.streams]}.")
        # Copied, because the source may refill the same buffer.
        arrays = {s.name: conform(found[s.name], s, len(ids), origin).copy() for s in self.streams}
        return [Piece(arrays, np.arange(len(ids), dtype=np.int64), owned=True)]
