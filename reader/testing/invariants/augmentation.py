"""This invariant checks that random draws are not reused.

A draw may be as coarse as a coin flip, so each test allows for draws that agree by chance.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import EpochRecord
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation

Draws = NDArray[Any]
# Agreement counts once Chernoff's bound on its chance is below this.
_LOG_FALSE_ALARM_RATE = math.log(1e-10)


def augmentation(trial: Trial) -> None:
    """Check that the draws differ across samples, epochs, workers and ranks."""
    drawn = [[record for record in ranks if record.noise is not None] for ranks in trial.epochs]
    if not all(drawn):
        raise CannotTell("needs noise in every minibatch")
    batches = [_by_batch(record) for ranks in drawn for record in ranks]
    within = np.concatenate(
        [(rows[:, None] == rows)[np.triu_indices(len(rows), 1)] for record in batches for rows in record]
    )
    if len(within) < 100:
        raise CannotTell("needs minibatches of several rows")
    if within.all():
        raise Violation("All rows of a minibatch have the same draw.", Cause.ONE_DRAW_PER_MINIBATCH)
    chance = float(within.mean()) + 0.05 + 3 * float(within.std()) / math.sqrt(len(within) / 4)
    for what, cause, pairs in _comparisons(trial, drawn):
        equal = np.concatenate(
            [left[: len(right)] == right[: len(left)] for left, right in pairs] or [np.zeros(0, bool)]
        )
        if len(equal) and _exceeds_chance(float(equal.mean()), chance, len(equal)):
            raise Violation(f"{equal.sum()} of {len(equal)} draws are repeated {what}.", cause)
    everything = np.concatenate([rows for record in batches for rows in record])
    high_precision = everything.dtype.kind == "f" and (everything.astype(np.float16) != everything).mean() > 0.9
    if high_precision and not within.any() and len(np.unique(everything)) < 0.75 * len(everything):
        raise Violation(
            f"Of {len(everything)} draws only {len(np.unique(everything))} are different.", Cause.GENERATOR_COPIED
        )


def _exceeds_chance(rate: float, chance: float, count: int) -> bool:
    if rate <= chance:
        return False
    divergence = rate * math.log(rate / chance) + (0 if rate == 1 else (1 - rate) * math.log((1 - rate) / (1 - chance)))
    return -count * divergence < _LOG_FALSE_ALARM_RATE


def _draws(record: EpochRecord) -> Draws:
    assert record.noise is not None
    return record.noise


def _by_batch(record: EpochRecord) -> list[Draws]:
    return np.split(_draws(record), np.cumsum(record.sizes)[:-1])


def _comparisons(
    trial: Trial, drawn: list[list[EpochRecord]]
) -> Iterator[tuple[str, Cause, list[tuple[Draws, Draws]]]]:
    for lag in (1, 2, 3):
        cause = Cause.WORKERS_COPY_GENERATOR if trial.case.num_workers else Cause.RESEEDED_PER_MINIBATCH
        pairs = [
            pair for ranks in drawn for record in ranks for pair in zip(_by_batch(record), _by_batch(record)[lag:])
        ]
        yield f"{lag} minibatch(es) later", cause, pairs
    neighbours = [(_draws(a), _draws(b)) for ranks in drawn for a, b in itertools.pairwise(ranks)]
    yield "on another rank", Cause.RANKS_SEEDED_ALIKE, neighbours
    in_order = [np.concatenate([_draws(record) for record in ranks]) for ranks in drawn]
    yield ("at the same step of the next epoch", Cause.RESEEDED_PER_EPOCH, list(itertools.pairwise(in_order)))
    by_sample = [
        draws[np.argsort(np.concatenate([record.ids for record in ranks]))] for draws, ranks in zip(in_order, drawn)
    ]
    yield ("for the same sample in the next epoch", Cause.DRAWS_KEYED_BY_SAMPLE, list(itertools.pairwise(by_sample)))
