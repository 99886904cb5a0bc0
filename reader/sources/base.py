"""What the reader needs of a source."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from reader.errors import ArgumentError
from reader.native.segments import runs_at
from reader.sources.ragged import Form, for_users, gather
from reader.support.arguments import one_of
from reader.support.dtypes import DType, Ids


class Stream(NamedTuple):
    """One named array of each sample. `shape` leaves out the sample axis."""

    name: str
    shape: tuple[int, ...]
    dtype: DType

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{self.shape}"


class Piece(NamedTuple):
    """Row `rows[i]` of each array is sample `slots[i]` of a request, or sample `i` without `slots`."""

    arrays: Mapping[str, Any]
    rows: Ids
    slots: Ids | None = None

    def within(self, slots: Ids | None) -> "Piece":
        """For a request that was only these `slots` of a larger one."""
        return self if slots is None else self._replace(slots=slots if self.slots is None else slots[self.slots])


class Imaging(NamedTuple):
    """Marks a source whose `features` are image files, of any sizes."""

    followers: Mapping[str, str]
    """The streams that follow its geometry, each as a "mask", "picture", "boxes" or "count"."""
    scale: int = 0
    """If not 0, `features` is served this many times smaller, beside itself as `target`."""
    color: str = "rgb"


class Source(ABC):
    """Samples by id, with no knowledge of order or devices."""

    streams: tuple[Stream, ...]
    classes: Sequence[str] | None = None
    """The name of each label id."""
    categories: Mapping[int | str, Sequence[str]] = MappingProxyType({})
    """For each table column that was made one-hot, by name or index, what its positions stand for."""
    feature_names: Sequence[str] = ()
    """Of a table, what each of the features is."""
    forms: Mapping[str, Form] = MappingProxyType({})
    """Of the streams that are sparse or hold sequences. Their `shape` is that of one sample."""
    counted: str | None = None
    """The stream whose samples make a sequence's length. Without one, the longest does."""
    imaging: Imaging | None = None
    skipped = 0
    """Of a folder of images, how many files were passed over."""
    decodes = False
    """Whether a row can take long, so that it is asked for one minibatch at a time."""
    varies = False
    """Whether `locate_at` makes the rows for their positions, in code that threads can share."""
    fresh = False
    """Whether `locate` gives one piece of new arrays in the order asked for, which can be served as they are."""
    fetches = False
    """Whether `locate` reads from storage that never changes, where runs of ids cost far less than single ones."""
    order_defaults: Mapping[str, int] = MappingProxyType({})
    """The `chunk`, `lanes` and `window` that suit it."""
    stored: tuple[Mapping[str, Any], ...] = ()
    """The arrays that live as long as the source, and that `locate` points into."""
    foreign: tuple[object, ...] = ()
    """Users' objects that a read calls. They may be slow, and unsafe to call from two threads at once."""

    @abstractmethod
    def __len__(self) -> int: ...

    def locate(self, ids: Ids) -> list[Piece]:
        """Where the samples are, so that a device can gather and convert them in one pass."""
        raise NotImplementedError(f"{type(self).__name__} must define read(ids).")

    def locate_at(self, ids: Ids, positions: Ids) -> list[Piece]:
        """For a source whose rows depend on where they stand in the timeline."""
        return self.locate(ids)

    def read(self, ids: Any) -> dict[str, Any]:
        """A fresh array for each stream, with one row for each id: SciPy's if sparse, and `Sequences` of those."""
        ids = np.asarray(ids)
        if ids.size and (ids.ndim != 1 or ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= len(self)):
            raise ArgumentError(f"ids={ids!r} must be a list of whole numbers from 0 to {len(self) - 1}.")
        return self.read_checked(np.ascontiguousarray(ids, np.int64))

    def read_checked(self, ids: Ids) -> dict[str, Any]:
        """As `read`, for ids that are known to be sound."""
        pieces, out = self.locate(ids) if ids.size else self.no_rows(), {}
        for name, shape, dtype in self.streams:
            if name in self.forms:
                out[name] = for_users(gather([(arrays[name], rows, slots) for arrays, rows, slots in pieces], len(ids)))
                continue
            if len(pieces) == 1 and pieces[0].slots is None:
                out[name] = np.ascontiguousarray(pieces[0].arrays[name][pieces[0].rows], dtype)
                continue
            out[name] = np.empty((len(ids), *shape), dtype)
            for arrays, rows, slots in pieces:
                out[name][slice(None) if slots is None else slots] = arrays[name][rows]
        return out

    def no_rows(self) -> list[Piece]:
        """In place of locating no ids. Empty sparse rows and sequences still need a column to take after."""
        return [Piece(self.stored[0], np.zeros(0, np.int64))] if self.forms else []

    def lengths(self) -> Ids | None:
        """How many samples each row counts as. None if there are no sequences."""
        names = [name for name, form in self.forms.items() if form.sequence]
        if not names:
            return None
        lengths = np.full(len(self), self.counted not in (None, *names), np.int64)
        for arrays, rows, slots in self.locate(np.arange(len(self), dtype=np.int64)):
            own = slice(None) if slots is None else slots
            for name in (name for name in names if self.counted in (None, name)):
                lengths[own] = np.maximum(lengths[own], runs_at(arrays[name].offsets, rows)[1])
        return lengths

    def stream(self, name: str) -> Stream:
        by_name = {stream.name: stream for stream in self.streams}
        return by_name[one_of("stream", name, by_name)]

    def __repr__(self) -> str:
        streams = (f"{s} as {self.forms[s.name]}" if s.name in self.forms else str(s) for s in self.streams)
        return f"<source of {len(self)} samples; {', '.join(streams)}>"
