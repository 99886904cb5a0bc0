"""This module judges what is meant to be random: the order, the mix of classes, and the data set's own draws."""

import itertools
import math

import numpy as np

from reader.testing.audit.draws import Stream
from reader.testing.audit.hashing import Hashes
from reader.testing.audit.reading import Ranks, Reading
from reader.testing.audit.records import Record
from reader.testing.audit.report import Observation

# Fewer rows than this could keep their order by chance.
_MIN_ROWS = 12


def order(reading: Reading, advice: str, first_epoch: int = 0) -> Observation:
    """Judge whether the order changes. `advice` follows the finding that it does not."""
    if len(reading.epochs) < 2:
        return Observation("order", "unknown", "This needs two epochs.")
    for (a, first), (b, second) in itertools.combinations(enumerate(reading.epochs, first_epoch), 2):
        left, right = _common_start(first, second, "rows")
        if np.array_equal(left, right):
            if len(np.unique(left)) < _MIN_ROWS:
                return Observation("order", "unknown", "This needs a dozen different rows or more.")
            finding = "have the same order"
        elif not reading.indexed and reading.missing_later() > reading.max_dropped() and _same_labels(first, second):
            finding = "have their labels in the same order"
        elif reading.complete and _same_minibatches(first, second):
            return Observation(
                "order", "problem", f"Epochs {a} and {b} are made of the same minibatches, in another order.", len(left)
            )
        else:
            continue
        return Observation("order", "problem", f"Epochs {a} and {b} {finding}. {advice}", len(left))
    return Observation("order", "ok", "The order changes with each epoch.")


def keeps_order(reading: Reading) -> bool:
    """Return whether any two epochs have the same order."""
    pairs = itertools.combinations(reading.epochs, 2)
    return any(np.array_equal(*_common_start(first, second, "rows")) for first, second in pairs)


def _common_start(first: Ranks, second: Ranks, name: str) -> tuple[Hashes, Hashes]:
    """Return the "rows" or "classes" of two epochs. Where one was left early, the other is cut to its length."""
    left, right = [], []
    for one, other in zip(first, second):
        own, others = getattr(one, name), getattr(other, name)
        length = None if one.finished and other.finished else min(len(own), len(others))
        left.append(own[:length])
        right.append(others[:length])
    return np.concatenate(left), np.concatenate(right)


def _same_labels(first: Ranks, second: Ranks) -> bool:
    """Return whether two epochs have the same order of labels, which shows even when rows are augmented."""
    if any(record.classes is None for record in (*first, *second)):
        return False
    left, right = _common_start(first, second, "classes")
    return np.array_equal(left, right) and len(left) - np.unique(left, return_counts=True)[1].max(initial=0) >= 20


def _same_minibatches(first: Ranks, second: Ranks) -> bool:
    if min(max(record.sizes, default=0) for record in first) <= 2:
        return False
    left, right = (
        {np.sort(part).tobytes() for record in ranks for part in _split(record.rows, record.sizes)}
        for ranks in (first, second)
    )
    return left == right and len(left) > 3


def _split(rows: Hashes, sizes: list[int]) -> list[Hashes]:
    return np.split(rows, np.cumsum(sizes, dtype=np.int64)[:-1])


def class_mix(reading: Reading) -> Observation:
    ranks = [record for record in reading.epochs[0] if len(record.rows)]
    known = [record.classes for record in ranks if record.classes is not None]
    if len(known) < len(ranks):
        return Observation("class_mix", "unknown", "No class labels were found. Pass label= to pick them.")
    classes, counts = np.unique(np.concatenate(known), return_counts=True)
    parts = (part for record, labels in zip(ranks, known) for part in _split(labels, record.content_sizes))
    batches = [part for part in parts if len(part) > 1]
    if not 1 < len(classes) <= counts.sum() / 4 or len(batches) < 2:
        return Observation("class_mix", "unknown", "This needs several minibatches, and several rows of each class.")
    found = sum(len(np.unique(part)) for part in batches)
    sizes, repeats = np.unique([len(part) for part in batches], return_counts=True)
    absent = (1 - counts / counts.sum()) ** sizes[:, None]
    expected, variance = float(repeats @ (1 - absent).sum(1)), float(repeats @ (absent * (1 - absent)).sum(1))
    seen, expected_mean = found / len(batches), expected / len(batches)
    text = f"A minibatch holds {seen:.1f} classes on average, and a fair shuffle gives {expected_mean:.1f}."
    if found < 0.9 * expected and expected - found > 5 * math.sqrt(variance):
        cause = "The data is sorted by class, and shuffled too little."
        return Observation("class_mix", "problem", f"{text} {cause}", len(batches))
    return Observation("class_mix", "ok", text)


def draws(reading: Reading) -> Observation | None:
    """Judge whether workers or epochs take the same random numbers, if their generators were seen."""
    if all(record.streams is None for ranks in reading.epochs for record in ranks):
        return None
    is_stream = reading.design.stream_workers is not None
    across_workers, across_epochs = set[str](), set[str]()
    for epochs in zip(*reading.epochs):
        for record in epochs:
            pairs = itertools.combinations(record.streams or (), 2)
            across_workers |= {a.generator for a, b in pairs if a.state == b.state and a.process != b.process}
        for first, second in itertools.combinations(epochs, 2):
            shared = {stream.state for stream in _unseeded(second, first)}
            across_epochs |= {stream.generator for stream in _unseeded(first, second) if stream.state in shared}
    if not across_workers and not across_epochs:
        drawn = "Workers and epochs draw different numbers." if reading.draws else "No draws were seen to repeat."
        return Observation("draws", "ok", drawn)
    names = sorted(across_workers | across_epochs)
    where = " and ".join(["every worker"] * bool(across_workers) + ["every epoch"] * bool(across_epochs))
    text = f"The same numbers are drawn from {' and '.join(f'`{name}`' for name in names)} in {where}."
    if is_stream and not across_epochs:
        return Observation("draws", "unknown", f"{text} That is right only for a shuffle that they share.", len(names))
    if across_workers or len({stream.process for ranks in reading.epochs for stream in ranks[0].streams or ()}) > 1:
        advice = "Seed each worker's generator from get_worker_info().seed, and do not seed PyTorch anew each epoch."
    else:
        advice = "Seed it once, and not again for each epoch or sample."
    return Observation("draws", "problem", f"{text} {advice}", len(names))


def _unseeded(record: Record, other: Record) -> list[Stream]:
    """Leave out streams that may be seeded by each row's index, where another epoch starts with the same rows."""
    size = sum(record.sizes[:2])
    rows_differ = record.indexed and not np.array_equal(record.rows[:size], other.rows[:size])
    return [stream for stream in record.streams or () if rows_differ or not stream.is_reseeded]
