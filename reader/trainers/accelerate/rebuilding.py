"""Builds our loader from the arguments with which Accelerate would build PyTorch's."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import torch
from accelerate import DistributedType, PartialState
from accelerate.data_loader import BatchSamplerShard, SkipBatchSampler

from reader.trainers.accelerate.shares import UnpaddedShard


class Tagged(float):
    """A loader's `timeout`, which also says whose it is."""

    loader: Any

    def __new__(cls, seconds: float, loader: Any) -> Self:
        tagged = super().__new__(cls, seconds)
        tagged.loader = loader
        return tagged

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def skipped_batches(arguments: Mapping[str, Any]) -> int | None:
    """How many `skip_first_batches` asks to leave out, if these arguments are its own."""
    samplers = arguments.get("batch_sampler"), arguments.get("sampler")
    counts = (sampler.skip_batches for sampler in samplers if isinstance(sampler, SkipBatchSampler))
    return next(counts, arguments.get("skip_batches"))


def rebuilt(dataset: Any, arguments: Mapping[str, Any]) -> Any:
    """A copy of the loader that has this rank's share, or what `skip_first_batches` leaves of it."""
    origin = arguments["timeout"].loader
    if (skipped := skipped_batches(arguments)) is not None:
        return _Rest(origin, skipped, {**arguments, "timeout": float(arguments["timeout"])})
    loader, changes = copy.copy(origin), {"dataset": dataset}
    for name in ("sampler", "batch_sampler"):
        if isinstance(shard := arguments.get(name), BatchSamplerShard):
            changes |= {name: _unpadded(shard), "_has_own_order": True}
    if (size := arguments.get("batch_size", origin.batch_size)) != origin.batch_size:  # By `split_batches`.
        changes |= {
            "batch_size": size,
            "batch_sampler": type(origin.batch_sampler)(origin.sampler, size, origin.drop_last),
        }
    vars(loader).update(changes)  # PyTorch refuses to set these on a loader that is built.
    return loader


def _unpadded(shard: Any) -> Any:
    needs_one_shape = PartialState().distributed_type == DistributedType.XLA
    if shard.drop_last or not shard.even_batches or needs_one_shape:
        return shard
    return UnpaddedShard(shard.batch_sampler, shard.num_processes, shard.process_index, shard.split_batches)


class _Rest(torch.utils.data.DataLoader):  # type: ignore[misc]
    """The next pass of a loader that was not prepared, without its first batches."""

    def __init__(self, origin: Any, skipped: int, arguments: Mapping[str, Any]) -> None:
        super().__init__(origin.dataset, **arguments)
        self._origin, self._skipped = origin, skipped

    def __iter__(self) -> Any:
        self._origin._skip(self._skipped)
        return iter(self._origin)
