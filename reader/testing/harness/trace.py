"""This module holds the record of what a loader yielded."""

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
    """This records what one rank's loader yielded in one epoch."""

    sizes: list[int]
    ids: Ids
    """These are the sample ids of all rows in order, with -1 for a row that matches no sample."""
    noise: NDArray[Any] | None = None
    length: int | None = None
    """This is what `len(loader)` returned before the epoch."""
    capabilities: set[str] = field(default_factory=set)
    """This holds "gpu" if the features were on a GPU, and "one_hot" if the labels were one-hot."""
    alignment_defect: Defect | None = None
    value_defect: Defect | None = None
    sequence_defect: str = ""
    """Each of these three fields describes the first defect of its type, if there was one."""
    lengths: list[list[int]] = field(default_factory=list)
    """These are the lengths of each minibatch's sequences. With sequences, `ids` and `sizes` count those."""

    @cached_property
    def batches(self) -> list[list[int]]:
        """Return the sample ids of each minibatch."""
        ids = self.ids.tolist()
        return [ids[start:stop] for start, stop in itertools.pairwise([0, *itertools.accumulate(self.sizes)])]


class Trace:
    """A trace holds consecutive epochs of one case, with a record for each rank in each epoch."""

    per_rank = False
    """This is true if `case.batch_size` counts the rows of one rank, and false if it counts all ranks' rows."""
    cuts_at_sweeps = True
    """This is true if a minibatch must stop at the end of a sweep, and false if it may run on."""
    allow: frozenset[str] = frozenset()
    """These are the designs that the user has declared."""

    def __init__(self, case: Case, epochs: list[list[EpochRecord]]) -> None:
        self.case, self._epochs = case, epochs

    @property
    def epochs(self) -> list[list[EpochRecord]]:
        return self._epochs

    @property
    def global_batch_size(self) -> int:
        return self.case.batch_size * (self.case.world_size if self.per_rank else 1)

    @property
    def draws_with_replacement(self) -> bool:
        return "replacement" in self.allow and self.case.shuffle

    @property
    def has_fresh_epochs(self) -> bool:
        return "fresh_epochs" in self.allow and self.case.epoch_size is not None

    @property
    def parts(self) -> int:
        """Return how many workers may each cut their own share into minibatches, or 0 if none may."""
        return self.case.num_workers if "worker_order" in self.allow else 0

    def passes(self) -> list[tuple[str, EpochRecord]]:
        """Return every record with a label for messages, such as "epoch 1 on rank 0"."""
        ranked = self.case.world_size > 1
        return [
            (f"epoch {epoch}" + (f" on rank {rank}" if ranked else ""), record)
            for epoch, ranks in enumerate(self.epochs, self.case.epoch)
            for rank, record in enumerate(ranks)
        ]

    @cached_property
    def epoch_ids(self) -> list[Ids]:
        """Return each epoch's sample ids, joined over all ranks."""
        return [np.concatenate([record.ids for record in ranks]) for ranks in self.epochs]
