"""Makes one of our worker processes look like one of PyTorch's to the code that runs in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data._utils import worker as theirs

from reader.torch import collate
from reader.user_code.generators import global_generators

_asked: set[str] = set()


class WorkerInfo(theirs.WorkerInfo):  # type: ignore[misc]
    """Notes which fields were read, since a data set that reads neither of two cannot be splitting its work."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        _asked.add(name)
        return super().__getattribute__(name)


def knows_its_share() -> bool:
    """Whether any code in this process has asked which worker it is."""
    return not _asked.isdisjoint({"id", "num_workers"})


@dataclass(frozen=True)
class WorkerSetup:
    """Is called in each worker, with its number, before its first request."""

    dataset: Any
    workers: int
    seed: int
    worker_init_fn: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        for generator in global_generators():
            generator.seed(self.seed + worker)
        theirs._worker_info = WorkerInfo(
            id=worker, num_workers=self.workers, seed=self.seed + worker, dataset=self.dataset
        )
        collate.use_in_this_worker()
        _asked.clear()
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
