"""One case of one factory, which an invariant can read and drive."""

import itertools
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reader.testing import model
from reader.testing.cases import Case
from reader.testing.data import Data, Failure
from reader.testing.decoding import Batch, WrongForm, copy_batch, decode
from reader.testing.subject import Session, Subject
from reader.testing.trace import Pass, Trace
from reader.testing.verdicts import Breakdown, CannotTell, Violation

EPOCHS = 3
_HUGE = 10_000
_HERE = str(Path(__file__).parent)


class Trial(Trace):
    """`epochs` is read on first use, and shared by all invariants. The methods each start afresh."""

    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject, self.case = subject, case
        self.per_rank = subject.per_rank
        self.cuts_at_sweeps = "minibatch_mode" in subject.parameters
        self.epoch_count = EPOCHS if self.has("epochs") and case.samples <= _HUGE else 1
        self.notes: list[str] = []
        self._read: list[list[Pass]] | Exception | None = None

    def has(self, trait: str) -> bool:
        return trait in self.subject.traits

    def but(self, **changes: Any) -> "Trial":
        return Trial(self.subject, self.case.but(**changes))

    def holding(self, epochs: list[list[Pass]]) -> "Trial":
        """This case, with epochs from `read`."""
        trial = self.but()
        trial._read = epochs
        return trial

    def note(self, text: str) -> None:
        """Tell the user of something that is no failure."""
        self.notes.append(text)

    @property
    def epochs(self) -> list[list[Pass]]:
        if self._read is None:
            try:
                self._read = self.read(self.epoch_count)
            except (Violation, CannotTell) as error:
                self._read = error
        if isinstance(self._read, Exception):
            raise self._read
        return self._read

    def read(self, count: int) -> list[list[Pass]]:
        """One rank after another, since each may seed a global generator as its own process would."""
        ranks = []
        with self.driving(count):
            for rank in range(self.case.world_size):
                session = self.session(rank)
                ranks.append([self.observe(session.loader(self.case.epoch + turn)) for turn in range(count)])
        return [list(passes) for passes in zip(*ranks)]

    def session(self, rank: int = 0, failure: Failure | None = None) -> Session:
        return Session(self.subject, self.case, Data(self.case, self.subject.folder, failure), rank)

    def observe(self, loader: Any) -> Pass:
        length = length_of(loader)
        seen = decode([self.copy(minibatch) for minibatch in self.iterate(loader)], self.case)
        seen.length = length
        return seen

    def copy(self, minibatch: Any) -> Batch:
        return copy_batch(minibatch, self.case, labelled=self.subject.labelled)

    def iterate(self, loader: Any) -> Iterator[Any]:
        """The minibatches as they are yielded, but not for ever."""
        most = 4 * max(self.case.samples, self.case.epoch_size or 0) + 50
        for step, minibatch in zip(itertools.count(), loader):
            if step > most:
                raise Breakdown(
                    f"The epoch had not ended after {most} minibatches.",
                    "the loader starts over by itself, or its position does not advance.",
                )
            self.subject.pulse()
            yield minibatch

    @contextmanager
    def driving(self, epochs: int = EPOCHS) -> Iterator[None]:
        """Around calls into the loader: what it raises becomes a failure, unless it was right to refuse."""
        try:
            yield
        except (Violation, CannotTell):
            raise
        except WrongForm as error:
            raise Breakdown(f"In this case {error}.", "it marks an empty share or the end in its own way.") from error
        except (Exception, SystemExit) as error:
            release(error)
            case, size = self.case, self.global_batch_size
            too_few = case.world_size > min(case.samples, size)
            if too_few or model.may_be_refused(case, size, range(case.epoch, case.epoch + epochs)):
                raise CannotTell("needs a case that the loader accepts") from error
            raise Breakdown(f"The loader raised {describe(error)}", "it cannot handle this case.") from error


def length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def release(error: BaseException) -> None:
    """Let the failed iterator go now. PyTorch's takes 5 s for each worker to stop if it is left to the collector."""
    traceback.clear_frames(error.__traceback__)


def describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_HERE)]
    where = f" (at {frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    # A worker process's error ends with its own message, below its traceback.
    message = str(error).strip().rpartition("\n")[2][:300].rstrip(".")
    return f"{type(error).__name__}: {message}{where}."
