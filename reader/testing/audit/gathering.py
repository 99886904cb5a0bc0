"""This module exchanges what the ranks of `torch.distributed` have read.

It uses the group's store and no collective, so an audit that only some ranks run cannot hang the others.
"""

import collections
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

from reader.errors import WorkerError

Value = TypeVar("Value")

PATIENCE = 30.0
"""The seconds that a rank which has finished waits for another to begin."""
# A store takes values of up to 8 MiB.
_CHUNK = 1 << 22
_calls = collections.Counter[str]()


def process_group() -> tuple[int, int] | None:
    """Return this process's rank and the number of ranks, if it has joined a group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "is_initialized") and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def on_all_ranks(read: Callable[[], Value], site: str) -> list[Value]:
    """Call `read`, and return its result on each rank that does the same from this `site` in the code."""
    rank, ranks = process_group() or (0, 1)
    if ranks == 1:
        return [read()]
    store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
    _calls[site] += 1
    keys = [f"minibatch-reader/{site}/{_calls[site]}/{number}" for number in range(ranks)]
    store.set(f"{keys[rank]}/began", "")
    try:
        own = read()
    except BaseException as error:
        _put(store, keys[rank], WorkerError(f"The audit failed on rank {rank}: {error!r}"))
        raise
    _put(store, keys[rank], own)
    _wait_for(store, [f"{key}/began" for key in keys])
    present = [key for key in keys if store.check([f"{key}/began"])]
    results = [own if key == keys[rank] else _get(store, key) for key in present]
    for result in results:
        if isinstance(result, WorkerError):
            raise result
    # Rank 0 may hold the store, and so must outlast every reader.
    store.set(f"{keys[rank]}/done", "")
    if rank == 0 and _wait_for(store, [f"{key}/done" for key in present]) and len(present) == ranks:
        for key in keys:
            for chunk in range(int(store.get(key))):
                store.delete_key(f"{key}/{chunk}")
    return results


def _wait_for(store: Any, keys: list[str]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not (found := bool(store.check(keys))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def _put(store: Any, key: str, value: object) -> None:
    data = pickle.dumps(value)
    starts = range(0, len(data), _CHUNK)
    for chunk, start in enumerate(starts):
        store.set(f"{key}/{chunk}", data[start : start + _CHUNK])
    store.set(key, str(len(starts)))


def _get(store: Any, key: str) -> Any:
    """Wait for a rank that has begun, for as long as the group's timeout allows."""
    return pickle.loads(b"".join(store.get(f"{key}/{chunk}") for chunk in range(int(store.get(key)))))
