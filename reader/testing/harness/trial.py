"""This module defines `Trial`, through which an invariant runs a loader."""

import itertools
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from reader.testing.common.loaders import length_of
from reader.testing.harness import schedule
from reader.testing.harness.case import Case, CaseChanges
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import HostBatch, LoaderFormatError, copy_batch, decode
from reader.testing.harness.factory import LoaderFactory, Session
from reader.testing.harness.synthetic_data import InjectedFault, SyntheticData
from reader.testing.harness.trace import EpochRecord, Trace
from reader.testing.harness.violations import CannotTell, LoaderFailure, Violation

EPOCHS = 3
_MAX_MULTI_EPOCH_SAMPLES = 10_000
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
        self.notes: list[str] = []
        self._read: list[list[EpochRecord]] | Exception | None = None

    def has(self, capability: str) -> bool:
        """Return whether the loader has a capability, such as one that `needs` can name."""
        return capability in self.factory.capabilities

    def but(self, **changes: Unpack[CaseChanges]) -> "Trial":
        """Return a new trial of the same factory, with some fields of the case changed."""
        return Trial(self.factory, self.case.but(**changes))

    def with_epochs(self, epochs: list[list[EpochRecord]]) -> "Trial":
        """Return a trial of the same case whose `epochs` are the given result of `read`."""
        trial = self.but()
        trial._read = epochs
        return trial

    def note(self, text: str) -> None:
        """Add a remark to the report without failing the invariant."""
        self.notes.append(text)

    @property
    def epochs(self) -> list[list[EpochRecord]]:
        if self._read is None:
            try:
                self._read = self.read(self.epoch_count)
            except (Violation, CannotTell) as error:
                self._read = error
        if isinstance(self._read, Exception):
            raise self._read
        return self._read

    def read(self, count: int) -> list[list[EpochRecord]]:
        """Build new loaders and read `count` epochs from each rank.

        The ranks run one after another, since each may seed a global generator as its own process would.
        """
        ranks = []
        with self.catch_loader_errors(count):
            for rank in range(self.case.world_size):
                session = self.session(rank)
                ranks.append([self.observe(session.loader(self.case.epoch + offset)) for offset in range(count)])
        return [list(passes) for passes in zip(*ranks)]

    def session(self, rank: int = 0, fault: InjectedFault | None = None) -> Session:
        """Start a run of one rank on a fresh copy of the data."""
        return Session(self.factory, self.case, SyntheticData(self.case, self.factory.folder, fault), rank)

    def observe(self, loader: Any) -> EpochRecord:
        """Iterate over the loader once, and return a record of what it yielded."""
        length = length_of(loader)
        record = decode([self.copy_to_host(minibatch) for minibatch in self.iterate(loader)], self.case)
        record.length = length
        return record

    def copy_to_host(self, minibatch: object) -> HostBatch:
        return copy_batch(minibatch, self.case, labelled=self.factory.labelled)

    def iterate(self, loader: Any) -> Iterator[Any]:
        """Yield the loader's minibatches unchanged, and fail if the epoch does not end."""
        limit = 4 * max(self.case.samples, self.case.epoch_size or 0) + 50
        for step, minibatch in zip(itertools.count(), loader):
            if step > limit:
                raise LoaderFailure(f"The epoch had not ended after {limit} minibatches.", Cause.NEVER_ENDS)
            self.factory.heartbeat()
            yield minibatch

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
            raise LoaderFailure(f"The loader raised {describe_error(error)}", Cause.LOADER_RAISED) from error


def release_frames(error: BaseException) -> None:
    """Free the failed iterator now. If left to the collector, PyTorch's takes 5 s to stop each worker."""
    traceback.clear_frames(error.__traceback__)


def describe_error(error: BaseException) -> str:
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE_DIR)
    ]
    where = f" (at {frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    # A worker process's error ends with its own message, below its traceback.
    message = str(error).strip().rpartition("\n")[2][:300].rstrip(".")
    return f"{type(error).__name__}: {message}{where}."
