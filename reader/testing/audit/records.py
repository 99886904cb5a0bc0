"""This module records one pass of a loader, as indices where it has them and as fingerprints otherwise."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reader.testing.audit.design import Design, Indices, beneath_subsets, data_of, describe
from reader.testing.audit.draws import Stream, StreamLog
from reader.testing.audit.fingerprints import Fingerprinter, Fingerprints
from reader.testing.audit.hashing import NO_HASHES, Hashes

# A minibatch takes about as much memory to record as this many rows do.
_ROWS_PER_MINIBATCH = 16


@dataclasses.dataclass(frozen=True)
class Record:
    """What one loader yielded in one pass, or at the start of one."""

    design: Design
    rows: Hashes
    """What identifies each row: its index if `indexed`, and otherwise its fingerprint."""
    sizes: list[int]
    """How many of `rows` each minibatch has."""
    indexed: bool
    finished: bool
    """Whether `rows` reach to the end of the pass."""
    contents: Hashes
    """The fingerprints of whole rows, and with `content_sizes` what `rows` would be without indices."""
    content_sizes: list[int]
    inputs: Hashes
    classes: Hashes | None
    aligned: bool
    """Whether the fingerprints are those of the first `rows`, one for one."""
    padded: bool
    """Whether the shape of the rows changes from one minibatch to the next."""
    streams: list[Stream] | None
    """The random streams that were drawn from, or None if those were not seen."""

    def by_content(self) -> "Record":
        """Return the same pass, with fingerprints in the place of indices."""
        if not self.indexed:
            return self
        finished = self.finished and len(self.content_sizes) >= len(self.sizes)
        changes: dict[str, Any] = {"rows": self.contents, "sizes": self.content_sizes, "finished": finished}
        return dataclasses.replace(self, indexed=False, aligned=True, **changes)


class Recorder:
    """Makes a `Record`. It keeps up to `max_rows` rows, and fingerprints up to `max_values` values."""

    def __init__(
        self, loader: Any, fingerprinter: Fingerprinter, max_rows: float = math.inf, max_values: float = math.inf
    ) -> None:
        self._loader, self._fingerprinter = loader, fingerprinter
        self._max_rows, self._values_left = max_rows, max_values
        self._design = Design(type(loader).__name__)
        self._to_origin: Callable[[Indices], Indices] = np.asarray
        self._indices: list[Indices] = []
        self._fingerprints: list[Fingerprints] = []
        self._index_count = self._content_count = 0
        self._has_indices = self._in_order = self._has_all_indices = self._has_all_contents = True
        self.log: StreamLog | None = None

    def note_indices(self, indices: Any, *, in_order: bool = True) -> None:
        """Take the indices that the sampler gave for the next minibatch, or None if there are none."""
        if self._loader is not None:
            # Holding on to the loader would keep its persistent workers alive.
            loader, self._loader = self._loader, None
            self._design = describe(loader)
            if indices is not None:
                origin, self._to_origin = beneath_subsets(data_of(loader))
                self._design = dataclasses.replace(self._design, origin=origin)
        self._in_order &= in_order
        self._has_all_indices &= self._index_count < self._max_rows
        if self._has_indices and self._has_all_indices:
            values = _as_indices(indices)
            self._has_indices = values is not None
            if values is not None:
                self._indices.append(values)
                self._index_count += max(len(values), _ROWS_PER_MINIBATCH)

    def note_minibatch(self, minibatch: Any) -> None:
        self._has_all_contents &= self._content_count < self._max_rows and self._values_left > 0
        if not self._has_all_contents:
            return
        step = len(self._fingerprints)
        is_known = self._has_indices and self._in_order and step < len(self._indices)
        self._has_all_contents = False  # It stays so if this minibatch cannot be read.
        found = self._fingerprinter(minibatch, len(self._indices[step]) if is_known else None)
        self._has_all_contents = True
        self._fingerprints.append(found)
        self._content_count += max(len(found.rows), _ROWS_PER_MINIBATCH)
        self._values_left -= found.values

    def finish(self, steps: int, *, finished: bool) -> Record:
        """Return the record of the `steps` minibatches that the loop got."""
        streams = self.log.close() if self.log else None
        found, design = self._fingerprints, self._design
        finished = finished or steps == design.steps  # Lightning counts, and never asks for more.
        content_sizes = [len(part.rows) for part in found]
        contents, inputs = _joined([part.rows for part in found]), _joined([part.inputs for part in found])
        known = [part.classes for part in found if part.classes is not None]
        classes = _joined(known) if found and len(known) == len(found) else None
        record = Record(
            design, contents, content_sizes, False, finished and self._has_all_contents, contents, content_sizes,
            inputs, classes, True, self._fingerprinter.padded, streams,
        )  # fmt: skip
        # A wrapper may look a minibatch ahead. One that adds or drops some makes the indices useless.
        extra = len(self._indices) - steps if self._has_all_indices else 0
        if not (self._has_indices and self._indices and 0 <= extra <= (0 if finished else 2)):
            return record
        sizes = [len(part) for part in self._indices[:steps]]
        return dataclasses.replace(
            record,
            rows=self._to_origin(np.concatenate(self._indices)[: sum(sizes)]).astype(np.uint64),
            sizes=sizes,
            indexed=True,
            finished=finished and self._has_all_indices,
            aligned=self._in_order and sizes[: len(found)] == content_sizes,
        )


def _joined(parts: list[Hashes]) -> Hashes:
    return np.concatenate([NO_HASHES, *parts])


def _as_indices(indices: Any) -> Indices | None:
    """Return None for keys of other kinds, such as names or pairs, which need not stand for one row each."""
    if not isinstance(indices, list | tuple | range | int | np.integer) and not hasattr(indices, "shape"):
        return None
    try:
        values = np.array(indices.tolist() if hasattr(indices, "detach") else indices)
    except (TypeError, ValueError):
        return None
    is_usable = values.ndim < 2 and (values.dtype.kind in "iu" or not values.size) and type(indices) is not tuple
    return values.reshape(-1).astype(np.int64, copy=False) if is_usable else None
