"""This module backs the `sweep` command, which checks every minibatch of real data over a grid of settings."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from reader.errors import ArgumentError
from reader.minibatch import Matrix
from reader.testing.common.arrays import host_copy
from reader.testing.harness import schedule
from reader.testing.harness.case import Case, DTypeName, Mode
from reader.testing.harness.defects import Defect, DefectKind
from reader.testing.harness.trace import EpochRecord, Ids, Trace
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.invariants import batching, sampling

Expected = Callable[[Ids], Sequence[Any]]
"""Such a function returns each stream's rows for some ids, without using the reader."""


@dataclass(frozen=True)
class Axes:
    """These are the values to try for each setting. The defaults are the grid of CNTK's UCIReaderClient."""

    start_epochs: Sequence[int] = (0, 1)
    epoch_sizes: Sequence[int | None] = (100, 1000, 1024, 10000, None)
    minibatch_sizes: Sequence[int] = (50, 100, 128)
    randomizations: Sequence[int | str] = ("none", 1000, 5000, 10000, "auto")
    modes: Sequence[str] = ("partial",)
    seed: int = 0
    devices: Sequence[str] = ("cpu",)
    dtypes: Sequence[str] = ("float32",)

    def cases(self, count: int) -> list[Case]:
        # The command has checked these names.
        modes, dtypes = cast(Sequence[Mode], self.modes), cast(Sequence[DTypeName], self.dtypes)
        axes = modes, self.randomizations, self.start_epochs, self.epoch_sizes, self.minibatch_sizes
        cases = [
            Case(count, size, how != "none", how if isinstance(how, int) else None, self.seed, mode, epoch, epoch_size)
            for mode, how, epoch, epoch_size, size in itertools.product(*axes)
        ]
        return [case.but(device=device, dtype=dtype) for device in self.devices for dtype in dtypes for case in cases]


@dataclass(frozen=True)
class Result:
    """This is the result of one combination of settings."""

    case: Case
    samples: int
    seconds: float
    """This is measured in a second run without checks, which would otherwise hide the reader's time."""
    failures: dict[str, str]
    refusal: str | None = None
    """This is the reader's error message, if drop mode was right to reject the case."""


def run_case(case: Case, make: Callable[[Case], Any], expected: Expected, passes: int) -> Result:
    """Check and time one case. `make` returns a reader with CNTK's methods, in the case's order and mode."""
    length = len(schedule.epoch_span(case, case.batch_size, 0))
    epochs = range(case.epoch, case.epoch - (-passes * case.samples // length))

    def start(reader: Any, epoch: int) -> None:
        reader.StartMinibatchLoop(case.batch_size, epoch, case.epoch_size or case.samples)

    try:
        with make(case) as reader:
            matrices, observed = [Matrix() for _ in reader.streams], []
            for epoch in epochs:
                start(reader, epoch)
                observed.append([_observe(reader, matrices, expected, case.samples, length)])
            failures = dict(_failures(Trace(case, observed)))
            began = time.perf_counter()
            for epoch in () if failures else epochs:
                start(reader, epoch)
                while reader.GetMinibatch(*matrices):
                    pass
            if case.device != "cpu":
                host_copy(matrices[0].array.T)  # The GPU's work counts too.
            seconds = time.perf_counter() - began
    except ArgumentError as error:
        if schedule.may_be_rejected(case, case.batch_size, epochs):
            return Result(case, 0, 0.0, {}, refusal=str(error))
        raise
    return Result(case, sum(len(ranks[0].ids) for ranks in observed), seconds, failures)


def _observe(reader: Any, matrices: list[Matrix], expected: Expected, count: int, max_steps: int) -> EpochRecord:
    record = EpochRecord([], np.zeros(0, np.int64), length=len(reader))
    all_ids = [record.ids]
    # One step too many is enough to fail an epoch that never ends.
    while len(record.sizes) <= max_steps and (minibatch := reader.GetMinibatch(*matrices)):
        ids = np.where((minibatch.ids >= 0) & (minibatch.ids < count), minibatch.ids, -1)
        all_ids.append(ids)
        record.sizes.append(len(ids))
        features, *labels = (
            _difference("labels" if index else "features", matrix, rows, ids)
            for index, (matrix, rows) in enumerate(zip(matrices, expected(ids.clip(0))))
        )
        record.value_defect = record.value_defect or features
        record.alignment_defect = record.alignment_defect or next(filter(None, labels), None)
    record.ids = np.concatenate(all_ids)
    return record


def _difference(part: str, matrix: Matrix, rows: Any, ids: Ids) -> Defect | None:
    wanted = rows.reshape(len(rows), rows[:1].size)
    if (matrix.GetNumCols(), matrix.GetNumRows()) != wanted.shape or matrix.dtype != wanted.dtype:
        types = f"{matrix.dtype}{matrix.shape}", f"{wanted.dtype}{wanted.shape[::-1]}"
        return Defect(DefectKind.WRONG_DTYPE, part=part, found=types[0], expected=types[1])
    found = matrix.array.T
    found = found if isinstance(found, np.ndarray) else host_copy(found)
    if np.array_equal(found, wanted):
        return None
    wrong = ((found != wanted) & ((found == found) | (wanted == wanted))).any(axis=1)
    return Defect(DefectKind.DIFFERS_FROM_SOURCE, part=part, sample=ids[wrong.argmax()]) if wrong.any() else None


def _failures(trace: Trace) -> Iterator[tuple[str, str]]:
    invariants: dict[str, Callable[[Trace], None]] = {
        "coverage": sampling.coverage,
        "alignment": sampling.alignment,
        "values": sampling.values,
        "batch_sizes": batching.batch_sizes,
        "length": batching.length,
        "timeline": sampling.epochs_follow_timeline,
    }
    if trace.case.shuffle:
        invariants.update(window=sampling.window, reshuffle=sampling.sweeps_differ)
    else:
        invariants.update(order=sampling.order)
    for name, invariant in invariants.items():
        try:
            invariant(trace)
        except Violation as violation:
            yield name, str(violation)
        except CannotTell:
            continue
