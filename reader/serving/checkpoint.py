"""The saved state: a stored format, specified in docs/stored-formats.md."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reader.errors import StateError
from reader.sources.base import Source
from reader.sources.locks import sole_use
from reader.sources.ragged import Sequences
from reader.support.dtypes import Ids
from reader.timeline import Timeline

VERSION = 2
_ORDER_OPTIONS = ("seed", "shuffle", "window", "replacement", "chunk", "lanes")
_ADDED_IN_2 = ("chunk", "lanes", "forms", "lengths", "sort_by_length")
_FINGERPRINTED_ROWS = 16
_REREADS = 32


class Place(NamedTuple):
    """Where a reader stands. `epoch_size` is as cut, so rounded up in full mode."""

    epoch: int
    offset: int
    epoch_size: int | None
    minibatch_size: int | None


class Checkpoints:
    """Writes states for one source and order, and refuses those of another."""

    def __init__(self, source: Source, timeline: Timeline) -> None:
        self._source, self._order, self._sweeps = source, timeline.order, timeline.sweeps
        self._ids = np.array(
            sorted({(len(source) - 1) * i // (_FINGERPRINTED_ROWS - 1) for i in range(_FINGERPRINTED_ROWS)})
        )
        self._known_fingerprint: dict[str, str] | None = None

    def save(self, place: Place) -> dict[str, Any]:
        """In the oldest version that can hold it, so that as many releases as possible open it."""
        identity = {key: dict(value) if type(value) is dict else value for key, value in self._saved.items()}
        version = 2 if identity.keys() & _ADDED_IN_2 else 1
        return {"version": version, **place._asdict(), **identity, "fingerprint": self._fingerprint()}

    def load(self, state: Any) -> Place:
        if not isinstance(state, Mapping) or "version" not in state:
            raise StateError(f"This {type(state).__name__} is not a DataReader's state_dict(): it has no 'version'.")
        if state["version"] not in range(1, VERSION + 1):
            raise StateError(
                f"The state has format version {state['version']!r}, and this release reads up to {VERSION}. "
                "Upgrade minibatch-reader."
            )
        identity, state = self._identity, {**dict.fromkeys(_ADDED_IN_2), **state}
        if missing := [key for key in (*Place._fields, *identity, "fingerprint") if key not in state]:
            raise StateError(f"The state is damaged: it lacks {missing}.")
        if differing := [key for key in identity if state[key] != identity[key]]:
            differences = "; ".join(f"{key} was {state[key]!r} and is {identity[key]!r}" for key in differing)
            raise StateError(f"The state is another reader's: {differences}. Build this one as that one was.")
        self._check_fingerprint(state["fingerprint"])
        place = Place(*(state[key] for key in Place._fields))
        sizes = [size for size in (place.epoch_size, place.minibatch_size) if size is not None]
        whole = all(type(number) is int and number >= 0 for number in (place.epoch, place.offset, *sizes))
        if not whole or 0 in sizes or place.offset >= (place.epoch_size or 1):
            raise StateError(f"The state is damaged: it holds {place._asdict()}.")
        return place

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return {key: value for key, value in self._identity.items() if value is not None or key not in _ADDED_IN_2}

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {
            "samples": self._order.samples,
            "streams": {name: f"{dtype.name}{list(shape)}" for name, shape, dtype in self._source.streams},
            **{option: getattr(self._order, option) for option in _ORDER_OPTIONS},
            "forms": {name: str(form) for name, form in self._source.forms.items()} or None,
            "lengths": _digest(self._sweeps.lengths.astype(np.int64)) if self._sweeps else None,
            "sort_by_length": self._sweeps and self._sweeps.sorted_runs,
        }

    def _fingerprint(self) -> dict[str, str]:
        """Arrays and files may change between epochs. Storage does not, and users' code is too slow to ask again."""
        source = self._source
        if self._known_fingerprint is None or not (source.foreign or source.fetches):
            self._known_fingerprint = self._digests()
        return dict(self._known_fingerprint)

    def _check_fingerprint(self, saved: Any) -> None:
        if saved is None:
            return
        if not isinstance(saved, Mapping):
            raise StateError(f"The state is damaged: its fingerprint is {saved!r}.")
        own = self._fingerprint()
        differing = {name for name in own if saved.get(name) != own[name]}
        for _ in range(_REREADS if self._source.foreign else 0):
            if differing:
                # A data set that augments at random never gives the same rows twice, so they prove nothing.
                again = self._digests()
                differing = {name for name in differing if again[name] == own[name]}
        if differing:
            raise StateError(
                f"The state was saved on other data: the fingerprint of {sorted(differing)} differs. "
                "If the data was changed on purpose, set state['fingerprint'] = None."
            )

    def _digests(self) -> dict[str, str]:
        source = self._source
        with sole_use(source):
            rows = _files_and_rows(source, self._ids) if source.imaging else source.read_checked(self._ids)
        return {name: _digest(array) for name, array in rows.items()}


def _digest(array: Any) -> str:
    return hashlib.sha256(_portable_bytes(array)).hexdigest()[:16]


def _files_and_rows(source: Source, ids: Ids) -> dict[str, Any]:
    """An image counts by its file's bytes, which no decoder's version changes."""
    found = {stream.name: b"" for stream in source.streams}
    for sample in ids:
        ((columns, rows, _),) = source.locate(np.array([sample]))
        for name in found:
            column: Any = columns[name]
            found[name] += (
                column.stored_bytes(rows[0]) if hasattr(column, "stored_bytes") else _portable_bytes(column[rows])
            )
    return {name: np.frombuffer(content, np.uint8) for name, content in found.items()}


def _portable_bytes(array: Any) -> bytes:
    if isinstance(array, Sequences):
        return _portable_bytes(array.offsets) + _portable_bytes(array.samples)
    if hasattr(array, "indptr"):
        return b"".join(
            map(_portable_bytes, (array.indptr.astype(np.int64), array.indices.astype(np.int64), array.data))
        )
    if array.dtype.hasobject:
        # Other objects' text may hold their address.
        plain = (str, bytes, int, float)
        return repr([item if isinstance(item, plain) else None for item in array.ravel().tolist()]).encode()
    return np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
