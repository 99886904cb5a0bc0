"""A pass over a map-style data set, in the order of the loader's sampler."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from reader.execution.base import Executor, prefetched
from reader.torch import collate
from reader.torch.passes import END, Pass, Resources, Workers
from reader.torch.randomness import samplers_of
from reader.torch.sampling import Keys, Sampling
from reader.user_code.draws import Purpose, Reseed, SeededDraws
from reader.user_code.generators import mixed
from reader.user_code.items import all_items, blame, unwrapped

Request = tuple[Any, int, int]
"""A batch's keys, the position of the first, and the pass's seed."""


class ReadBatch:
    """The task that reads and collates one batch."""

    def __init__(self, loader: Any, draws: SeededDraws) -> None:
        self._dataset, self._is_batched, self._draws = loader.dataset, loader.batch_sampler is not None, draws
        self._collate = collate.quickened(loader.collate_fn)
        self._is_default = collate.is_default(self._collate)
        self._draws.follow(loader.dataset, loader.collate_fn)

    def __call__(self, request: Request) -> Any:
        keys, position, seed = request
        dataset, keys = unwrapped(self._dataset, keys) if self._is_batched else (self._dataset, keys)
        if type(dataset) is TensorDataset and self._is_default and (rows := _selected(dataset, keys)):
            return rows
        return self._draws.run(partial(self._read, dataset, keys, position), seed)

    def _read(self, dataset: Any, keys: Any, position: int, reseed: Reseed) -> Any:
        if not self._is_batched:
            (items,) = all_items(dataset, [keys], position, reseed)
        elif read_all := getattr(dataset, "__getitems__", None):
            items = _called(read_all, keys, keys, Purpose.ITEM, position, reseed)
        else:
            items = all_items(dataset, keys, position, reseed)
        return _called(self._collate, items, keys, Purpose.COLLATE, position, None if self._is_default else reseed)


def _called(
    function: Callable[[Any], Any], argument: Any, keys: Any, purpose: int, position: int, reseed: Reseed
) -> Any:
    if reseed:
        reseed(purpose, position)
    try:
        return function(argument)
    except Exception as error:
        blame(error, f"the items {str(keys)[:200]}" + ", in collate_fn" * (purpose == Purpose.COLLATE), position)
        raise


def _selected(dataset: Any, keys: Any) -> list[Any] | None:
    """The batch of a `TensorDataset`, with one call for each tensor. None for keys or tensors that are unusual."""
    if type(keys) is not list or set(map(type, keys)) != {int} or min(keys) < 0 or max(keys) >= len(dataset):
        return None
    if not all(
        type(tensor) is torch.Tensor and tensor.layout is torch.strided and tensor.is_cpu for tensor in dataset.tensors
    ):
        return None
    indices = torch.from_numpy(np.array(keys, np.int64))
    return [tensor.index_select(0, indices) for tensor in dataset.tensors]


class MapPass(Pass):
    def __init__(self, loader: Any, resources: Resources, saved: Mapping[str, Any] | None) -> None:
        sampling = Sampling(loader, resources.randomness, saved)
        self.progress = self._progress = sampling.progress
        self._workers = self._open(loader, resources, sampling.seed)
        # Ranks that share a seed must not share their draws.
        seed = mixed(sampling.seed, _rank(loader))
        self._coming = prefetched(_submitted(sampling.coming, self._workers.executor, seed), self._workers.depth)
        if loader.num_workers:  # They start at once, as PyTorch's do.
            self._coming = itertools.chain(list(itertools.islice(self._coming, 1)), self._coming)

    def _open(self, loader: Any, resources: Resources, seed: int) -> Workers:
        return Workers(loader, resources, ReadBatch(loader, resources.draws), loader.num_workers, seed)

    def next(self) -> Any:
        keys, result = next(self._coming, (END, None))
        if result is None:
            return END
        self._progress.note(keys)
        return result()

    def close(self) -> None:
        self._coming = iter(())
        self._workers.end()


def _submitted(
    coming: Iterator[Keys], executor: Executor[Request, Any], seed: int
) -> Iterator[tuple[Keys, Callable[[], Any]]]:
    for keys in coming:
        yield keys, executor.submit((keys.keys, keys.position, seed))


def _rank(loader: Any) -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return next((s.rank for s in samplers_of(loader) if type(getattr(s, "rank", None)) is int), 0)
