"""These invariants check what must vary and what must repeat. A false alarm has a chance below 1e-10."""

import itertools
import math

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import EpochRecord
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.invariants.sampling import sweeps_differ

_FALSE_ALARM_RATE = 1e-12


def same_batches(left: list[list[EpochRecord]], right: list[list[EpochRecord]]) -> bool:
    return all(a.batches == b.batches for a, b in zip(itertools.chain(*left), itertools.chain(*right)))


def is_deterministic(trial: Trial) -> bool:
    """Return whether the loader gives the same order each time it is built. One with no seed may not."""
    if not trial.case.shuffle:
        return True
    if trial.factory.deterministic is None:
        # The case is so large that two unseeded runs cannot agree by chance.
        ranks = trial.factory.process.world_size if trial.factory.process else 1
        plain = Trial(trial.factory, trial.factory.adapt(Case(48, 4, shuffle=True, seed=1, world_size=ranks)))
        trial.factory.deterministic = same_batches(plain.read(1), plain.read(1))
    return trial.factory.deterministic


def reshuffle(trial: Trial) -> None:
    """Check that the order and the minibatches' members change with each sweep."""
    # With sequences, a larger budget is needed for a minibatch to hold several.
    epochs = trial.read(5) if trial.has("rows") else trial.but(batch_size=4 * trial.case.batch_size).read(5)
    sweeps_differ(trial.with_epochs(epochs))
    groups = [{frozenset(batch) for record in ranks for batch in record.batches} for ranks in epochs]
    # The chance of equal groups is small enough only for minibatches that are neither single rows nor most rows.
    can_tell = 3 <= trial.case.batch_size <= 8 and "block_shuffle" not in trial.allow
    for first, second in itertools.combinations(range(len(epochs)), 2) if can_tell else ():
        if groups[first] == groups[second]:
            raise Violation(
                f"Sweeps {first} and {second} are made of the same minibatches: "
                f"{format_list(map(sorted, groups[first]))}.",
                Cause.ONLY_MINIBATCHES_SHUFFLED,
            )
    if trial.case.world_size > 1 and len({frozenset(ranks[0].ids.tolist()) for ranks in epochs}) == 1:
        trial.note("Each rank keeps the same share in every epoch, and shuffles only that.")


def seeding(trial: Trial) -> None:
    """Check that the same seed repeats a run, and that another seed changes it."""
    seed, again = trial.case.seed, trial.read(trial.epoch_count)
    for (name, record), other in zip(trial.passes(), itertools.chain(*again)):
        if record.batches != other.batches:
            raise Violation(
                f"With seed {seed} both times, {name} is {format_list(record.ids)} and then {format_list(other.ids)}.",
                Cause.SHUFFLE_UNSEEDED if seed else Cause.SHUFFLE_UNSEEDED_AT_ZERO,
            )
        if record.noise is not None and other.noise is not None and (record.noise != other.noise).any():
            raise Violation(
                f"With seed {seed} both times, {name} has other augmentation draws.", Cause.AUGMENTATION_UNSEEDED
            )
    other_seed = trial.but(seed=seed + 1)
    if not trial.case.shuffle and not trial.has("noise"):
        if "shuffle" in trial.factory.fixed or trial.has("window") or trial.has("split"):
            raise CannotTell("needs shuffling, or noise, for the seed to act on")
        if same_batches(trial.epochs, other_seed.epochs):
            ids = trial.epoch_ids[0]
            raise Violation(f"The loader takes a seed, but never shuffles: {format_list(ids)}.", Cause.NEVER_SHUFFLED)
    draws, other_draws = trial.epochs[0][0].noise, other_seed.epochs[0][0].noise
    if (
        draws is not None
        and other_draws is not None
        and len(np.unique(draws)) >= 15
        and np.array_equal(draws, other_draws)
    ):
        raise Violation(f"Seeds {seed} and {seed + 1} give the same draws.", Cause.AUGMENTATION_IGNORES_SEED)
    if not trial.case.shuffle:
        return
    for epoch, (ids, other_ids) in enumerate(zip(trial.epoch_ids, other_seed.epoch_ids)):
        if np.array_equal(ids, other_ids) and len(set(ids.tolist())) > 30:
            raise Violation(
                f"Seeds {seed} and {seed + 1} give the same epoch {epoch}: {format_list(ids)}.", Cause.SEED_IGNORED
            )
    if trial.epoch_count > 1 and np.array_equal(trial.epoch_ids[1], other_seed.epoch_ids[0]):
        trial.note("Seed and epoch are added, so one seed's second epoch is the next seed's first.")


def dropped_samples_vary(trial: Trial) -> None:
    """Check that a shuffled loader does not drop the same sample in every sweep."""
    case = trial.case
    if not (case.mode == "drop" and case.shuffle and case.window is None and case.epoch_size is None):
        return
    if trial.draws_with_replacement:  # `uniformity` checks that each sample is drawn.
        return
    unseen = set(range(case.samples)).difference(*(ids.tolist() for ids in trial.epoch_ids))
    dropped = case.samples - min(map(len, trial.epoch_ids))
    if not unseen or not 0 < 3 * dropped <= case.samples or case.num_workers or not trial.has("epochs"):
        return
    sweeps = math.ceil(math.log(_FALSE_ALARM_RATE / case.samples) / math.log(dropped / case.samples))
    unseen = unseen.difference(*(record.ids.tolist() for ranks in trial.read(sweeps) for record in ranks))
    if unseen:
        raise Violation(
            f"In {sweeps} shuffled sweeps, some samples were dropped every time.",
            Cause.DROPPED_BEFORE_SHUFFLE,
            missing=sorted(unseen),
        )
