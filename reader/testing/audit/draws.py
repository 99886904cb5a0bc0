"""This module notes which random streams a loader's workers draw from, since cloned draws do not show in the rows."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from reader.testing.audit.design import is_a
from reader.testing.audit.generators import Snapshot, reachable_generators
from reader.testing.audit.hashing import digest


class Stream(NamedTuple):
    """A generator that one worker drew from in one pass. Two streams with the same `state` give the same numbers."""

    process: int
    generator: str
    state: int
    is_reseeded: bool
    """Whether the data set seeds it while reading. `state` then stands for its states after two minibatches."""


class StreamLog:
    """A temporary file in which workers note their streams, so that nothing has to travel with a minibatch."""

    def __init__(self) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="minibatch-reader-draws-")
        os.close(descriptor)

    def write(self, streams: list[Stream]) -> None:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, f"{json.dumps(streams)}\n".encode())
        finally:
            os.close(descriptor)

    def close(self) -> list[Stream] | None:
        """Remove the file, and return the streams, or None if no worker has reported."""
        lines = []
        with suppress(OSError):
            with open(self._path) as file:
                lines = [line for line in file if line.endswith("\n")]
            os.unlink(self._path)
        return [Stream(*stream) for line in lines for stream in json.loads(line)] if lines else None


class Probed:
    """Wraps the function that makes a minibatch, and looks at the generators around its first two calls."""

    def __init__(self, fetch: Callable[[Any], Any], log: StreamLog, dataset: object, collate: object) -> None:
        self._fetch, self._log, self._roots = fetch, log, {"dataset": dataset, "collate_fn": collate}
        self._calls, self._is_iterable = 0, is_a(dataset, "IterableDataset")
        self._drawn: dict[str, tuple[int | None, int]] = {}
        """For each generator that the first call used: where it started unless it was seeded, and where it ended."""

    def __call__(self, request: Any) -> Any:
        self._calls += 1
        if self._calls > 2 or (self._calls == 2 and not self._drawn):
            return self._fetch(request)
        before = self._snapshots() if self._calls == 1 else {}
        minibatch = self._fetch(request)
        with suppress(Exception):  # Whatever goes wrong here, the loader must go on.
            if self._calls == 1:
                self._note_drawn(before)
            self._log.write(self._streams() if self._calls == 2 else [])
        return minibatch

    def _snapshots(self) -> dict[str, Snapshot]:
        with suppress(Exception):
            return {name: Snapshot(generator) for name, generator in reachable_generators(self._roots).items()}
        return {}

    def _note_drawn(self, before: dict[str, Snapshot]) -> None:
        for name, after in self._snapshots().items() if before else ():
            start = before.get(name)
            if start is None or start.digest != after.digest:
                self._drawn[name] = start.digest if start and start.leads_to(after) else None, after.digest

    def _streams(self) -> list[Stream]:
        """One call proves too little. It may have set the data set up, or have seeded by an index that comes again."""
        streams = []
        for name, after in self._snapshots().items():
            if name in self._drawn:
                start, between = self._drawn[name]
                if start is None:
                    streams.append(Stream(os.getpid(), name, digest(between, after.digest), True))
                elif between != after.digest or self._is_iterable:  # That may draw once, to shuffle.
                    streams.append(Stream(os.getpid(), name, start, False))
        return streams
