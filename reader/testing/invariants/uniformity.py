"""This invariant checks that the shuffle is unbiased, with Pearson's tests on many independent orders.

A test fails when Chernoff's bound on its chi-square tail is below 1e-8. There are at most 15 in a run, and the bound
has a margin of ten or more for small counts, so a fair shuffle fails less than once in a million runs.
"""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Ids
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.strategies import SEEDS

_LOG_FALSE_ALARM_RATE = math.log(1e-8)
_BINS = 10
# Seeds this far apart stay independent even where a loader adds the epoch to them.
_SEED_SPACING = 16
_MIN_TINY_ORDERS, _MAX_TINY_ORDERS = 480, 3600
_LARGE, _LARGE_ORDERS = 100, 12


def uniformity(trial: Trial) -> None:
    """Check that every order that the window allows is equally likely."""
    samples = trial.case.samples
    window = min(trial.case.window or samples, samples)
    # A short last window is tested on its own.
    first, size = (samples - samples % window, samples % window) if samples % window else (0, window)
    if not (1 < size <= 5 or (size >= 100 and size % (_BINS * trial.case.world_size) == 0)):
        raise CannotTell("needs a window of up to 5 rows, or of a multiple of 10 from 100 up")
    if trial.draws_with_replacement or "block_shuffle" in trial.allow:
        return _check_declared_design(trial)
    coming = (_within_windows(ids, trial, first, size) for ids in _independent_orders(trial))
    orders = list(itertools.islice(coming, _MIN_TINY_ORDERS if samples < _LARGE else _LARGE_ORDERS))
    # A slight bias takes many more orders to prove, so those are read only where the first ones hint at it.
    if samples < _LARGE and size <= 5 and _excess(_permutation_counts(np.concatenate(orders))[1], None) > 1.15:
        orders += itertools.islice(coming, _MAX_TINY_ORDERS - _MIN_TINY_ORDERS)
    rows = np.concatenate(orders)
    if size > 5:
        # An order that comes twice is for `reshuffle` and `seeding` to judge.
        _check_no_pattern(np.array(list({row.tobytes(): row for row in rows}.values())))
    elif len(rows) >= 20 * math.factorial(size):
        _check_permutation_counts(rows)
    else:
        raise CannotTell("needs a smaller window")
    return None


def _check_declared_design(trial: Trial) -> None:
    """Check what is left of fairness where rows are drawn with replacement, or shuffled by blocks."""
    case = trial.case
    if case.samples < _LARGE or case.window or case.world_size > 1:
        raise CannotTell("needs many samples on one rank, under the declared design")
    orders = list({ids.tobytes(): ids for ids in itertools.islice(_independent_orders(trial), _LARGE_ORDERS)}.values())
    if trial.draws_with_replacement and "block_shuffle" not in trial.allow:  # Whole blocks come in clumps.
        ids = np.concatenate(orders)
        counts = np.bincount(ids[ids >= 0], minlength=case.samples)
        if is_nonuniform(counts, case.samples - 1) or is_nonuniform(counts.reshape(_BINS, -1).sum(1), _BINS - 1):
            what = f"In {len(orders)} epochs, samples are drawn from {counts.min()} to {counts.max()} times each."
            raise Violation(what, Cause.DRAWS_UNEVEN, missing=np.flatnonzero(counts == 0))
    tenth = len(orders[0]) // _BINS
    if (early := len(set(np.concatenate([ids[:tenth] for ids in orders]).tolist()))) < 1.2 * tenth:
        what = f"In {len(orders)} different orders, only {early} samples ever come among the first {tenth}."
        raise Violation(what, Cause.BLOCKS_NOT_SHUFFLED)


def _within_windows(ids: Ids, trial: Trial, first: int, size: int) -> Ids:
    """Return one row of offsets for each window. With several ranks, only the order on rank 0 is used."""
    case = trial.case
    if (
        case.world_size > 1
        and case.window is None
        and len(set(ids.tolist())) * case.world_size == case.samples >= _LARGE
    ):
        return np.argsort(np.argsort(ids))[None]
    if len(ids) == case.samples:
        rows = ids[first:].reshape(-1, size) - np.arange(first, case.samples, size)[:, None]
        if (np.sort(rows) == np.arange(size)).all():
            return rows
    raise CannotTell("needs each sweep to hold every sample once, within its window")


def _independent_orders(trial: Trial) -> Iterator[Ids]:
    """Yield orders by varying whichever of seed and epoch has an effect, so an ignored seed is not called bias."""
    wide = trial.but(
        samples=48 * trial.case.batch_size * trial.case.world_size
        if trial.case.mode == "drop"
        else 48 * trial.case.world_size,
        window=None,
    )

    def differ(left: Trial, right: Trial) -> bool:
        return not np.array_equal(left.read(1)[0][0].ids, right.read(1)[0][0].ids)

    by_epoch = trial.has("epochs") and len({ranks[0].ids.tobytes() for ranks in wide.read(5)}) == 5
    by_seed = trial.has("seed") and "seed" not in trial.factory.fixed and differ(wide.but(seed=16), wide.but(seed=32))
    if by_seed:
        seeds = list(range(_SEED_SPACING, SEEDS, _SEED_SPACING) if by_epoch else range(1, SEEDS))
        random.Random(trial.case.seed).shuffle(seeds)
        epochs = (_SEED_SPACING - 1 if trial.case.samples < _LARGE else 3) if by_epoch else 1
        for seed in seeds:
            yield from (ranks[0].ids for ranks in trial.but(seed=seed).read(epochs))
    elif by_epoch:
        with trial.catch_loader_errors():
            session = trial.session()
            for epoch in range(_MAX_TINY_ORDERS):
                yield trial.observe(session.loader(epoch)).ids
    elif differ(wide, wide):
        while True:
            yield trial.read(1)[0][0].ids
    elif (np.diff(wide.read(1)[0][0].ids) > 0).all():
        raise Violation("With shuffle on, the samples come in storage order.", Cause.NEVER_SHUFFLED)
    else:
        raise CannotTell("needs a seed or epoch parameter that changes the order")


def is_nonuniform(counts: NDArray[Any], degrees_of_freedom: int) -> Any:
    """Return whether the counts along the last axis are too uneven to come from a uniform distribution."""
    excess = np.maximum(_excess(counts, degrees_of_freedom), 1)
    return degrees_of_freedom / 2 * (np.log(excess) + 1 - excess) < _LOG_FALSE_ALARM_RATE


def _excess(counts: NDArray[Any], degrees_of_freedom: int | None) -> Any:
    """Return Pearson's statistic, over what a fair shuffle gives on average."""
    mean = counts.mean(axis=-1, keepdims=True)
    return ((counts - mean) ** 2 / mean).sum(axis=-1) / (degrees_of_freedom or counts.shape[-1] - 1)


def _permutation_counts(rows: Ids) -> tuple[Ids, NDArray[Any]]:
    """Return the orders that occur, and a count for each possible order with theirs first."""
    orders, found = np.unique(rows, axis=0, return_counts=True)
    return orders, np.pad(found, (0, math.factorial(rows.shape[1]) - len(found)))


def _check_permutation_counts(rows: Ids) -> None:
    size, (orders, counts) = rows.shape[1], _permutation_counts(rows)
    if is_nonuniform(counts, len(counts) - 1):
        if not (rows == np.arange(size)).any():
            cause = Cause.SATTOLO_SHUFFLE
        elif len(orders) < len(counts):
            cause = Cause.ORDERS_UNREACHABLE
        else:
            cause = Cause.NAIVE_SWAP_SHUFFLE
        raise Violation(
            f"In {len(rows)} shuffles of {size} rows, {len(orders)} of the {len(counts)} orders occur. Each should "
            f"about {counts.mean():.0f} times, but {format_list(orders[counts.argmax()])} does {counts.max()} "
            f"times and the rarest {counts.min():.0f}.",
            cause,
        )


def _check_no_pattern(rows: Ids) -> None:
    size = rows.shape[1]
    positions, bins = np.arange(size), rows * _BINS // size
    tables = {
        "where a sample lands depends on where it is stored": (positions * _BINS // size * _BINS + bins, _BINS**2),
        "neighbours come from the same part of the data, so classes mix badly": (
            bins[:, :-1] * _BINS + bins[:, 1:],
            _BINS**2,
        ),
        "samples move by some distances too often": ((rows - positions) % size, size),
        "the step from one sample to the next follows a pattern": ((np.diff(rows) % size) - 1, size - 1),
    }
    # The first two are tables with fixed margins.
    for index, (what, (cells, count)) in enumerate(tables.items()):
        counts = np.bincount(cells.ravel(), minlength=count)
        if is_nonuniform(counts, (_BINS - 1) ** 2 if index < 2 else count - 1):
            raise Violation(
                f"In {len(rows)} shuffles of {size} rows, {what}: counts that should be near {counts.mean():.0f} "
                f"run from {counts.min()} to {counts.max()}.",
                Cause.LOCAL_SHUFFLE,
            )
