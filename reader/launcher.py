"""Which rank this process is, according to whatever started it."""

import os
import sys
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from reader.batching.schedule import Rank
from reader.errors import ArgumentError
from reader.support.arguments import whole_number
from reader.support.forks import PerProcess

RankOption: TypeAlias = Rank | Literal["auto"] | None

# torchrun and Ray's torch back end; Open MPI; MPICH and Intel MPI; srun.
# SLURM_NTASKS is passed over: a batch script has it set even when it runs a single process.
_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def checked_rank(shard: object) -> Rank:
    """The rank for a `shard` argument of (rank, ranks)."""
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ArgumentError(f"shard={shard!r} must be (rank, ranks) or 'auto'.")
    ranks = whole_number("shard: ranks", shard[1], 1)
    return Rank(whole_number("shard: rank", shard[0], 0, ranks - 1), ranks)


class Launcher:
    """Settles the rank when a loop starts, since a process may join its group after the reader is built."""

    def __init__(self) -> None:
        self._from_environment = PerProcess[Rank]()

    def resolve(self, asked: RankOption) -> Rank:
        if isinstance(asked, Rank):
            return asked
        found = self._ask()
        if asked is None and found.total > 1:
            raise ArgumentError(
                f"This is rank {found.number} of {found.total}, but shard is unset. Pass shard='auto' to give each "
                "rank its share (minibatch_size is then the total over all ranks), or shard=(0, 1) to read "
                "everything on every rank."
            )
        return found

    def _ask(self) -> Rank:
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            return Rank(distributed.get_rank(), distributed.get_world_size())
        if (context := _ray_context()) and context.get_world_size() > 1:
            return Rank(context.get_world_rank(), context.get_world_size())
        if (jax := sys.modules.get("jax")) and jax.distributed.is_initialized():
            return Rank(jax.process_index(), jax.process_count())
        # Once a process, since it takes as long as a small epoch does.
        return self._from_environment.get(_environment_rank)


def _ray_context() -> Any:
    """In a Ray Train worker. Only its torch back end sets the usual variables."""
    if train := sys.modules.get("ray.train"):
        with suppress(RuntimeError):  # This is the driver, or another kind of worker.
            return train.get_context()
    return None


def local_rank() -> int | None:
    """This process's number on its own machine."""
    names = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
    return next((int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()), None)


def _environment_rank() -> Rank:
    for rank_name, ranks_name in _VARIABLES:
        if (ranks := os.environ.get(ranks_name)) and (rank := os.environ.get(rank_name)):
            if not (rank.isdecimal() and ranks.isdecimal() and int(rank) < int(ranks)):
                raise ArgumentError(f"The environment's {rank_name}={rank} and {ranks_name}={ranks} name no rank.")
            return Rank(int(rank), int(ranks))
    return Rank()
