"""This invariant checks that the coarse order changes with the epoch, and not only the order within a buffer."""

import numpy as np

from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Ids
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation

_ALIKE = 0.5
# Two fair orders of 12 files are that alike less than once in 10, and of any number of files at most once in 2.
# So many in a row then have a chance below 1e-10.
_EPOCHS_OF_12_FILES, _EPOCHS = 11, 35


def file_order(trial: Trial) -> None:
    """Check that the samples which come early in one epoch do not come early in all."""
    case, has_files = trial.case, trial.has("files")
    if case.num_workers and not has_files:
        raise CannotTell("needs a files parameter")
    count = _EPOCHS_OF_12_FILES if has_files and case.file_count >= 12 else _EPOCHS
    with trial.catch_loader_errors():
        session = trial.session()
        first = last = trial.observe(session.loader(case.epoch)).ids
        for epoch in range(case.epoch + 1, case.epoch + count):
            ids = trial.observe(session.loader(epoch)).ids
            if np.array_equal(ids, first):
                raise CannotTell("needs epochs that differ at all, as `reshuffle` checks")
            if not _correlation(last, ids) > _ALIKE:
                return
            if not (has_files and case.file_count > 1) and _correlation(np.arange(case.samples), ids) > 0.7:
                raise CannotTell("needs a files parameter, since one file behind a buffer would give this order too")
            last = ids
    raise Violation(
        f"In {count} epochs, the samples that came early in one came early in the next: their positions have a "
        f"correlation of {_correlation(first, last):.2f} between the first and the last.",
        Cause.FILE_ORDER_FIXED,
    )


def _correlation(left: Ids, right: Ids) -> float:
    """Return the correlation of the positions that the samples have in two orders."""
    _, in_left, in_right = np.intersect1d(left, right, return_indices=True)
    return float(np.corrcoef(in_left, in_right)[0, 1]) if len(in_left) >= 50 else 0.0
