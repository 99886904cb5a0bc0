"""This module keeps a bounded record of the passes that one process makes over its loaders."""

import collections
import dataclasses
import itertools
import os
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from types import FrameType
from typing import Any, NamedTuple

from reader.testing.audit import hooks
from reader.testing.audit.design import data_of, describe
from reader.testing.audit.draws import StreamLog
from reader.testing.audit.fingerprints import Fingerprinter
from reader.testing.audit.gathering import process_group
from reader.testing.audit.records import Record, Recorder

# These bound the memory and the time. Beyond them, passes are only counted and timed.
PASSES_PER_LOADER = 3
ROWS_PER_PASS = 500_000
VALUES_PER_PASS = 64_000_000
ROWS_IN_ALL = 4_000_000
_MIN_ROWS_CHARGED = 10_000
_PEEKS_PER_SITE = 20

_LIBRARIES = (str(Path(__file__).parents[2]) + os.sep, sysconfig.get_path("stdlib") + os.sep, "<frozen")


class Place(NamedTuple):
    """Where and how some data is read. A loader that is built anew for each epoch keeps its place."""

    site: str
    data: int
    sampler: str


@dataclasses.dataclass
class Pass:
    """One pass over a loader, and what the script did meanwhile. Objects are known by serial numbers."""

    record: Record
    place: Place
    loader: int
    began: float
    steps: int
    optimizer: int | None
    """The optimizer that stepped between its minibatches, if any."""
    has_gradients: bool
    latest_optimizer: int | None
    """That of the latest pass that had one, when this pass began."""
    latest_shuffled: int | None
    """The latest loader that had been read shuffled and with gradients on."""
    role: str | None
    """Either "training" or "evaluation", if the user has said which."""


@dataclasses.dataclass
class Timing:
    """The totals of all passes at one place."""

    passes: int = 0
    waited: float = 0.0
    elapsed: float = 0.0


@dataclasses.dataclass
class History:
    """All that one process has seen."""

    rank: int = 0
    ranks: int = 1
    passes: dict[Place, list[Pass]] = dataclasses.field(default_factory=dict)
    timings: dict[Place, Timing] = dataclasses.field(default_factory=dict)
    unrecorded: int = 0
    """How many passes were left out since the record was full, or could not be made."""


class Watcher:
    """Follows the passes that it is offered, and writes them into a `History`."""

    def __init__(self) -> None:
        self._history, self._lock = History(), threading.RLock()
        self._open: list[_Follower] = []
        self._peeks = collections.Counter[str]()
        self._rows_left = ROWS_IN_ALL
        self._serials: dict[int, tuple[Callable[[], object], int]] = {}
        self._counter = itertools.count(1)
        self._step_hook: Any = None
        self.steps = 0
        """How many steps all optimizers have taken."""
        self.stepped: int | None = None
        """The optimizer that took the last."""
        self.latest_optimizer: int | None = None
        self.latest_shuffled: int | None = None

    def follow(self, loader: Any, role: str | None = None) -> hooks.Observer | None:
        """Begin to follow a pass. Like every method that a loader calls, this raises nothing."""
        with self._lock, suppress(Exception):
            for follower in [follower for follower in self._open if follower.is_abandoned]:
                self.file(follower)
            self._count_steps()
            self._history.rank, self._history.ranks = max(_rank(), self._own_rank(), key=lambda pair: pair[1])
            sampler = vars(loader).get("sampler") if hasattr(loader, "__dict__") else None
            kind = f"{type(sampler).__name__} {getattr(sampler, 'shuffle', '')}"
            place = Place(_call_site(), self._serial(data_of(loader)), kind)
            self._open.append(_Follower(self, loader, place, self._serial(loader), role, self._recorder(loader, place)))
            return self._open[-1]
        return None

    def _own_rank(self) -> tuple[int, int]:
        return self._history.rank, self._history.ranks

    def _recorder(self, loader: Any, place: Place) -> Recorder | None:
        kept = self._history.passes.get(place, [])
        if len(kept) >= PASSES_PER_LOADER or self._rows_left <= 0 or self._peeks[place.site] >= _PEEKS_PER_SITE:
            return None
        # Once each index has its fingerprint, a few more show whether rows are augmented.
        is_known = any(earlier.record.finished and earlier.record.indexed for earlier in kept)
        recorder = Recorder(loader, Fingerprinter(), ROWS_PER_PASS, VALUES_PER_PASS / (16 if is_known else 1))
        with suppress(OSError):
            recorder.log = StreamLog()
        return recorder

    def _serial(self, value: object) -> int:
        """Number an object. Unlike its id, the number does not pass to a later one."""
        key = id(value)
        if key not in self._serials:
            try:
                self._serials[key] = weakref.ref(value, lambda _: self._serials.pop(key, None)), next(self._counter)
            except TypeError:  # A list has no weak references.
                return -key
        return self._serials[key][1]

    def _count_steps(self) -> None:
        """A loader trains if an optimizer steps between its minibatches."""
        optimizers = sys.modules.get("torch.optim.optimizer")
        if self._step_hook is None and hasattr(optimizers, "register_optimizer_step_post_hook"):
            self._step_hook = optimizers.register_optimizer_step_post_hook(self._note_step)  # type: ignore[union-attr]

    def _note_step(self, optimizer: object, *_: object) -> None:
        if not sys.modules["torch"].compiler.is_compiling():  # A counter would have the step compiled again and again.
            self.steps, self.stepped = self.steps + 1, self._serial(optimizer)

    def file(self, follower: "_Follower") -> None:
        """Put a pass that is over into the history."""
        with self._lock:
            if follower not in self._open:
                return
            self._open.remove(follower)
            history, place, found = self._history, follower.place, follower.finish()
            is_peek = follower.steps < 2 and not (follower.has_ended and follower.steps)
            if is_peek and not (found and found.record.finished):
                self._peeks[place.site] += found is not None
                return
            if found:
                passes = [*history.passes.get(place, []), found]
                # A warm-up, a sanity check or a look at a few minibatches is no epoch.
                longest = max(own.steps for own in passes)
                history.passes[place] = [own for own in passes if own.record.finished or 2 * own.steps >= longest]
                self._rows_left -= sum(map(_cost, history.passes[place])) - sum(map(_cost, passes[:-1]))
            if place not in history.passes:
                history.unrecorded += 1
                return
            timing = history.timings.setdefault(place, Timing())
            timing.passes += 1
            timing.waited += follower.waited
            timing.elapsed += follower.last - follower.began

    def close(self) -> History:
        """End the passes that are still open, and return all that was seen."""
        for follower in list(self._open):
            self.file(follower)
        if self._step_hook is not None:
            self._step_hook.remove()
        return self._history


def _cost(kept: Pass) -> int:
    return max(len(kept.record.rows), len(kept.record.contents), _MIN_ROWS_CHARGED)


class _Follower(hooks.Observer):
    def __init__(
        self, watcher: Watcher, loader: Any, place: Place, serial: int, role: str | None, recorder: Recorder | None
    ) -> None:
        self._watcher, self._loader, self._serial, self._role, self._recorder = watcher, loader, serial, role, recorder
        self.place, self.log = place, recorder.log if recorder else None
        self.began = self.last = perf_counter()
        self.steps, self.has_ended, self._shuffles = 0, False, False
        self._latest = watcher.latest_optimizer, watcher.latest_shuffled
        self._optimizer: int | None = None
        self._steps_seen, self._has_gradients = watcher.steps, False

    def asked(self) -> None:
        if not self._has_gradients:
            torch = sys.modules.get("torch")
            self._has_gradients = not hasattr(torch, "is_grad_enabled") or torch.is_grad_enabled()  # type: ignore[union-attr]
        if self.steps and self._watcher.steps != self._steps_seen:
            self._optimizer = self._optimizer or self._watcher.stepped
            self._watcher.latest_optimizer = self._optimizer

    def served(self, minibatch: Any, indices: Any, *, in_order: bool = True) -> None:
        self.steps += 1
        try:
            if self.steps == 1:
                loader, self._loader = self._loader, None
                self._shuffles = describe(loader).shuffles is not False
            if self.steps == 2 and self._has_gradients and self._shuffles:
                self._watcher.latest_shuffled = self._serial
            if self._recorder:
                self._recorder.note_indices(indices, in_order=in_order)
                self._recorder.note_minibatch(minibatch)
        except Exception:  # The script must go on. The record then lacks these rows, and its verdicts say so.
            pass
        self._steps_seen, self.last = self._watcher.steps, perf_counter()

    def ended(self) -> None:
        self.has_ended, self.last = True, perf_counter()
        self._watcher.file(self)

    def finish(self) -> Pass | None:
        """Return the pass if it was recorded, and let go of the loader."""
        recorder, self._recorder, self._loader = self._recorder, None, None
        if recorder is not None:
            with suppress(Exception):
                return Pass(
                    recorder.finish(self.steps, finished=self.has_ended), self.place, self._serial, self.began,
                    self.steps, self._optimizer, self._has_gradients, *self._latest, self._role,
                )  # fmt: skip
        return None


def _rank() -> tuple[int, int]:
    rank, ranks = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return process_group() or ((int(rank), int(ranks)) if rank.isdecimal() and ranks.isdecimal() else (0, 1))


def _call_site() -> str:
    """Return the innermost line of the user's own code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        path = frame.f_code.co_filename
        if not path.startswith(_LIBRARIES) and "-packages" not in path:
            return f"{os.path.basename(path)}:{frame.f_lineno}"
        frame = frame.f_back
    return "a library"
