"""Sequences come whole, and no more of them than the sizes allow."""

import itertools

import numpy as np

from reader.testing.invariants.samples import require_once
from reader.testing.trial import Trial
from reader.testing.verdicts import Violation, brief


def budget(trial: Trial) -> None:
    """No sequence is split or cut, and a minibatch is within its size in samples unless it is one sequence."""
    _whole_and_within(trial)
    if trial.has("epoch_size") and trial.case.world_size == 1 and trial.case.samples < 50:
        for epoch_size in (2, 7, 3 * trial.case.samples + 1):
            epochs = trial.but(epoch_size=epoch_size, epoch=0)
            _whole_and_within(epochs)
            _start_in_their_epoch(epochs, epoch_size)


def _whole_and_within(trial: Trial) -> None:
    case = trial.case
    for name, one in trial.passes():
        if one.broken:
            raise Violation(
                f"In {name}, {one.broken}.",
                "a sequence is split or cut to fit, two are joined, or the lengths belong to other sequences.",
            )
    for epoch, ranks in enumerate(trial.epochs, case.epoch):
        for group in [[one] for one in ranks] if trial.per_rank else [ranks]:
            for step, shares in enumerate(itertools.zip_longest(*(one.lengths for one in group), fillvalue=[]), 1):
                lengths = [length for share in shares for length in share]
                if not lengths and len(group) == case.world_size:
                    raise Violation(
                        f"Minibatch {step} of epoch {epoch} is empty.",
                        "a sequence that is longer than the budget closes a minibatch before it has begun.",
                    )
                if trial.has("batch_size") and len(lengths) > 1 and sum(lengths) > case.batch_size:
                    raise Violation(
                        f"Minibatch {step} of epoch {epoch} has sequences of {brief(lengths)} samples, which is "
                        f"{sum(lengths)} for a budget of {case.batch_size}.",
                        "the size is checked after a sequence is added, counts sequences, or is given to each rank.",
                    )


def _start_in_their_epoch(trial: Trial, epoch_size: int) -> None:
    position = 0
    for epoch, (one,) in enumerate(trial.epochs):
        lengths, end = [length for step in one.lengths for length in step], (epoch + 1) * epoch_size
        position += sum(lengths)
        # A minibatch's sequences may be in any order, so the longest could have been the last.
        if position < end or (lengths and position - max(one.lengths[-1]) >= end):
            raise Violation(
                f"With epoch_size={epoch_size}, epoch {epoch} has sequences of {brief(lengths)} samples, and so "
                f"ends at sample {position}. It should hold just those that start before {end}.",
                "the epoch size counts sequences, or what an epoch runs over is not taken off the next.",
            )
    ids, samples = np.concatenate(trial.epoch_ids), trial.case.samples
    for sweep, start in enumerate(range(0, len(ids), samples)):
        require_once(f"Sweep {sweep}", ids[start : start + samples], trial, whole=start + samples <= len(ids))
