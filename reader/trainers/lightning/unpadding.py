"""Takes out the rows that a `DistributedSampler` repeats to make its ranks equally long."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import BatchSampler


class UnpaddedBatchSampler(BatchSampler):  # type: ignore[misc]
    """As many batches as on the other ranks. Where the last would be too short, it takes a row from the one before."""

    @property
    def is_padded(self) -> bool:
        sampler = self.sampler
        return bool(sampler.rank + (len(sampler) - 1) * sampler.num_replicas >= len(sampler.dataset))

    @property
    def ends_with_filler(self) -> bool:
        """Whether there is no row to take, so that the last batch is only the repeated one."""
        return self.is_padded and 1 in (self.batch_size, len(self.sampler))

    def __iter__(self) -> Iterator[list[Any]]:
        batches: Iterable[list[Any]] = super().__iter__()
        if self.is_padded and not self.ends_with_filler:
            *others, last = batches
            last.pop()
            # Batch normalisation refuses a single row.
            if not last or (len(last) == 1 and others and len(others[-1]) > 2):
                last.insert(0, others[-1].pop())
            batches = [*others, last]
        return iter(batches)
