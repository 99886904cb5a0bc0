"""The saved state: a stored format, specified in docs/stored-formats.md."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from reader.batching.timeline import Timeline
from reader.errors import StateError
from reader.serving.cursor import CursorState
from reader.serving.fingerprint import Fingerprint
from reader.sources.base import Source

VERSION = 3
# A state has these keys only where they apply, and its version is the highest of theirs.
_OPTIONAL_KEYS = {"chunk": 2, "lanes": 2, "forms": 2, "lengths": 2, "sort_by_length": 2, "count": 3, "order": 3}


class Checkpoints:
    """Writes states for one source and timeline, and refuses those of another."""

    def __init__(self, source: Source, timeline: Timeline) -> None:
        self._source, self._timeline, self._fingerprint = source, timeline, Fingerprint(source)

    def save(self, cursor: CursorState) -> dict[str, Any]:
        """The state, in the oldest version that can hold it, so that as many releases as possible open it."""
        state = {"version": self._version, **cursor._asdict(), **self._identity}
        state["streams"], state["fingerprint"] = dict(state["streams"]), self._fingerprint.take()
        for key in ("forms", "order") if self._version > 1 else ():
            state.update({key: copy.deepcopy(state[key])} if key in state else {})
        return state

    def load(self, state: object) -> CursorState:
        """The cursor's part of a state, once the rest is known to match."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise StateError(f"This {type(state).__name__} is not a DataReader's state_dict(): it has no 'version'.")
        if state["version"] not in range(1, VERSION + 1):
            raise StateError(
                f"The state has format version {state['version']!r}, and this release reads up to {VERSION}. "
                "Upgrade minibatch-reader."
            )
        absent = dict.fromkeys(_OPTIONAL_KEYS)
        own, saved = {**absent, **self._identity}, {**absent, **state}
        if missing := [key for key in (*CursorState._fields, *own, "fingerprint") if key not in saved]:
            raise StateError(f"The state is damaged: it lacks {missing}.")
        if differing := [key for key in own if saved[key] != own[key]]:
            differences = "; ".join(f"{key} was {saved[key]!r} and is {own[key]!r}" for key in differing)
            raise StateError(f"The state is another reader's: {differences}. Build this one as that one was.")
        if saved["version"] != self._version:
            raise StateError(
                f"The state is damaged: it has version {saved['version']} and the keys of {self._version}."
            )
        self._fingerprint.check(saved["fingerprint"])
        cursor = CursorState(*(saved[key] for key in CursorState._fields))
        sizes = [size for size in (cursor.epoch_size, cursor.minibatch_size) if size is not None]
        whole = all(type(number) is int and number >= 0 for number in (cursor.epoch, cursor.offset, *sizes))
        if not whole or 0 in sizes or cursor.offset >= (cursor.epoch_size or 1):
            raise StateError(f"The state is damaged: it holds {cursor._asdict()}.")
        return cursor

    @cached_property
    def _identity(self) -> dict[str, Any]:
        schema = self._source.schema
        forms = {name: str(form) for name, form in schema.forms.items()}
        return {
            "samples": len(self._source),
            "streams": {name: f"{dtype.name}{list(shape)}" for name, shape, dtype in schema.streams},
            **({"forms": forms} if forms else {}),
            **self._timeline.state(),
        }

    @cached_property
    def _version(self) -> int:
        return max(_OPTIONAL_KEYS.get(key, 1) for key in self._identity)
