"""What a loader was seen to serve."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.testing.harness.case import Case
from reader.testing.harness.defects import Defect

Ids = NDArray[np.int64]


@dataclass
class EpochRecord:
    """One rank's pass over one epoch."""

    sizes: list[int]
    ids: Ids
    """Of every row in order; -1 where a row is no sample's."""
    noise: NDArray[Any] | None = None
    length: int | None = None
    """What `len` said beforehand."""
    capabilities: set[str] = field(default_factory=set)
    """Whether it is on the "gpu", and whether its labels are "one_hot"."""
    alignment_defect: Defect | None = None
    value_defect: Defect | None = None
    sequence_defect: str = ""
    """Each describes the first such row or sequence, if there was one."""
    lengths: list[list[int]] = field(default_factory=list)
    """Of each minibatch's sequences. `ids` and `sizes` then count sequences."""

    @cached_property
    def batches(self) -> list[list[int]]:
        ids = self.ids.tolist()
        return [ids[start:stop] for start, stop in itertools.pairwise([0, *itertools.accumulate(self.sizes)])]


class Trace:
    """Consecutive epochs of one case, each with a pass for each rank."""

    per_rank = False
    """Whether `case.batch_size` counts the rows of one rank."""
    cuts_at_sweeps = True
    """Whether a minibatch must stop at a sweep's end, and not only may."""

    def __init__(self, case: Case, epochs: list[list[EpochRecord]]) -> None:
        self.case, self._epochs = case, epochs

    @property
    def epochs(self) -> list[list[EpochRecord]]:
        return self._epochs

    @property
    def global_batch_size(self) -> int:
        return self.case.batch_size * (self.case.world_size if self.per_rank else 1)

    def passes(self) -> list[tuple[str, EpochRecord]]:
        """Each with words that name it."""
        ranked = self.case.world_size > 1
        return [
            (f"epoch {epoch}" + (f" on rank {rank}" if ranked else ""), record)
            for epoch, ranks in enumerate(self.epochs, self.case.epoch)
            for rank, record in enumerate(ranks)
        ]

    @cached_property
    def epoch_ids(self) -> list[Ids]:
        """Over all ranks."""
        return [np.concatenate([record.ids for record in ranks]) for ranks in self.epochs]
