"""This module lines up the records of one loader's epochs and ranks, so that their rows can be compared."""

import dataclasses
import itertools

import numpy as np

from reader.testing.audit.hashing import Hashes
from reader.testing.audit.records import Record

Ranks = list[Record]


class Reading:
    """One loader's records, by epoch and then by rank. Equal `rows` stand for the same sample in all of them."""

    def __init__(self, epochs: list[Ranks]) -> None:
        epochs = [_without_replicas(ranks) for ranks in epochs]
        self.indexed = all(record.indexed for ranks in epochs for record in ranks if record.sizes)
        if not self.indexed:
            epochs = [[record.by_content() for record in ranks] for ranks in epochs]
        records = [record for ranks in epochs for record in ranks]
        self.design = next((record for record in records if record.sizes), records[0]).design
        self.complete = all(record.finished for record in records)
        self.padded = any(record.padded for record in records)
        self.draws = any(record.streams for record in records)
        self.stability = self._stability(epochs)
        """The least share of one epoch's rows that look the same in the next, if that is known."""
        self.one_dataset = self._is_one_dataset(epochs[0]) if self.indexed else True
        """Whether an index means the same row on every rank, if that is known."""
        if not self.one_dataset:
            epochs = [[_apart(record, rank) for rank, record in enumerate(ranks)] for ranks in epochs]
        self.epochs = epochs
        self.rows = [np.concatenate([record.rows for record in ranks]) for ranks in epochs]
        self.counts = [np.unique(rows, return_counts=True) for rows in self.rows]
        self.ranks = len(epochs[0])

    @property
    def distortion(self) -> str | None:
        """Return why a sample's fingerprint may change from one time to the next, if it may."""
        is_stable = self.stability is not None and self.stability > 0.9
        if self.padded and not is_stable:
            return "Rows change their shape, so they seem to be padded."
        # Draws with replacement share 63% of their rows, and a random flip 50%.
        if self.stability is not None and self.stability < (0.9 if self.indexed else 0.05):
            return "Rows do not come again as they were, so they seem to be augmented."
        return "Rows are read with random draws." if self.draws and self.stability is None and self.indexed else None

    def _stability(self, epochs: list[Ranks]) -> float | None:
        if self.indexed:
            shares = [_agreement(first, second) for first, second in itertools.pairwise(epochs)]
            return min((share for share in shares if share is not None), default=None)
        if not self.complete:
            return None
        rows = [np.concatenate([record.rows for record in ranks]) for ranks in epochs]
        return min((float(np.isin(b, a).mean()) for a, b in itertools.pairwise(rows) if len(b)), default=None)

    def _is_one_dataset(self, ranks: Ranks) -> bool | None:
        """Each rank may have loaded its own part of the data, and number that from 0."""
        first, *others = [record for record in ranks if record.sizes] or ranks[:1]
        if not others:
            return True
        if len({record.design.origin[1] for record in (first, *others) if record.design.origin}) > 1:
            return False
        if self.design.share[1] > 1 or not np.isin(first.rows, np.concatenate([other.rows for other in others])).any():
            return True
        same = _agreement([first], others)
        if same is None:
            return None
        if same > 0.25 or not self.distortion:
            return same > 0.25
        return have_same_classes([first], others)

    def extra(self, epoch: int) -> int:
        """Return how many of an epoch's rows repeat another."""
        return len(self.rows[epoch]) - len(self.counts[epoch][0])

    def overlap(self, epoch: int) -> int:
        """Return how many of an epoch's rows are served by a rank although another serves them too."""
        return sum(len(np.unique(record.rows)) for record in self.epochs[epoch]) - len(self.counts[epoch][0])

    def max_padding(self) -> int:
        """Return how many rows may be repeated to level the ranks. Accelerate fills whole minibatches."""
        if self.design.marks_padding:
            return self.ranks * max(max(record.sizes, default=1) for record in self.epochs[0]) - 1
        return self.ranks - 1 if self.indexed or self.design.share[1] > 1 else 0

    def max_dropped(self) -> int:
        """Return how many rows an epoch may lack, through dropping a short minibatch or dividing among the ranks."""
        ranks = self.epochs[0]
        full = all(len(set(record.sizes)) == 1 for record in ranks)
        return sum(max(record.sizes, default=0) for record in ranks) - 1 if full else len(ranks) - 1

    def missing_later(self) -> int:
        """Return how many rows of the first epoch some later one lacks."""
        return max((len(np.setdiff1d(self.counts[0][0], unique)) for unique, _ in self.counts[1:]), default=0)


def each_reads_all(ranks: Ranks) -> bool:
    """Return whether the ranks all read the same rows, without having been told to divide them."""
    rows = [np.sort(record.rows) for record in ranks]
    return all(record.design.share[1] == 1 for record in ranks) and all(np.array_equal(rows[0], own) for own in rows)


def distinct_inputs(records: list[Record]) -> Hashes:
    """Return the input of each sample once, as far as indices tell samples apart."""
    return _column(records, "inputs")[1]


def have_same_classes(left: list[Record], right: list[Record]) -> bool | None:
    """Return whether each index in both has the same class in both, or None if that could be chance."""
    here, there = _at_common_indices(left, right, "classes")
    if len(here) - np.unique(here, return_counts=True)[1].max(initial=0) < 10:
        return None
    return bool((here == there).mean() > 0.95)


def _without_replicas(ranks: Ranks) -> Ranks:
    """Keep one rank for each share. Where a model is split over several ranks, they are meant to read alike."""
    shares = {record.design.share: record for record in reversed(ranks)}
    count = ranks[0].design.share[1]
    is_divided = 1 < count < len(ranks) and shares.keys() == {(rank, count) for rank in range(count)}
    return [shares[share] for share in sorted(shares)] if is_divided else ranks


def _apart(record: Record, rank: int) -> Record:
    return dataclasses.replace(record, rows=record.rows + np.uint64(rank << 48))


def _column(records: list[Record], name: str) -> tuple[Hashes, Hashes]:
    """Return each index that was fingerprinted, and its "inputs" or "classes"."""
    pairs = [(record.rows, getattr(record, name)) for record in records if record.aligned]
    pairs = [(rows[: len(values)], values) for rows, values in pairs if values is not None]
    if not pairs:
        return records[0].rows[:0], records[0].rows[:0]
    rows, first = np.unique(np.concatenate([rows for rows, _ in pairs]), return_index=True)
    return rows, np.concatenate([values for _, values in pairs])[first]


def _at_common_indices(left: list[Record], right: list[Record], name: str) -> tuple[Hashes, Hashes]:
    (left_rows, left_values), (right_rows, right_values) = _column(left, name), _column(right, name)
    _, here, there = np.intersect1d(left_rows, right_rows, assume_unique=True, return_indices=True)
    return left_values[here], right_values[there]


def _agreement(left: list[Record], right: list[Record]) -> float | None:
    """Return the share of the indices in both that have the same input in both."""
    here, there = _at_common_indices(left, right, "inputs")
    return float((here == there).mean()) if len(here) else None
