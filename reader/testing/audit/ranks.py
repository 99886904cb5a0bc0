"""This module judges how a loader divides its rows among the ranks."""

import itertools

import numpy as np

from reader.testing.audit.reading import Reading
from reader.testing.audit.report import Observation

_DIVIDE = "Give each rank its share, with a DistributedSampler that has one seed on all ranks, or with shard='auto'."


def shares(reading: Reading, *, counts_padding: bool) -> Observation:
    """Judge whether ranks serve the same rows. A few rows of padding are a problem only if `counts_padding`."""
    if reading.one_dataset is None:
        return Observation("ranks", "unknown", "The ranks give the same indices, but may hold different data.")
    if not reading.one_dataset:
        by_content = Reading([[record.by_content() for record in ranks] for ranks in reading.epochs])
        return shares(by_content, counts_padding=counts_padding)
    overlap = max(map(reading.overlap, range(len(reading.epochs))))
    if not overlap:
        return Observation("ranks", "ok", "No row is served by two ranks.")
    text = f"The ranks serve {overlap} row{'s' * (overlap > 1)} that another rank serves too."
    if is_padded(reading):
        if not counts_padding:
            return Observation("ranks", "ok", f"{text} That is padding, which levels the ranks.", overlap)
        if reading.design.marks_padding:
            advice = "That is padding, which Accelerate's gather_for_metrics leaves out, but a plain sum does not."
            return Observation("ranks", "unknown", f"{text} {advice}", overlap)
        advice = "The shares are padded, so a metric counts those rows twice, and changes with the number of ranks."
        return Observation("ranks", "problem", f"{text} {advice}", overlap)
    first = [record for record in reading.epochs[0] if len(record.rows)]
    if any(_start_alike(a.rows, b.rows) for a, b in itertools.combinations(first, 2)):
        return Observation("ranks", "problem", f"{text} They even come in the same order. {_DIVIDE}", overlap)
    within = reading.extra(0) - reading.overlap(0)
    if reading.design.replacement:
        return Observation("ranks", "ok", f"{text} The loader is meant to draw rows again.", overlap)
    # Rows that chance or the data repeat fall on two ranks about this much more often than on one.
    if within and overlap <= 3 * (reading.ranks - 1) * (within + 3):
        cause = "the sampler may draw with replacement" if reading.indexed else "the data itself may hold equal ones"
        return Observation("ranks", "unknown", f"{text} Single ranks repeat rows as well, so {cause}.", overlap)
    doubt = _DIVIDE if reading.indexed else "The shares overlap or are padded, unless the data itself holds equal rows."
    return Observation("ranks", "problem", f"{text} {doubt}", overlap)


def is_padded(reading: Reading) -> bool:
    """Return whether the ranks share a few rows, each of which is among the last that some rank serves."""
    allowed = reading.max_padding()
    for epoch, ranks in enumerate(reading.epochs):
        distinct, counts = np.unique(np.concatenate([np.unique(record.rows) for record in ranks]), return_counts=True)
        last = np.concatenate([record.rows[-max(1, allowed) :] for record in ranks])
        if reading.overlap(epoch) > allowed or not np.isin(distinct[counts > 1], last).all():
            return False
    return any(map(reading.overlap, range(len(reading.epochs))))


def _start_alike(left: np.ndarray, right: np.ndarray) -> bool:
    length = min(len(left), len(right))
    return np.array_equal(left[:length], right[:length]) and len(np.unique(left[:length])) >= 12


def steps(reading: Reading) -> Observation:
    for epoch, ranks in enumerate(reading.epochs):
        taken = [len(record.sizes) for record in ranks]
        if min(taken) != max(taken):
            text = f"In epoch {epoch} the ranks take {taken} steps, so some would wait for ever."
            return Observation("steps", "problem", text, max(taken) - min(taken))
    return Observation("steps", "ok", "All ranks take the same number of steps.")
