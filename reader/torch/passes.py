"""What the ways of going through a data set once have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from reader.execution.base import Executor, Inline
from reader.execution.processes import ProcessExecutor
from reader.torch.delivery import delivery
from reader.torch.randomness import EpochRandomness, Randomness
from reader.torch.worker import WorkerSetup
from reader.user_code.draws import SeededDraws


class Resources:
    """What a loader keeps between passes. A copy has only the seed and the epoch, if those were set."""

    def __init__(self, *epoch_key: int) -> None:
        self.randomness = EpochRandomness(*epoch_key) if epoch_key else Randomness()
        self.draws = SeededDraws()
        self.persistent: ProcessExecutor[Any, Any] | None = None
        self.idle_readers: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.randomness
        return Resources, (own.seed, own.epoch) if isinstance(own, EpochRandomness) else ()


class Workers:
    """The executor of one pass, and how far ahead it is to be kept."""

    def __init__(
        self, loader: Any, resources: Resources, task: Callable[[Any], Any], count: int, seed: int, first: int = 0
    ) -> None:
        """The worker of number `first` gets the first request."""
        self.executor: Executor[Any, Any] = Inline(task)
        self.depth: Callable[[], int] = lambda: 0
        self._persists = loader.persistent_workers and count == loader.num_workers
        if not count:
            return
        processes = resources.persistent if self._persists else None
        if processes is None:
            setup = WorkerSetup(loader.dataset, count, seed, loader.worker_init_fn)
            options = {"context": loader.multiprocessing_context, "timeout": loader.timeout}
            processes = ProcessExecutor(task, count, setup=setup, groups=loader.groups_batches, **options)
        processes.cancel(first)
        resources.persistent = processes if self._persists else resources.persistent
        ahead = count * (loader.prefetch_factor or 2)
        self.executor, self.depth = processes, lambda: ahead * processes.group

    def end(self) -> None:
        if not self._persists:
            self.executor.close()


class Progress(ABC):
    """How far a pass has come. It outlives the pass, and so holds no worker."""

    batches = 0

    def rows(self) -> int | None:
        """How many items the latest batch was made of, if that is known."""
        return None

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What a new pass needs to go on from here."""


class Pass(ABC):
    """One time through the data. After an error, the next call gives the next batch, as in PyTorch."""

    progress: Progress

    @abstractmethod
    def __init__(self, loader: Any, resources: Resources, saved: Mapping[str, Any] | None) -> None:
        """If this pass is resumed, `saved` is what `Progress.state` gave, or only its count of "batches"."""

    @abstractmethod
    def next(self) -> Any:
        """The next batch, or else END."""

    def delivery(self, loader: Any) -> Callable[[Any], Any] | None:
        """What is still to be done to each batch."""
        return delivery(loader)

    @abstractmethod
    def close(self) -> None: ...


END: Any = object()
