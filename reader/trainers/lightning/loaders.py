"""One interface to a `DataReader` and a `DataLoader`, for Lightning's loops."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import torch
from torch.utils.data import BatchSampler, DistributedSampler

from reader.errors import ArgumentError, StateError
from reader.torch.loader import DataLoader
from reader.torch.randomness import draw_loader_seed, samplers_of
from reader.trainers.lightning.unpadding import UnpaddedBatchSampler

State: TypeAlias = dict[str, Any]


class Adapter(ABC):
    """The methods' defaults suit a loader whose state is the same on every rank."""

    def __init__(self, loader: Any, trainer: Any) -> None:
        self.loader, self._trainer = loader, trainer
        self.seeds: list[int] = []
        """One for each rank, unless the loader has its own."""

    def start(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    @abstractmethod
    def resume(self, saved: Mapping[str, Any]) -> None:
        """Go on in the middle of the saved epoch."""

    @abstractmethod
    def resume_at(self, epoch: int, saved: Mapping[str, Any] | None) -> None:
        """Go on at the start of an epoch, where the data and the number of ranks may have changed."""

    @abstractmethod
    def steps(self, epoch: int, done: int) -> float:
        """The length of the epoch that is about to be served, of which `done` steps lie behind."""

    def steps_in(self, epoch: int) -> float:
        """The length of any whole epoch."""
        return _length(self.loader)

    def steps_to_evaluate(self) -> float:
        return _length(self.loader)

    def is_filler(self, step: int) -> bool:
        """Whether this step only keeps the ranks level, with a row that another rank has too."""
        return False

    @abstractmethod
    def snapshot(self) -> Callable[[], State]:
        """A function that later gives the present state. It is taken at every step."""

    def for_all_ranks(self, state: State) -> State:
        """What the checkpoint holds. Only rank 0 writes one."""
        return state


class ReaderAdapter(Adapter):
    """Also for a reader's `tuples()`."""

    def __init__(self, loader: Any, trainer: Any) -> None:
        super().__init__(loader.sampler, trainer)

    def start(self, epoch: int) -> None:
        self.loader._cursor.rewind(epoch)

    def resume(self, saved: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(saved)

    def resume_at(self, epoch: int, saved: Mapping[str, Any] | None) -> None:
        self.start(epoch)

    def steps(self, epoch: int, done: int) -> float:
        cursor = self.loader._cursor
        if not done or cursor.epoch != epoch:  # Beside a longer loader, Lightning runs through several of its epochs.
            return len(self.loader)
        return done + sum(int(run.steps) for run in cursor.schedule.runs(epoch, cursor.position))

    def steps_in(self, epoch: int) -> float:
        return int(self.loader._cursor.schedule.steps(epoch))

    def snapshot(self) -> Callable[[], State]:
        return partial(self.loader._checkpoints.save, self.loader._cursor.state())


class DataLoaderAdapter(Adapter):
    def __init__(self, loader: Any, trainer: Any) -> None:
        super().__init__(loader, trainer)
        seeds = _from_each_rank(draw_loader_seed(loader))
        # Ranks that split one order must draw it alike.
        is_split = any(isinstance(sampler, DistributedSampler) for sampler in samplers_of(loader))
        self.seeds = seeds[:1] * len(seeds) if is_split else seeds
        batches = loader.batch_sampler
        is_lightnings = trainer._accelerator_connector.use_distributed_sampler and is_split
        if is_lightnings and type(batches) is BatchSampler and not batches.drop_last:
            vars(loader)["batch_sampler"] = UnpaddedBatchSampler(batches.sampler, batches.batch_size, False)

    def start(self, epoch: int) -> None:
        self.loader._start_at(self.seeds[self._trainer.global_rank], epoch)

    def resume(self, saved: Mapping[str, Any]) -> None:
        rank = self._trainer.global_rank
        if len(saved["seeds"]) != len(self.seeds):
            raise StateError(
                f"The checkpoint is from the middle of an epoch on {len(saved['seeds'])} rank(s), and there are "
                f"{len(self.seeds)} now. Resume on as many, or from a checkpoint at the end of an epoch."
            )
        self.seeds[:] = saved["seeds"]
        if rank == 0 or saved["other_ranks"]:
            self.loader.load_state_dict([saved, *saved["other_ranks"]][rank])
        else:
            self.start(saved["random"]["epoch"])
            self.loader._skip(saved["pass"]["batches"] if saved["pass"] else 0)

    def resume_at(self, epoch: int, saved: Mapping[str, Any] | None) -> None:
        if saved and len(saved.get("seeds", ())) == len(self.seeds):
            self.seeds[:] = saved["seeds"]
        self.start(epoch)

    def steps(self, epoch: int, done: int) -> float:
        return _length(self.loader)

    def steps_to_evaluate(self) -> float:
        batches = self.loader.batch_sampler
        if isinstance(batches, UnpaddedBatchSampler) and 0 < len(batches.sampler.dataset) < len(self.seeds):
            raise ArgumentError(
                f"{len(batches.sampler.dataset)} row(s) cannot be evaluated on {len(self.seeds)} ranks without "
                "counting some twice. Use fewer ranks, or a DataReader, whose shares may be empty."
            )
        return _length(self.loader)

    def is_filler(self, step: int) -> bool:
        return self._ends_with_filler() and step == len(self.loader) - 1

    def _ends_with_filler(self) -> bool:
        return getattr(self.loader.batch_sampler, "ends_with_filler", False)

    def snapshot(self) -> Callable[[], State]:
        return partial(dict, self.loader.state_dict())

    def for_all_ranks(self, state: State) -> State:
        # After an error the other ranks may never get here. They then resume by rank 0's count of batches.
        others = [] if sys.exception() else _from_each_rank(state)[1:]
        return {**state, "seeds": list(self.seeds), "other_ranks": others}


def is_ours(loader: object) -> bool:
    return _adapter_class(loader) is not None


def _adapter_class(loader: Any) -> type[Adapter] | None:
    if isinstance(loader, DataLoader):
        return DataLoaderAdapter if loader._has_state() else None
    # By its method, since importing the class would load Numba.
    return ReaderAdapter if hasattr(getattr(loader, "sampler", None), "StartMinibatchLoop") else None


def adapters(combined: Any, trainer: Any) -> dict[int, Adapter]:
    """For those in a `CombinedLoader` that are ours, by their index. They are made once for each trainer."""
    known: dict[int, Adapter] = getattr(combined, "_reader_adapters", {})
    loaders = {index: loader for index, loader in enumerate(combined.flattened) if is_ours(loader)}
    if getattr(combined, "_reader_owners", None) != (owners := [id(trainer), *map(id, loaders.values())]):
        known = {index: _adapter_class(loader)(loader, trainer) for index, loader in loaders.items()}  # type: ignore[misc]
        combined._reader_adapters, combined._reader_owners = known, owners
    return known


def epoch_to_serve(trainer: Any, epoch: int) -> int:
    """`overfit_batches` asks for the same batches each time."""
    return 0 if trainer.overfit_batches else epoch


def limited(steps: float, trainer: Any, stage: Any) -> Any:
    """What is left of so many steps under `limit_train_batches` and its like."""
    connector: Any = sys.modules[type(trainer._data_connector).__module__]
    return connector._parse_num_batches(stage, steps, getattr(trainer, f"limit_{stage.dataloader_prefix}_batches"))


def _length(loader: Any) -> float:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return float("inf")


def _from_each_rank(value: Any) -> list[Any]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return [value]
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values
