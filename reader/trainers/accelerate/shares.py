"""Deals batches to the ranks as Accelerate does, but with no row repeated at the end of an epoch."""

import itertools
from collections.abc import Iterator
from typing import Any

from accelerate.data_loader import BatchSamplerShard
from torch.utils.data import BatchSampler


class UnpaddedShard(BatchSamplerShard):  # type: ignore[misc]
    """Where the last step lacks batches, those before it are split. The rows keep their order over the ranks."""

    is_in_use = False
    """Whether this process has one, and its ranks may so hold unequal numbers of rows."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.fillers = 0
        """How many ranks end with a repeated batch, since there were too few rows to split. They are the last."""
        UnpaddedShard.is_in_use = True

    def __iter__(self) -> Iterator[Any]:
        ranks, batches = self.num_processes, self._batches()
        step = list(itertools.islice(batches, ranks))
        while len(following := list(itertools.islice(batches, ranks))) == ranks:
            yield step[self.process_index]
            step = following
        last = step + following
        wanted = len(last) + -len(last) % ranks
        if type(self.batch_sampler) is BatchSampler:
            last = _evened(last, wanted, ranks)
        while len(last) < wanted and (splittable := [i for i, batch in enumerate(last) if len(batch) > 1]):
            # The largest of the last step, and failing that of the step before.
            index = max(splittable, key=lambda i: (i >= wanted - ranks, len(last[i]), i))
            batch = last[index]
            last[index : index + 1] = batch[: (len(batch) + 1) // 2], batch[(len(batch) + 1) // 2 :]
        self.fillers = wanted - len(last)
        yield from (last + last[-1:] * self.fillers)[self.process_index :: ranks]

    def _batches(self) -> Iterator[list[Any]]:
        for batch in map(list, self.batch_sampler):
            size = self.batch_size // self.num_processes if self.split_batches else len(batch) or 1
            yield from (batch[start : start + size] for start in range(0, len(batch) or 1, size))


def _evened(batches: list[list[Any]], wanted: int, ranks: int) -> list[list[Any]]:
    """Spreads the last step's rows over the ranks, or the last two steps' if a batch would have one row.

    Batch normalisation refuses a single row.
    """
    kept = wanted - ranks if sum(map(len, batches[wanted - ranks :])) >= 2 * ranks else 0
    rows, count = [row for batch in batches[kept:] for row in batch], wanted - kept
    pieces = (rows[-(-len(rows) * i // count) : -(-len(rows) * (i + 1) // count)] for i in range(count))
    return batches[:kept] + [piece for piece in pieces if piece]
