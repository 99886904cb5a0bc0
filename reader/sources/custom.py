"""The user's own sources. What they return is checked, never trusted."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from reader.context import BlockContext
from reader.errors import ArgumentError, DataError
from reader.execution import shared_memory
from reader.schema import Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.conforming import conform
from reader.sources.labels.classes import NumberedClasses
from reader.support.dtypes import DType, Ids
from reader.user_code.draws import Purpose, Reseed, SeededDraws
from reader.user_code.items import blame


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
        if not hasattr(source, "schema"):
            raise ArgumentError(f"{type(source).__name__} is a Source, so it must set schema = Schema(streams).")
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
        self.access, self._draws = Access(Medium.USER_CODE, objects=(obj,)), SeededDraws(obj)

    def __len__(self) -> int:
        return self._length

    def locate(self, context: BlockContext) -> list[Piece]:
        columns = self._draws.run(partial(self._read, context), context.seed)
        return [Piece(columns, np.arange(len(context.ids), dtype=np.int64), owned=True)]

    def _read(self, context: BlockContext, reseed: Reseed) -> dict[str, Any]:
        """What `read` gives is copied at once, because the source may refill the same buffer."""
        ids, positions, origin = context.ids.copy(), context.positions, f"{type(self._obj).__name__}.read"
        columns = [
            (stream, *stream, shared_memory.empty((len(ids), *stream.shape), stream.dtype)) for stream in self.streams
        ]
        for start, stop in pairwise(dict.fromkeys(context.bounds)):
            if reseed:
                reseed(Purpose.ITEM, int(positions[start]))
            try:
                found = self._obj.read(ids[start:stop])
            except Exception as error:
                blame(error, f"the rows {np.array2string(context.ids[start:stop], threshold=8)}", int(positions[start]))
                raise
            is_mapping = type(found) is dict or isinstance(found, Mapping)
            for stream, name, shape, dtype, column in columns:
                if not is_mapping or name not in found:
                    raise DataError(f"{origin} must return a mapping with the keys {[s.name for s in self.streams]}.")
                rows = found[name]
                if type(rows) is not np.ndarray or rows.shape != (stop - start, *shape) or rows.dtype != dtype:
                    rows = conform(rows, stream, stop - start, origin)
                column[start:stop] = rows
        return {name: column for _, name, _, _, column in columns}
