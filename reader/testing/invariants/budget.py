"""This invariant checks loaders that pack sequences up to a budget of samples."""

import itertools

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation
from reader.testing.invariants.sampling import check_served_once


def budget(trial: Trial) -> None:
    """Check that no sequence is split or cut, and that a minibatch of several sequences is within its budget."""
    with trial.collect():
        _check_sequences(trial)
    if trial.has("rows"):  # The sizes count sequences, and are left to `batch_sizes`.
        return
    _check_sizes(trial)
    if trial.has("epoch_size") and trial.case.world_size == 1 and trial.case.samples < 50:
        for epoch_size in (2, 7, 3 * trial.case.samples + 1):
            epochs = trial.but(epoch_size=epoch_size, epoch=0)
            _check_sequences(epochs)
            _check_sizes(epochs)
            _check_epoch_boundaries(epochs, epoch_size)


def _check_sequences(trial: Trial) -> None:
    for name, record in trial.passes():
        if record.sequence_defect:
            raise Violation(f"In {name}, {record.sequence_defect}.", Cause.SEQUENCE_DAMAGED)


def _check_sizes(trial: Trial) -> None:
    case = trial.case
    for epoch, ranks in enumerate(trial.epochs, case.epoch):
        for group in [[record] for record in ranks] if trial.per_rank else [ranks]:
            for step, shards in enumerate(
                itertools.zip_longest(*(record.lengths for record in group), fillvalue=[]), 1
            ):
                lengths = [length for shard in shards for length in shard]
                if not lengths and len(group) == case.world_size:
                    raise Violation(f"Minibatch {step} of epoch {epoch} is empty.", Cause.EMPTY_BEFORE_LONG_SEQUENCE)
                if trial.has("batch_size") and len(lengths) > 1 and sum(lengths) > case.batch_size:
                    raise Violation(
                        f"Minibatch {step} of epoch {epoch} has sequences of {format_list(lengths)} samples, which is "
                        f"{sum(lengths)} for a budget of {case.batch_size}.",
                        Cause.BUDGET_EXCEEDED,
                    )


def _check_epoch_boundaries(trial: Trial, epoch_size: int) -> None:
    position = 0
    for epoch, (record,) in enumerate(trial.epochs):
        lengths, end = [length for step in record.lengths for length in step], (epoch + 1) * epoch_size
        position += sum(lengths)
        # A minibatch's sequences may be in any order, so the longest could have been the last.
        if position < end or (lengths and position - max(record.lengths[-1]) >= end):
            raise Violation(
                f"With epoch_size={epoch_size}, epoch {epoch} has sequences of {format_list(lengths)} samples, and so "
                f"ends at sample {position}. It should hold just those that start before {end}.",
                Cause.EPOCH_SIZE_MISCOUNTED,
            )
    ids, samples = np.concatenate(trial.epoch_ids), trial.case.samples
    for sweep, start in enumerate(range(0, len(ids), samples)):
        check_served_once(f"Sweep {sweep}", ids[start : start + samples], trial, complete=start + samples <= len(ids))
