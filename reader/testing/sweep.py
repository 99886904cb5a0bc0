"""CNTK's reader sweep: a grid of settings on real data, with every minibatch checked."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.minibatch import Matrix
from reader.testing import model
from reader.testing.arrays import host_copy
from reader.testing.cases import Case
from reader.testing.invariants import samples, steps
from reader.testing.trace import Ids, Pass, Trace
from reader.testing.verdicts import CannotTell, Violation

Expected = Callable[[Ids], Sequence[Any]]
"""The rows of each stream for some ids, worked out without the reader."""


@dataclass(frozen=True)
class Axes:
    """The defaults are the grid of CNTK's UCIReaderClient."""

    start_epochs: Sequence[int] = (0, 1)
    epoch_sizes: Sequence[int | None] = (100, 1000, 1024, 10000, None)
    minibatch_sizes: Sequence[int] = (50, 100, 128)
    randomizations: Sequence[int | str] = ("none", 1000, 5000, 10000, "auto")
    modes: Sequence[str] = ("partial",)
    seed: int = 0
    devices: Sequence[str] = ("cpu",)
    dtypes: Sequence[str] = ("float32",)

    def cases(self, count: int) -> list[Case]:
        axes = self.modes, self.randomizations, self.start_epochs, self.epoch_sizes, self.minibatch_sizes
        cases = [
            Case(count, size, how != "none", how if isinstance(how, int) else None, self.seed, mode, epoch, epoch_size)
            for mode, how, epoch, epoch_size, size in itertools.product(*axes)
        ]
        return [
            case.but(device=device, dtype=dtype) for device in self.devices for dtype in self.dtypes for case in cases
        ]


@dataclass(frozen=True)
class Result:
    case: Case
    samples: int
    seconds: float
    """Of a second run with no checks, which would otherwise hide the reader's time."""
    failures: dict[str, str]
    refusal: str | None = None
    """The error, where drop mode is right to give one."""


def run_case(case: Case, make: Callable[[Case], Any], expected: Expected, passes: int) -> Result:
    """`make` gives a reader in CNTK's style, with the case's order and mode."""
    length = len(model.epoch_span(case, case.batch_size, 0))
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
        if model.may_be_refused(case, case.batch_size, epochs):
            return Result(case, 0, 0.0, {}, refusal=str(error))
        raise
    return Result(case, sum(len(ranks[0].ids) for ranks in observed), seconds, failures)


def _observe(reader: Any, matrices: list[Matrix], expected: Expected, count: int, most_steps: int) -> Pass:
    seen = Pass([], np.zeros(0, np.int64), length=len(reader))
    all_ids = [seen.ids]
    # One step too many is enough to fail an epoch that never ends.
    while len(seen.sizes) <= most_steps and (minibatch := reader.GetMinibatch(*matrices)):
        ids = np.where((minibatch.ids >= 0) & (minibatch.ids < count), minibatch.ids, -1)
        all_ids.append(ids)
        seen.sizes.append(len(ids))
        features, *labels = map(_difference, matrices, expected(ids.clip(0)), itertools.repeat(ids))
        seen.altered = seen.altered or (features and f"the features {features}")
        seen.misaligned = seen.misaligned or next((f"the labels {found}" for found in labels if found), "")
    seen.ids = np.concatenate(all_ids)
    return seen


def _difference(matrix: Matrix, rows: Any, ids: Ids) -> str:
    wanted = rows.reshape(len(rows), rows[:1].size)
    if (matrix.GetNumCols(), matrix.GetNumRows()) != wanted.shape or matrix.dtype != wanted.dtype:
        return f"are {matrix.dtype}{matrix.shape}, not {wanted.dtype}{wanted.shape[::-1]}"
    found = matrix.array.T
    found = found if isinstance(found, np.ndarray) else host_copy(found)
    if np.array_equal(found, wanted):
        return ""
    wrong = ((found != wanted) & ((found == found) | (wanted == wanted))).any(axis=1)
    return f"of sample {ids[wrong.argmax()]} are not the source's" if wrong.any() else ""


def _failures(trace: Trace) -> Iterator[tuple[str, str]]:
    invariants: dict[str, Callable[[Trace], None]] = {
        "coverage": samples.coverage,
        "alignment": samples.alignment,
        "values": samples.values,
        "batch_sizes": steps.batch_sizes,
        "length": steps.length,
        "timeline": samples.epochs_join,
    }
    if trace.case.shuffle:
        invariants.update(window=samples.window, reshuffle=samples.sweeps_differ)
    else:
        invariants.update(order=samples.order)
    for name, invariant in invariants.items():
        try:
            invariant(trace)
        except Violation as violation:
            yield name, str(violation)
        except CannotTell:
            continue
