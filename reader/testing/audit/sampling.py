"""This module judges which rows a loader serves, and how often."""

import math

import numpy as np

from reader.testing.audit.reading import Reading
from reader.testing.audit.report import Observation


def repeats(reading: Reading, samples: int | None) -> Observation:
    extra, rows = max(map(reading.extra, range(len(reading.rows)))), len(reading.rows[0])
    if copied := copied_by_workers(reading):
        return copied
    if not extra:
        contents = np.concatenate([record.contents for record in reading.epochs[0]])
        equal = len(contents) - len(np.unique(contents))
        remark = f" The data set gives {equal} rows that equal one at another index." if equal else ""
        return Observation("repeats", "ok", f"No row comes twice in an epoch.{remark}")
    text = f"{extra} of {rows} rows are repeats of another in their epoch."
    if reading.design.replacement:
        return Observation("repeats", "ok", f"{text} The loader is meant to draw rows again.", extra)
    if extra <= reading.max_padding() and reading.overlap(0):
        return Observation("repeats", "ok", f"{text} They are padding, which levels the ranks.", extra)
    copies = math.gcd(*reading.counts[0][1].tolist())
    if copies > 1 and (reading.indexed or rows != samples):
        cause = f"Every row comes {copies} times: each worker or rank reads all the data."
    elif reading.indexed:
        cause = "The sampler gives their indices more than once."
    elif _repeats_change(reading, extra):
        cause = "They change by epoch, so the loader pads or draws with replacement."
    elif samples is not None and rows > samples:
        cause = "That is more rows than there are samples."
    elif samples is not None and len(reading.rows) > 1 and samples - rows <= reading.max_dropped():
        return Observation("repeats", "ok", f"{text} They stay the same, so the data holds equal rows.", extra)
    else:
        advice = "The data itself may hold equal rows: pass key= to pick an id, or samples=."
        return Observation("repeats", "unknown", f"{text} {advice}", extra)
    return Observation("repeats", "problem", f"{text} {cause}", extra)


def copied_by_workers(reading: Reading) -> Observation | None:
    """Return a problem if each worker serves all of an iterable data set."""
    workers, record = reading.design.stream_workers or 0, reading.epochs[0][0]
    distinct, counts = np.unique(record.rows, return_counts=True)
    if workers < 2 or len(distinct) < 12:
        return None
    opening = np.split(record.rows, np.cumsum(record.sizes[: 2 * workers]))[:-1]
    in_step = len(opening) == 2 * workers and all(
        np.array_equal(part, opening[index - index % workers]) for index, part in enumerate(opening)
    )
    in_step = in_step and not np.array_equal(opening[0], opening[workers]) and len(np.unique(opening[0])) > 1
    if not in_step and not (record.finished and not (counts % workers).any()):
        return None
    text = f"Every row comes {workers} times: each worker reads all the data. Split it by get_worker_info()."
    return Observation("repeats", "problem", text, len(record.rows) - len(distinct))


def _repeats_change(reading: Reading, extra: int) -> bool:
    """Return whether the repeated rows change between epochs, which duplicates in the data would not."""
    (first, counts), *others = reading.counts
    # Rows that change by epoch far more often than they repeat are augmented, and so are the data's own duplicates.
    if reading.missing_later() > 2 * extra + reading.max_dropped():
        return False
    if all(np.array_equal(first[counts > 1], unique[later > 1]) for unique, later in others):
        return False
    second, later = others[0]
    _, left, right = np.intersect1d(first, second, return_indices=True)
    changed = int((counts[left] != later[right]).sum())
    return changed > 0 and (len(left) == len(first) == len(second) or changed > 2 * reading.max_dropped())


def same_samples(reading: Reading, samples: int | None) -> Observation:
    design, lengths = reading.design, list(map(len, reading.rows))
    if len(lengths) < 2 or not reading.complete:
        return Observation("epochs", "unknown", "This needs two whole epochs.")
    differing = reading.missing_later()
    text = f"{differing} rows of the first epoch are not in a later one."
    if differing and design.share[1] > reading.ranks:
        return Observation("epochs", "ok", f"{text} This is the share of only some of the ranks.", differing)
    if differing and (design.replacement or design.partial):
        return Observation("epochs", "ok", f"{text} The loader is meant to draw each epoch afresh.", differing)
    if len(set(lengths)) > 1:
        return Observation("epochs", "problem", f"The epochs hold {lengths} rows.", max(lengths) - min(lengths))
    if not differing:
        doubt = " A sample that is never served would not show" + (": pass samples=." if samples is None else " here.")
        return Observation("epochs", "ok", "Every epoch holds the same rows." + doubt * (not reading.indexed))
    if differing <= reading.max_dropped():
        return Observation("epochs", "ok", f"{text} Dropping a short last minibatch explains that.", differing)
    if differing <= 2 * reading.extra(0):
        return Observation("epochs", "problem", f"{text} Samples are lost, or drawn with replacement.", differing)
    if not reading.indexed:
        doubt = "Some rows may be augmented, or an epoch may be only part of the data."
    elif samples is not None and count(reading, samples).status == "ok":
        return Observation("epochs", "ok", f"{text} Each epoch is a draw of {samples} samples.", differing)
    else:
        doubt = "If an epoch is meant to be a part of the data, pass its size as samples=."
    return Observation("epochs", "unknown", f"{text} {doubt}", differing)


def coverage(reading: Reading) -> Observation | None:
    """Judge how much of the data set the sampler reaches. That takes indices, and one data set of a known length."""
    design, population = reading.design, reading.design.population
    if not (reading.indexed and reading.one_dataset and design.samples and population):
        return None
    reached, draws = len(np.unique(np.concatenate(reading.rows))), len(reading.rows[0])
    text = f"The sampler reaches {reached} of {design.samples} rows."
    if design.weights is not None and design.weights < design.samples:
        cause = f"It has only {design.weights} weights, and needs one for each row."
        return Observation("coverage", "problem", f"{text} {cause}", design.samples - reached)
    if 20 * reached < min(draws, population):
        return Observation("coverage", "problem", f"{text} It draws them again and again.", design.samples - reached)
    is_part = design.replacement or design.partial or design.share[1] > reading.ranks or not reading.complete
    if is_part or population - reached <= reading.max_dropped():
        return Observation("coverage", "ok", text)
    return Observation("coverage", "unknown", f"{text} It does not say that it leaves any out.", population - reached)


def count(reading: Reading, samples: int) -> Observation:
    if not reading.complete:
        return Observation("count", "unknown", "This needs a whole epoch.")
    rows = len(reading.rows[0])
    if not reading.epochs[0][0].aligned and rows == sum(len(record.sizes) for record in reading.epochs[0]) != samples:
        rows = sum(len(record.contents) for record in reading.epochs[0])  # Each index stands for a minibatch.
    fits = -min(reading.max_padding(), reading.extra(0)) <= samples - rows <= reading.max_dropped()
    text = f"An epoch has {rows} rows for {samples} samples."
    return Observation("count", "ok" if fits else "problem", text, abs(samples - rows))
