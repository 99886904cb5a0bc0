"""This invariant checks that the coarse order changes with the epoch, and not only the order within a buffer."""

import numpy as np
from numpy.typing import NDArray

from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Ids
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation

_ALIKE, _BLOCKS = 0.8, 12
# Two fair orders of 12 files are that alike about once in 1,000, and of any number of files at most once in 2.
# So many in a row then have a chance below 1e-10.
_EPOCHS_OF_12_FILES, _EPOCHS = 7, 35


def file_order(trial: Trial) -> None:
    """Check that the samples which come early in one epoch do not come early in all."""
    case, has_files = trial.case, trial.has("files")
    if case.num_workers and not has_files:
        raise CannotTell("needs a files parameter")
    count = _EPOCHS_OF_12_FILES if has_files and case.file_count == _BLOCKS else _EPOCHS
    with trial.catch_loader_errors():
        session = trial.session()
        first = last = trial.observe(session.loader(case.epoch)).ids
        for epoch in range(case.epoch + 1, case.epoch + count):
            ids = trial.observe(session.loader(epoch)).ids
            if np.array_equal(ids, first):
                raise CannotTell("needs epochs that differ at all, as `reshuffle` checks")
            if not _correlation(last, ids, case.samples) > _ALIKE:
                return
            if (
                not (has_files and case.file_count > 1)
                and _correlation(np.arange(case.samples), ids, case.samples) > 0.5
            ):
                raise CannotTell("needs a files parameter, since one file behind a buffer would give this order too")
            last = ids
    raise Violation(
        f"In {count} epochs, the parts of the data that came early in one came early in the next. In the last, its "
        f"twelfths come in the order {_mean_positions(last, case.samples).argsort().tolist()}.",
        Cause.FILE_ORDER_FIXED,
    )


def _mean_positions(ids: Ids, samples: int) -> NDArray[np.float64]:
    """Return where each twelfth of the data comes on average. A buffer blurs single samples far more than this."""
    blocks = ids.clip(0) * _BLOCKS // samples
    totals: NDArray[np.float64] = np.bincount(blocks, np.arange(len(ids)), _BLOCKS).astype(np.float64)
    totals /= np.bincount(blocks, minlength=_BLOCKS).clip(1)
    return totals


def _correlation(left: Ids, right: Ids, samples: int) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(_mean_positions(left, samples), _mean_positions(right, samples))[0, 1])
