"""These invariants check buffer ownership, error propagation, and leaks of threads, processes and files."""

import gc
import itertools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from reader.testing.common import arrays
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import HostBatch, split_minibatch
from reader.testing.harness.synthetic_data import InjectedFault
from reader.testing.harness.trace import EpochRecord
from reader.testing.harness.trial import Trial, release_frames
from reader.testing.harness.violations import CannotTell, LoaderFailure, Violation

_LOOPS = 4
_SHUTDOWN_WAIT_S = 1.5


def ownership(trial: Trial) -> None:
    """Check that a minibatch does not change while it is held, and that writing to it spares later epochs."""
    epoch, labelled = trial.case.epoch, trial.factory.labelled
    with trial.catch_loader_errors():
        session, held = trial.session(), []
        for offset in range(min(trial.epoch_count, 2)):
            held += [
                (minibatch, trial.copy_to_host(minibatch))
                for minibatch in trial.iterate(session.loader(epoch + offset))
            ]
        for step, (minibatch, snapshot) in enumerate(held, 1):
            if not _equal(trial.copy_to_host(minibatch), snapshot):
                raise Violation(f"Minibatch {step} of {len(held)} changed while it was held.", Cause.BUFFER_REUSED)
        if not trial.has("epochs"):
            trial.note("Writing to a minibatch was not tried: that needs a later epoch.")
            return
        for minibatch, _ in held:
            for part in split_minibatch(minibatch, labelled=labelled)[:2]:
                arrays.overwrite(part)
        # A list holds the very minibatches that were overwritten, so build it again to test the data behind it.
        later = trial.observe(
            (session.restart() if isinstance(session.built, list | tuple) else session).loader(epoch + 2)
        )
    if later.value_defect and not any(record.value_defect for _, record in trial.passes()):
        raise Violation(
            f"After writing to the minibatches of earlier epochs, {later.value_defect}.", Cause.MINIBATCH_IS_VIEW
        )


def _equal(now: HostBatch, snapshot: HostBatch) -> bool:
    lengths = [
        batch.sequences and (batch.sequences.lengths, batch.sequences.sequence_defect) for batch in (now, snapshot)
    ]
    return lengths[0] == lengths[1] and all(
        a is b or (a is not None and b is not None and np.asarray(a).tobytes() == np.asarray(b).tobytes())
        for a, b in zip(now[:3], snapshot[:3])
    )


def errors(trial: Trial) -> None:
    """Check that an exception from the dataset reaches the caller."""
    last = trial.case.samples - 1
    reference = trial.read(1)[0][0]
    attempts = [(0, OSError), (last // 2, ValueError), (last, KeyError), (1, RuntimeError), (2, IndexError)]
    for sample, kind in attempts:
        if seen := _read_with_fault(trial, sample, kind):
            raise _swallowed_error(f"Reading sample {sample} raised {kind.__name__}", seen)
    # By then a loader may have cached the sample, or be reading ahead for the epoch after, so only damage counts.
    seen = _read_with_fault(trial, last // 2, OSError, later=True) if trial.has("epochs") else None
    if seen and (len(seen.ids) < len(reference.ids) or (seen.value_defect and not reference.value_defect)):
        raise _swallowed_error(f"In the second epoch, reading sample {last // 2} raised OSError", seen)
    # Nearly every loader takes StopIteration for the end, so it only earns a note. It can hang workers.
    if _has_no_workers(trial) and _read_with_fault(trial, last, StopIteration):
        trial.note("A StopIteration raised by the data set ends the epoch without an error.")


def _swallowed_error(what: str, seen: EpochRecord) -> Violation:
    return Violation(f"{what}, but the epoch ended quietly after {len(seen.ids)} rows.", Cause.ERROR_SWALLOWED)


def _has_no_workers(trial: Trial) -> bool:
    before = threading.enumerate(), multiprocessing.active_children()
    with trial.catch_loader_errors():
        minibatches = trial.iterate(trial.session().loader(trial.case.epoch))
        next(minibatches, None)
        return set(threading.enumerate()) <= set(before[0]) and set(multiprocessing.active_children()) <= set(before[1])


def _read_with_fault(trial: Trial, sample: int, kind: type[Exception], *, later: bool = False) -> EpochRecord | None:
    """Read an epoch in which one sample raises. Return its record, or None if the error reached the caller."""
    fault = InjectedFault(sample, kind, trial.factory.folder / "raised", trial.factory.folder / "truce")
    fault.raised_file.unlink(missing_ok=True)
    try:
        session = trial.session(fault=fault)
        if later:
            fault.disabled_file.touch()
            try:
                trial.observe(session.loader(trial.case.epoch))
            finally:
                fault.disabled_file.unlink()
        seen = trial.observe(session.loader(trial.case.epoch + later))
    except LoaderFailure:
        raise
    except Exception as error:
        release_frames(error)
        return None
    if not fault.raised_file.exists() and not later:
        raise CannotTell("needs a loader that reads every sample from the dataset parameter")
    return seen


def leaks(trial: Trial) -> None:
    """Check that loops that are left early leave no threads, processes or open files behind."""

    def abandon(loader: object) -> None:
        for _ in trial.iterate(loader, 2):
            pass

    with trial.catch_loader_errors():
        _check_no_growth("loaders were started and dropped", lambda: abandon(trial.session().loader(trial.case.epoch)))
        if trial.has("epochs"):
            session, epochs = trial.session(), itertools.count(trial.case.epoch)
            _check_no_growth("loops were left early", lambda: abandon(session.loader(next(epochs))))


def _check_no_growth(what: str, loop: Callable[[], None]) -> None:
    """Fail if resources grow in every round. A pool may grow for a while, and a thread may be slow to end."""
    loop()
    for _ in range(3):
        before = _count_resources()
        for _ in range(_LOOPS):
            loop()
        deadline = time.monotonic() + _SHUTDOWN_WAIT_S
        while (grown := _growth(before)) and time.monotonic() < deadline:
            gc.collect()
            time.sleep(0.02)
        if not grown:
            return
    raise Violation(f"Each time that {_LOOPS} more {what}, {grown} stayed behind.", Cause.WORKERS_NOT_STOPPED)


def _growth(before: dict[str, int]) -> str:
    return " and ".join(
        f"{now - before[name]} {name}" for name, now in _count_resources().items() if now - before[name] >= _LOOPS
    )


def _count_resources() -> dict[str, int]:
    children = {str(child.pid) for child in multiprocessing.active_children()}
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):  # The thread has just ended.
            children.update(listing.read_text().split())
    files = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0
    return {"threads": threading.active_count(), "processes": len(children), "open files": files}
