"""Whether random draws are fresh. They may be as coarse as a coin's, so each test allows for chance agreement."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.trace import Pass
from reader.testing.trial import Trial
from reader.testing.verdicts import CannotTell, Violation

Draws = NDArray[Any]
# Agreement counts once Chernoff's bound on its chance is below this.
_LOG_ALARM = math.log(1e-10)


def augmentation(trial: Trial) -> None:
    """Draws differ across samples, epochs, workers and ranks."""
    drawn = [[one for one in ranks if one.noise is not None] for ranks in trial.epochs]
    if not all(drawn):
        raise CannotTell("needs noise in every minibatch")
    batches = [_by_batch(one) for ranks in drawn for one in ranks]
    within = np.concatenate([(rows[:, None] == rows)[np.triu_indices(len(rows), 1)] for one in batches for rows in one])
    if len(within) < 100:
        raise CannotTell("needs minibatches of several rows")
    if within.all():
        raise Violation(
            "All rows of a minibatch have the same draw.",
            "the generator is reseeded for each sample, or one draw serves a whole minibatch.",
        )
    chance = float(within.mean()) + 0.05 + 3 * float(within.std()) / math.sqrt(len(within) / 4)
    for what, cause, pairs in _comparisons(trial, drawn):
        equal = np.concatenate(
            [left[: len(right)] == right[: len(left)] for left, right in pairs] or [np.zeros(0, bool)]
        )
        if len(equal) and _too_often(float(equal.mean()), chance, len(equal)):
            raise Violation(f"{equal.sum()} of {len(equal)} draws are repeated {what}.", cause)
    everything = np.concatenate([rows for one in batches for rows in one])
    fine = everything.dtype.kind == "f" and (everything.astype(np.float16) != everything).mean() > 0.9
    if fine and not within.any() and len(np.unique(everything)) < 0.75 * len(everything):
        raise Violation(
            f"Of {len(everything)} draws only {len(np.unique(everything))} are different.",
            "workers, ranks or epochs run through copies of one generator.",
        )


def _too_often(rate: float, chance: float, count: int) -> bool:
    if rate <= chance:
        return False
    divergence = rate * math.log(rate / chance) + (0 if rate == 1 else (1 - rate) * math.log((1 - rate) / (1 - chance)))
    return -count * divergence < _LOG_ALARM


def _draws(one: Pass) -> Draws:
    assert one.noise is not None
    return one.noise


def _by_batch(one: Pass) -> list[Draws]:
    return np.split(_draws(one), np.cumsum(one.sizes)[:-1])


def _comparisons(trial: Trial, drawn: list[list[Pass]]) -> Iterator[tuple[str, str, list[tuple[Draws, Draws]]]]:
    for lag in (1, 2, 3):
        cause = (
            "each worker starts with a copy of the same generator."
            if trial.case.num_workers
            else "the generator is reseeded for each minibatch."
        )
        pairs = [pair for ranks in drawn for one in ranks for pair in zip(_by_batch(one), _by_batch(one)[lag:])]
        yield f"{lag} minibatch(es) later", cause, pairs
    neighbours = [(_draws(a), _draws(b)) for ranks in drawn for a, b in itertools.pairwise(ranks)]
    yield "on another rank", "every rank seeds its generator alike.", neighbours
    in_order = [np.concatenate([_draws(one) for one in ranks]) for ranks in drawn]
    yield (
        "at the same step of the next epoch",
        "the generator starts from the same seed in each epoch.",
        list(itertools.pairwise(in_order)),
    )
    by_sample = [draws[np.argsort(np.concatenate([one.ids for one in ranks]))] for draws, ranks in zip(in_order, drawn)]
    yield (
        "for the same sample in the next epoch",
        "draws are keyed by the sample alone, or are cached.",
        list(itertools.pairwise(by_sample)),
    )
