"""This module looks for validation rows among the training rows: by index in one data set, and else by input."""

import math
from typing import NamedTuple

import numpy as np

from reader.testing.audit.hashing import Hashes
from reader.testing.audit.reading import Reading, distinct_inputs, have_same_classes
from reader.testing.audit.report import Observation


class Leak(NamedTuple):
    observation: Observation
    by_index: bool
    share_of_validation: float
    """How much of the validation rows that were compared are training rows."""
    share_of_training: float
    """How much of the training rows that were compared are validation rows."""


def find_leak(training: Reading, validation: Reading) -> Leak:
    """Compare all of the training epochs with the validation loader's longest."""
    held = max(validation.epochs, key=lambda ranks: sum(len(record.rows) for record in ranks))
    trained = [record for ranks in training.epochs for record in ranks]
    origins = {record.design.origin for record in trained}
    is_copy = _are_copies(training, validation)
    by_index = all(side.indexed and side.one_dataset for side in (training, validation))
    by_index = by_index and (is_copy or all(record.design.origin in origins for record in held if record.sizes))
    if by_index:
        found, shares = _compare(np.concatenate(training.rows), np.concatenate([record.rows for record in held]))
        if found:
            text = f"{found} of {sum(len(record.rows) for record in held)} validation rows are also training rows."
            return Leak(Observation("validation", "problem", text, found), True, *shares)

    seen, inputs = (np.concatenate([record.inputs for record in records]) for records in (trained, held))
    found, shares = _compare(seen, inputs)
    text = f"{found} of {len(inputs)} validation rows have the input of a training row."
    if found and _is_beyond_chance(found, len(inputs), _samples(training)):
        observation = Observation("validation", "problem", text, found)
    elif found:
        doubt = "Training rows equal one another about as often, so these may be different samples."
        observation = Observation("validation", "unknown", f"{text} {doubt}", found, essential=True)
    elif by_index:
        observation = Observation("validation", "ok", "The loaders read different rows of one data set.")
    elif doubt_ := training.distortion or validation.distortion or _nothing_read(seen, inputs):
        observation = Observation("validation", "unknown", f"{doubt_} A leak would not show.")
    else:
        alike = "are padded with zeros" if training.padded or validation.padded else "transform alike"
        text = f"None of {len(inputs)} validation rows is a training row, if both loaders {alike}."
        observation = Observation("validation", "ok", text)
    return Leak(observation, False, *shares)


def _are_copies(training: Reading, validation: Reading) -> bool:
    """Return whether subsets were taken of two copies of a data set, of which only one augments its rows.

    Such copies have the same length, and the same class at each index that both loaders read.
    """
    own, other = training.design, validation.design
    if not (training.distortion and own.origin and other.origin and own.origin[1] == other.origin[1]):
        return False
    is_subset = any((design.population or 0) < own.origin[1] for design in (own, other))
    return is_subset and have_same_classes(training.epochs[0], validation.epochs[-1]) is True


def _nothing_read(*sides: Hashes) -> str | None:
    return None if all(map(len, sides)) else "The minibatches could not be fingerprinted."


def _compare(training: Hashes, validation: Hashes) -> tuple[int, tuple[float, float]]:
    found = int(np.isin(validation, training).sum())
    distinct = np.unique(training)
    return found, (found / max(1, len(validation)), np.isin(distinct, validation).sum() / max(1, len(distinct)))


def _samples(training: Reading) -> Hashes:
    """Return the input of each training sample once."""
    if training.indexed and all(record.aligned for record in training.epochs[0]):
        return distinct_inputs([record for ranks in training.epochs for record in ranks])
    return np.concatenate([record.inputs for record in training.epochs[0]])


def _is_beyond_chance(found: int, rows: int, samples: Hashes) -> bool:
    """A new sample equals a training sample as often as one of those equals another, so that much is no leak."""
    counts = np.unique(samples, return_counts=True)[1]
    if len(counts) >= 12:
        counts //= math.gcd(*counts.tolist())  # A loader that serves all rows twice must not hide a leak.
    expected = rows * counts[counts > 1].sum() / max(1, counts.sum())
    return bool(not expected or found > expected + 4 * math.sqrt(expected) + 2)
