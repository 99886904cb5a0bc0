"""This module defines `Trial`, through which an invariant runs a loader."""

import inspect
import itertools
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from reader.testing.common.loaders import length_of
from reader.testing.harness import schedule
from reader.testing.harness.case import Case, CaseChanges
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import HostBatch, LoaderFormatError, copy_batch, decode, renamed, split_minibatch
from reader.testing.harness.factory import FIRST_MINIBATCH_PATIENCE, SET_UP_PATIENCE, LoaderFactory
from reader.testing.harness.session import Session
from reader.testing.harness.synthetic_data import InjectedFault, SyntheticData
from reader.testing.harness.trace import EpochRecord, Trace
from reader.testing.harness.violations import CannotTell, LoaderFailure, Violation

EPOCHS = 3
_MAX_MULTI_EPOCH_SAMPLES = 10_000
_LONGEST_SEQUENCE = 9
_PACKAGE_DIR = str(Path(__file__).parents[1])


class Trial(Trace):
    """A trial is one factory in one case. `check` makes it and passes it to each invariant.

    Parameters
    ----------
    factory : LoaderFactory
        The factory under test.
    case : Case
        The settings with which the factory is called.

    Attributes
    ----------
    epochs : list of list of EpochRecord
        What the loader yielded, by epoch and then by rank. Each record has `ids`, `sizes` and `batches`. The epochs
        are read on first use and shared by all invariants, whereas `read` builds new loaders each time.

    Examples
    --------
    >>> from reader.testing import Case, Trial, check
    >>> def make(features, labels, batch_size):
    ...     for start in range(0, len(labels), batch_size):
    ...         yield features[start : start + batch_size], labels[start : start + batch_size]
    >>> def ends_short(trial: Trial):
    ...     assert trial.epochs[0][0].batches == [[0, 1], [2]]
    >>> check(make, only=["ends_short"], extra=[ends_short], case=Case(3, 2)).passed
    ['ends_short']
    """

    def __init__(self, factory: LoaderFactory, case: Case) -> None:
        self.factory, self.case = factory, case
        self.per_rank = factory.per_rank
        self.cuts_at_sweeps = "minibatch_mode" in factory.parameters
        self.epoch_count = EPOCHS if self.has("epochs") and case.samples <= _MAX_MULTI_EPOCH_SAMPLES else 1
        self.allow = frozenset(factory.options.allow)
        self.notes: list[str] = []
        self.violations: list[Violation] = []
        self._read_calls: list[str] = []
        self._logged_in: list[str] | None = None
        self._read: list[list[EpochRecord]] | Exception | None = None

    def has(self, capability: str) -> bool:
        """Return whether the loader has a capability, such as one that `needs` can name."""
        return capability in self.factory.capabilities

    def but(self, **changes: Unpack[CaseChanges]) -> "Trial":
        """Return a new trial of the same factory, with some fields of the case changed."""
        case = self.case.but(**changes)
        trial = Trial(
            self.factory, case.but(samples=min(case.samples, self.factory.options.max_samples or case.samples))
        )
        trial.allow = self.allow
        return trial

    def with_epochs(self, epochs: list[list[EpochRecord]]) -> "Trial":
        """Return a trial of the same case whose `epochs` are the given result of `read`."""
        trial = self.but()
        trial._read = epochs
        return trial

    def note(self, text: str) -> None:
        """Add a remark to the report without failing the invariant."""
        self.notes.append(text)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record a `Violation` and go on, so that it hides no failure of another kind in the same case."""
        try:
            yield
        except Violation as violation:
            violation.calls = violation.calls or list(self.factory.calls)
            self.violations.append(violation)

    @property
    def ranks(self) -> Sequence[int]:
        """Return the ranks that this process plays, which are all of them unless each is a process of its own."""
        if (process := self.factory.process) is None:
            return range(self.case.world_size)
        if process.world_size != self.case.world_size:
            raise CannotTell("needs ranks that are not processes, since it changes their number")
        return [process.rank]

    @property
    def epochs(self) -> list[list[EpochRecord]]:
        calls = self.factory.calls
        if self._read is None:
            start = len(calls)
            try:
                self._read = self.read(self.epoch_count)
            except (Violation, CannotTell) as error:
                self._read = error
            self._read_calls = calls[start:]
        elif self._logged_in is not calls:
            calls += self._read_calls
        self._logged_in = calls
        if isinstance(self._read, Exception):
            raise self._read
        return self._read

    def read(self, count: int) -> list[list[EpochRecord]]:
        """Build new loaders and read `count` epochs from each rank.

        The ranks run one after another, since each may seed a global generator as its own process would.
        """
        ranks = []
        with self.catch_loader_errors(count):
            for rank in self.ranks:
                session = self.session(rank)
                ranks.append([self.observe(session.loader(self.case.epoch + offset)) for offset in range(count)])
        ranks = self.factory.process.gather(ranks[0]) if self.factory.process else ranks
        return [list(passes) for passes in zip(*ranks)]

    def session(self, rank: int | None = None, fault: InjectedFault | None = None) -> Session:
        """Start a run of one rank on a fresh copy of the data."""
        data = SyntheticData(self.case, self.factory.folder, fault)
        return Session(self.factory, self.case, data, self.ranks[0] if rank is None else rank)

    def observe(self, loader: Any) -> EpochRecord:
        """Iterate over the loader once, and return a record of what it yielded."""
        length = length_of(loader)
        record = decode([self.copy_to_host(minibatch) for minibatch in self.iterate(loader)], self.case)
        record.length = length
        record.noise = None if self.has("weights") else record.noise
        return record

    def copy_to_host(self, minibatch: object) -> HostBatch:
        return copy_batch(minibatch, self.case, labelled=self.factory.labelled)

    def iterate(self, loader: Any, steps: int | None = None) -> Iterator[Any]:
        """Yield the loader's minibatches, or only so many, and fail if the epoch does not end."""
        factory, case, rows = self.factory, self.case, 0
        limit = 4 * max(case.samples, case.epoch_size or 0) + 50
        # Large minibatches would fill the memory long before that many steps.
        most_rows = (limit + 4 * self.global_batch_size) * (_LONGEST_SEQUENCE if case.sequences else 1)
        factory.calls.append("list(loader)" if steps is None else f"list(itertools.islice(loader, {steps}))")
        # A generator function does its setting up only now.
        factory.heartbeat(SET_UP_PATIENCE if inspect.isgenerator(loader) else FIRST_MINIBATCH_PATIENCE)
        for step, minibatch in enumerate(itertools.islice(loader, steps)):
            if step > limit or (rows > most_rows and step > 50):
                raise LoaderFailure(f"The epoch had not ended after {step} minibatches.", Cause.NEVER_ENDS)
            factory.heartbeat(1)
            minibatch = renamed(minibatch, factory.options.keys)
            rows += length_of(split_minibatch(minibatch, labelled=factory.labelled)[0]) or 0
            yield minibatch
        factory.heartbeat(SET_UP_PATIENCE)

    @contextmanager
    def catch_loader_errors(self, epochs: int = EPOCHS) -> Iterator[None]:
        """Turn an exception from the loader into a failure, unless the loader was allowed to reject the case."""
        try:
            yield
        except (Violation, CannotTell):
            raise
        except LoaderFormatError as error:
            raise LoaderFailure(f"In this case {error}.", Cause.UNKNOWN_END_MARKER) from error
        except (Exception, SystemExit) as error:
            release_frames(error)
            case, size = self.case, self.global_batch_size
            too_few = case.world_size > min(case.samples, size)
            if too_few or schedule.may_be_rejected(case, size, range(case.epoch, case.epoch + epochs)):
                raise CannotTell("needs a case that the loader accepts") from error
            what, kind = f"The loader raised {describe_error(error)}", f"raises_{type(error).__name__}"
            raise LoaderFailure(what, Cause.LOADER_RAISED, kind=kind, where=place_of(error)) from error


def release_frames(error: BaseException) -> None:
    """Free the failed iterator now. If left to the collector, PyTorch's takes 5 s to stop each worker."""
    traceback.clear_frames(error.__traceback__)


def place_of(error: BaseException) -> str:
    """Return the innermost line of the traceback that is not the framework's."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_PACKAGE_DIR)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def describe_error(error: BaseException) -> str:
    where = f" (at {place})" if (place := place_of(error)) else ""
    # A worker process's error ends with its own message, below its traceback.
    message = str(error).strip().rpartition("\n")[2][:300].rstrip(".")
    return f"{type(error).__name__}: {message}{where}."
