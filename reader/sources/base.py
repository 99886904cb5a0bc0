"""What the reader needs of a source."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reader.context import BlockContext
from reader.errors import ArgumentError
from reader.native.segments import runs_at
from reader.schema import Form, Schema, Stream
from reader.sources.ragged import Selection, empty_column, for_users, gather
from reader.support.dtypes import Array, Ids


class Piece(NamedTuple):
    """Where some of the rows that were asked for are. Pointing into arrays lets views cost no copy.

    Parameters
    ----------
    arrays : mapping of str to array
        A column for each stream.
    rows : numpy.ndarray
        The rows of those columns, as int64.
    slots : numpy.ndarray, optional
        Which of the request's rows they are. By default all, in order.
    owned : bool
        Whether the arrays were made for this request and hold just `rows`, so that they can be served as they are.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import Piece
    >>> piece = Piece({"features": np.eye(3)}, rows=np.array([2, 0]))
    """

    arrays: Mapping[str, Any]
    rows: Ids
    slots: Ids | None = None
    owned: bool = False

    def within(self, slots: Ids | None) -> "Piece":
        """This piece as part of a larger request, of which its own was only these `slots`."""
        return (
            self if slots is None else Piece(self.arrays, self.rows, slots if self.slots is None else slots[self.slots])
        )


class Medium(enum.IntEnum):
    """How a source's rows are reached. Sources that are joined take the last of theirs in this order.

    Examples
    --------
    >>> from reader.sources import Medium
    >>> max(Medium.MEMORY, Medium.STORAGE).name
    'STORAGE'
    """

    MEMORY = 0
    """Arrays, which any thread may read at any time."""
    MAPPED_FILE = 1
    """As arrays, but reading a file that has been cut short would kill the process."""
    STORAGE = 2
    """A disk or a server whose rows never change, and where runs of ids cost far less than single ones."""
    USER_CODE = 3
    """The user's object, which may be slow, and unsafe to call from two threads at once."""


@dataclass(frozen=True)
class Access:
    """How a source is reached, which decides where and how far ahead it is read.

    Parameters
    ----------
    medium : Medium
        Memory, a mapped file, storage or the user's code.
    columns : tuple of mappings
        The arrays that live as long as the source, and that its pieces point into.
    objects : tuple
        The user's objects that a read calls. Readers take turns at each.
    order_defaults : mapping of str to int
        The `chunk`, `lanes` and `window` that suit the storage.

    Examples
    --------
    >>> from reader.sources import Access, Medium
    >>> access = Access(Medium.STORAGE, order_defaults={"chunk": 1024, "lanes": 8, "window": 2**18})
    """

    medium: Medium = Medium.MEMORY
    columns: tuple[Mapping[str, Any], ...] = ()
    objects: tuple[object, ...] = ()
    order_defaults: Mapping[str, int] = field(default_factory=dict)


class Source(ABC):
    """Samples by id, with no knowledge of order or devices.

    A subclass sets `schema`, and defines `__len__` and `locate`, which several threads may call at once.

    Attributes
    ----------
    schema : Schema
        The streams, and what is known of them.
    access : Access
        How the rows are reached. By default as arrays in memory are.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.sources import Piece, Schema, Source, Stream
    >>> class Squares(Source):
    ...     schema = Schema((Stream("labels", (), np.dtype("int64")),))
    ...     def __len__(self):
    ...         return 1000
    ...     def locate(self, context):
    ...         return [Piece({"labels": context.ids**2}, np.arange(len(context.ids)))]
    >>> Squares().read([3, 4])["labels"].tolist()
    [9, 16]
    """

    schema: Schema
    access = Access()

    @abstractmethod
    def __len__(self) -> int: ...

    def locate(self, context: BlockContext) -> list[Piece]:
        """Say where the rows `context.ids` are, so that a backend can gather and convert them in one pass."""
        raise NotImplementedError(f"{type(self).__name__} must define locate(context) or read(ids).")

    def items(self, context: BlockContext) -> list[Any]:
        """The rows `context.ids` one by one, for `collate`: a data set's own items, and otherwise dicts of streams."""
        columns = read_rows(self, context)
        return [{name: column[row] for name, column in columns.items()} for row in range(len(context.ids))]

    # These are cached, and no plain properties, so that a subclass with its own `read` may assign them.

    @cached_property
    def streams(self) -> tuple[Stream, ...]:
        """Each stream's name, sample shape and type."""
        return self.schema.streams

    @cached_property
    def classes(self) -> Sequence[str] | None:
        """The name of each label id."""
        return self.schema.classes

    @cached_property
    def categories(self) -> Mapping[int | str, Sequence[str]]:
        """For each table column that was made one-hot, what its positions stand for."""
        return self.schema.categories

    @cached_property
    def feature_names(self) -> Sequence[str]:
        """What each of a table's features is."""
        return self.schema.feature_names

    @cached_property
    def forms(self) -> Mapping[str, Form]:
        """The streams that are sparse or hold sequences."""
        return self.schema.forms

    def stream(self, name: str) -> Stream:
        """The stream of that name."""
        return self.schema.stream(name)

    def read(self, ids: ArrayLike) -> dict[str, Any]:
        """Copy some rows.

        Parameters
        ----------
        ids : array_like of int
            The rows, in any order.

        Returns
        -------
        dict
            A fresh array for each stream: SciPy's if it is sparse, and `Sequences` if it holds sequences.
        """
        return read_rows(self, BlockContext.of(checked_ids(ids, len(self))))

    def lengths(self) -> Ids | None:
        """The length of each row, as `count="samples"` counts it. None if there are no sequences."""
        names, counted = [name for name, form in self.forms.items() if form.sequence], self.schema.counted_stream
        if not names:
            return None
        lengths = np.full(len(self), counted not in (None, *names), np.int64)
        for piece in self.locate(BlockContext.of(np.arange(len(self), dtype=np.int64))):
            own = slice(None) if piece.slots is None else piece.slots
            for name in (name for name in names if counted in (None, name)):
                lengths[own] = np.maximum(lengths[own], runs_at(piece.arrays[name].offsets, piece.rows)[1])
        return lengths

    def __repr__(self) -> str:
        return f"<source of {len(self)} samples; {self.schema}>" if hasattr(self, "schema") else object.__repr__(self)


def checked_ids(given: ArrayLike, length: int) -> Ids:
    """The user's ids as int64, if a source of that length has them."""
    ids = np.asarray(given)
    if ids.size and (ids.ndim != 1 or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= length):
        raise ArgumentError(f"ids={ids!r} must be a list of whole numbers from 0 to {length - 1}.")
    return np.array(ids, np.int64)


def spread_ids(length: int) -> Ids:
    """Up to 16 evenly spread rows, with the first and the last. States depend on which."""
    return np.array(sorted({(length - 1) * index // 15 for index in range(16)}))


def no_rows(schema: Schema) -> list[Piece]:
    """The result of locating no ids, which sources are never asked to do."""
    columns = {stream.name: empty_column(stream, schema.form(stream.name)) for stream in schema.streams}
    return [Piece(columns, np.zeros(0, np.int64))]


def read_rows(source: Source, context: BlockContext) -> dict[str, Any]:
    """As `Source.read`, for ids that are known to be sound."""
    schema, count, out = source.schema, len(context.ids), {}
    pieces = source.locate(context) if count else no_rows(schema)
    for stream in schema.streams:
        parts = [(piece.arrays[stream.name], piece.rows, piece.slots) for piece in pieces]
        ragged = stream.name in schema.forms
        out[stream.name] = for_users(gather(parts, count)) if ragged else take_rows(parts, stream, count)
    return out


def take_rows(parts: list[Selection], stream: Stream, count: int) -> Array:
    """Gather dense rows with NumPy, into a fresh array of the stream's shape and type."""
    shape = count, *stream.shape
    if len(parts) == 1 and parts[0][2] is None:
        return np.ascontiguousarray(parts[0][0][parts[0][1]], stream.dtype).reshape(shape)
    out = np.empty(shape, stream.dtype)
    for array, rows, slots in parts:
        out[slice(None) if slots is None else slots] = array[rows].reshape(len(rows), *stream.shape)
    return out
