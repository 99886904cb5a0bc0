"""This invariant checks a factory that splits the data into a training and a validation part."""

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation


def held_out(trial: Trial) -> None:
    """Check that no validation row is trained on, in any epoch and on any rank."""
    train, validation = (trial.but(split=part).epoch_ids for part in ("train", "validation"))
    if not (len(train[0]) and len(validation[0])):
        raise CannotTell("needs rows in both parts")
    leaked = np.intersect1d(np.concatenate(train), np.concatenate(validation))
    if len(leaked := leaked[leaked >= 0]):
        moves = any(set(ids.tolist()) != set(validation[0].tolist()) for ids in validation)
        raise Violation(
            f"Over {len(train)} epoch(s), {len(leaked)} rows come both in training and in validation. The validation "
            f"epochs are {format_list(sorted(ids.tolist()) for ids in validation)}.",
            Cause.SPLIT_AFTER_SHUFFLE if moves else Cause.SPLITS_OVERLAP,
            repeated=leaked,
        )
