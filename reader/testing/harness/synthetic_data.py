"""This module generates test data in which every row and every label encodes its sample's id."""

import functools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.harness.case import Case

FEATURE_COUNT, TIME_COLUMN = 5, 3
_LENGTHS = (3, 1, 2, 1, 5, 1, 2, 9, 1, 4, 2)
# Digits below 128 survive even bfloat16.
_DIGIT_WEIGHTS = np.array([1, 128, 128**2])


@functools.lru_cache(maxsize=256)
def expected_features(samples: int) -> NDArray[np.float32]:
    """Return rows that hold three digits of the id, then two values that need all of float32's precision."""
    ids = np.arange(samples)[:, None]
    precise = ((ids + 1) * np.array([0x9E3779B1, 0x85EBCA6B]) % 2**23 | 1) / 2**23 + 1
    features = np.hstack([ids // _DIGIT_WEIGHTS % 128, precise * [1, -512]]).astype(np.float32)
    features.flags.writeable = False
    return features


def originals(case: Case) -> NDArray[np.int64]:
    """Return, for each row, the first row that has the same features."""
    ids = np.arange(case.samples)
    return np.where(ids % 2, 0, ids) if case.duplicates else ids


def features_of(case: Case) -> NDArray[np.float32]:
    features = expected_features(case.samples)
    return features[originals(case)] if case.duplicates else features


def sequence_length(sequence: int) -> int:
    return _LENGTHS[sequence % len(_LENGTHS)]


def feature_ids(rows: NDArray[Any]) -> NDArray[np.float64]:
    ids: NDArray[np.float64] = rows[:, :3].astype(np.float64) @ _DIGIT_WEIGHTS
    return ids


@dataclass(frozen=True)
class InjectedFault:
    """This makes the dataset raise `kind` when `sample` is read.

    The read may happen in another process, so files carry the signals. The dataset creates `raised_file` when it
    raises, and does not raise while `disabled_file` exists.
    """

    sample: int
    kind: type[Exception]
    raised_file: Path
    disabled_file: Path


class SyntheticDataset:
    """This is a map-style dataset, in which `dataset[i]` is (row, label)."""

    def __init__(
        self, features: NDArray[Any], labels: NDArray[Any], fault: InjectedFault | None, *, jitter: bool
    ) -> None:
        self._features, self._labels, self._fault, self._jitter = features, labels, fault, jitter

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        if self._fault or self._jitter:
            for sample in np.ravel(np.arange(len(self))[index]):
                if self._fault and sample == self._fault.sample and not self._fault.disabled_file.exists():
                    self._fault.raised_file.touch()
                    raise self._fault.kind(f"sample {sample} cannot be read (on purpose)")
                if self._jitter and sample % 4 == 0:
                    # Lets workers overtake each other, and switch in the middle of a minibatch.
                    time.sleep(0.002)
        return self._features[index].copy(), self._labels[index].copy()

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return (self[index] for index in range(len(self)))


class SyntheticData:
    """This holds a private copy of one case's data, in each form that a factory can ask for."""

    def __init__(self, case: Case, folder: Path, fault: InjectedFault | None = None) -> None:
        self._case, self._folder = case, folder
        self.features = features_of(case).copy()
        self.labels = np.arange(case.samples, dtype=np.int64) + case.first_label
        jitter = case.num_workers > 1 and case.samples < 30
        self.dataset = SyntheticDataset(self.features, self.labels, fault, jitter=jitter)

    @functools.cached_property
    def sequences(self) -> list[NDArray[np.float32]]:
        """Return sequences whose steps repeat their sample's row, with the step number from 1 in `TIME_COLUMN`."""
        lengths = np.resize(_LENGTHS, self._case.samples)
        samples, ends = self.features.repeat(lengths, 0), lengths.cumsum()
        samples[:, TIME_COLUMN] = np.arange(len(samples)) - (ends - lengths).repeat(lengths) + 1
        return np.split(samples, ends[:-1])

    @property
    def texts(self) -> list[str]:
        return [f"text {original}" for original in originals(self._case)]

    @property
    def path(self) -> str:
        path = self._folder / f"{self._name}.txt"
        if not path.exists():
            np.savetxt(draft := path.with_suffix(f".{os.getpid()}"), np.c_[self.labels, self.features], "%.17g")
            draft.replace(path)  # Other ranks may be writing it too.
        return str(path)

    @property
    def folder(self) -> Path:
        """Return a folder that all cases with this data and number of files share."""
        folder = self._folder / f"{self._name}_in_{self._case.file_count}_files"
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def _name(self) -> str:
        return f"samples_{self._case.samples}_{self._case.first_label}" + "_duplicates" * self._case.duplicates
