"""This module draws conclusions from the row hashes of a few epochs."""

import itertools
import math
from collections.abc import Iterator
from enum import Enum

import numpy as np

from reader.testing.audit.fingerprints import EpochHashes, Hashes
from reader.testing.audit.report import Observation, Status

ENDLESS_FACTOR = 10


_Result = tuple[Status, str, int]
# Augmentation and padding hide equal rows, so finding none proves nothing for these.
_NEED_STABLE_ROWS = ("repeats", "order", "ranks", "validation")


class _Distortion(Enum):
    """Each member is a reason why a sample's hash may change between epochs, with the text that explains it."""

    AUGMENTED = "Almost no row comes again, so rows seem to be augmented."
    PADDED = "Rows change their shape, so they seem to be padded."


def _all_rows(ranks: list[EpochHashes]) -> Hashes:
    return np.concatenate([record.rows for record in ranks])


class Analysis:
    """This answers each of the audit's questions with a status, a message and a count."""

    def __init__(
        self,
        epochs: list[list[EpochHashes]],
        validation: list[EpochHashes],
        samples: int | None,
        shuffled: bool | None,
        *,
        capped: bool,
    ) -> None:
        self._epochs, self._validation_epochs, self._samples, self._shuffled, self._capped = (
            epochs,
            validation,
            samples,
            shuffled,
            capped,
        )
        self._rows = [_all_rows(ranks) for ranks in epochs]
        self._counts = [np.unique(rows, return_counts=True) for rows in self._rows]
        self._complete = all(record.finished for ranks in epochs for record in ranks)
        self._shared = [float(np.isin(b, a).mean()) for a, b in itertools.pairwise(self._rows) if len(b)]
        # Draws with replacement share 63% of their rows, and a random flip 50%.
        self._augmented = self._complete and any(share < 0.05 for share in self._shared)

    def observations(self) -> Iterator[Observation]:
        checks = {
            "repeats": self._repeats,
            "epochs": self._same_samples,
            "order": self._order,
            "class_mix": self._class_mix,
        }
        if len(self._epochs[0]) > 1:
            checks.update(ranks=self._ranks, steps=self._steps)
        if self._validation_epochs:
            checks.update(validation=self._validation)
        if self._samples is not None:
            checks.update(count=self._count)
        if not self._complete and not self._capped:
            yield Observation("ending", "problem", f"An epoch went on for over {ENDLESS_FACTOR} times its len.")
        distortion = _Distortion.AUGMENTED if self._augmented else None
        if any(record.padded for ranks in (*self._epochs, self._validation_epochs) for record in ranks):
            distortion = _Distortion.PADDED
        for name, check in checks.items():
            status, text, count = check()
            doubtful = name == "epochs" or (name in _NEED_STABLE_ROWS and status == "ok")
            if distortion and doubtful:
                status, text = "unknown", f"{distortion.value} Pass key= to pick an id."
            yield Observation(name, status, text, count)

    def _repeats(self) -> _Result:
        (distinct, counts), rows = self._counts[0], len(self._rows[0])
        extra = max(len(found) - len(unique) for found, (unique, _) in zip(self._rows, self._counts))
        if not extra:
            return "ok", "No row comes twice in an epoch.", 0
        text = f"{extra} of {rows} rows are repeats of another in their epoch."
        # Rows that change by epoch far more often than they repeat are augmented, and so are the data's own duplicates.
        varied = self._rows_missing_later() > 2 * extra + self._max_dropped()
        if (copies := math.gcd(*counts.tolist())) > 1 and rows != self._samples:
            return "problem", f"{text} Every row comes {copies} times: each worker or rank reads all the data.", extra
        if (
            any(not np.array_equal(distinct[counts > 1], unique[n > 1]) for unique, n in self._counts[1:])
            and not varied
            and self._repeats_change()
        ):
            return "problem", f"{text} They change by epoch, so the loader pads or draws with replacement.", extra
        if self._samples is not None and rows > self._samples:
            return "problem", f"{text} That is more rows than there are samples.", extra
        return "unknown", f"{text} The data itself may hold equal rows: pass key= to pick an id, or samples=.", extra

    def _repeats_change(self) -> bool:
        """Return whether the repeated rows change between epochs, which duplicates in the data would not."""
        (first, counts), (second, later) = self._counts[:2]
        _, left, right = np.intersect1d(first, second, return_indices=True)
        changed = int((counts[left] != later[right]).sum())
        return changed > 0 and (len(left) == len(first) == len(second) or changed > 2 * self._max_dropped())

    def _rows_missing_later(self) -> int:
        return max((len(np.setdiff1d(self._counts[0][0], unique)) for unique, _ in self._counts[1:]), default=0)

    def _max_dropped(self) -> int:
        """Return how many rows an epoch may lack, through dropping a short minibatch or dividing among the ranks."""
        full = all(len(set(record.sizes)) == 1 for record in self._epochs[0])
        return sum(max(record.sizes, default=0) for record in self._epochs[0]) - 1 if full else len(self._epochs[0]) - 1

    def _same_samples(self) -> _Result:
        if len(self._epochs) < 2 or not self._complete:
            return "unknown", "This needs two whole epochs.", 0
        if len(set(map(len, self._rows))) > 1:
            return (
                "problem",
                f"The epochs hold {list(map(len, self._rows))} rows.",
                abs(len(self._rows[0]) - len(self._rows[-1])),
            )
        differing = self._rows_missing_later()
        if not differing:
            return (
                "ok",
                "Every epoch holds the same rows. A sample that is never served would not show"
                + (": pass samples=." if self._samples is None else " here."),
                0,
            )
        text = f"{differing} rows of the first epoch are not in a later one."
        if differing <= self._max_dropped():
            return "ok", f"{text} Dropping a short last minibatch explains that.", differing
        if differing > 2 * (len(self._rows[0]) - len(self._counts[0][0])):
            return "unknown", f"{text} Some rows may be augmented, or an epoch may be only part of the data.", differing
        return "problem", f"{text} Samples are lost, or drawn with replacement.", differing

    def _order(self) -> _Result:
        if len(self._epochs) < 2 or len(self._counts[0][0]) < 12:
            return "unknown", "This needs two epochs of a dozen different rows or more.", 0
        status: Status = "ok" if self._shuffled is False else "problem"
        for (a, first), (b, second) in itertools.combinations(enumerate(self._epochs), 2):
            if np.array_equal(self._rows[a], self._rows[b]):
                return (
                    status,
                    f"Epochs {a} and {b} have the same order. Call set_epoch, or if meant pass shuffled=False.",
                    len(self._rows[a]),
                )
            if self._rows_missing_later() > self._max_dropped() and _same_labels(first, second):
                return status, f"Epochs {a} and {b} have their labels in the same order.", len(self._rows[a])
            groups = [_batch_sets(first), _batch_sets(second)]
            if groups[0] == groups[1] and len(groups[0]) > 3 and min(max(record.sizes) for record in first) > 2:
                return status, f"Epochs {a} and {b} are made of the same minibatches, in another order.", len(groups[0])
        return "ok", "The order changes with each epoch.", 0

    def _class_mix(self) -> _Result:
        ranks = [record for record in self._epochs[0] if len(record.rows)]
        known = [record.classes for record in ranks if record.classes is not None]
        if len(known) < len(ranks):
            return "unknown", "No class labels were found. Pass label= to pick them.", 0
        classes, counts = np.unique(np.concatenate(known), return_counts=True)
        batches = [
            part
            for record, labels in zip(ranks, known)
            for part in np.split(labels, np.cumsum(record.sizes)[:-1])
            if len(part) > 1
        ]
        if not 1 < len(classes) <= counts.sum() / 4 or len(batches) < 2:
            return "unknown", "This needs several minibatches, and several rows of each class.", 0
        found = sum(len(np.unique(part)) for part in batches)
        sizes, repeats = np.unique([len(part) for part in batches], return_counts=True)
        absent = (1 - counts / counts.sum()) ** sizes[:, None]
        expected, variance = float(repeats @ (1 - absent).sum(1)), float(repeats @ (absent * (1 - absent)).sum(1))
        seen, expected_mean = found / len(batches), expected / len(batches)
        text = f"A minibatch holds {seen:.1f} classes on average, and a fair shuffle gives {expected_mean:.1f}."
        if found < 0.9 * expected and expected - found > 5 * math.sqrt(variance) and self._shuffled is not False:
            return "problem", f"{text} The data is sorted by class, and shuffled too little.", len(batches)
        return "ok", text, 0

    def _ranks(self) -> _Result:
        overlap = max(
            sum(len(np.unique(record.rows)) for record in ranks) - len(unique)
            for ranks, (unique, _) in zip(self._epochs, self._counts)
        )
        if not overlap:
            return "ok", "No row is served by two ranks.", 0
        text = f"{overlap} rows are served by a rank although another serves them too."
        within = sum(len(record.rows) - len(np.unique(record.rows)) for record in self._epochs[0])
        if within and self._repeats()[0] == "unknown":
            return (
                "unknown",
                f"{text} Single ranks repeat rows as well, so the data itself may hold equal ones.",
                overlap,
            )
        return "problem", f"{text} The shares overlap or are padded, unless the data itself holds equal rows.", overlap

    def _steps(self) -> _Result:
        for epoch, ranks in enumerate(self._epochs):
            steps = [len(record.sizes) for record in ranks]
            if min(steps) != max(steps):
                return (
                    "problem",
                    f"In epoch {epoch} the ranks take {steps} steps, so some would wait for ever.",
                    max(steps) - min(steps),
                )
        return "ok", "All ranks take the same number of steps.", 0

    def _validation(self) -> _Result:
        validation = _all_rows(self._validation_epochs)
        leaked = int(np.isin(validation, np.concatenate(self._rows)).sum())
        if leaked:
            return "problem", f"{leaked} of {len(validation)} validation rows are also training rows.", leaked
        return "ok", "No validation row is a training row, if both loaders transform alike.", 0

    def _count(self) -> _Result:
        if not self._complete or self._samples is None:
            return "unknown", "This needs a whole epoch.", 0
        gap = self._samples - len(self._rows[0])
        return (
            "ok" if 0 <= gap <= self._max_dropped() else "problem",
            f"An epoch has {len(self._rows[0])} rows for {self._samples} samples.",
            abs(gap),
        )


def _batch_sets(ranks: list[EpochHashes]) -> set[bytes]:
    return {np.sort(part).tobytes() for record in ranks for part in np.split(record.rows, np.cumsum(record.sizes)[:-1])}


def _same_labels(first: list[EpochHashes], second: list[EpochHashes]) -> bool:
    """Return whether two epochs have the same order of labels, which shows even when rows are augmented."""
    left, right = first[0].classes, second[0].classes
    if left is None or right is None or not np.array_equal(left, right):
        return False
    return bool(len(left) - np.unique(left, return_counts=True)[1].max(initial=0) >= 20)
