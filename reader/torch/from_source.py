"""Passes over one of our sources, or over a data set with our transforms. They run on a `DataReader`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import RandomSampler, default_collate, default_convert

from reader import sources
from reader.data_reader import DataReader
from reader.errors import StateError
from reader.minibatch import Minibatch
from reader.sources.base import Medium
from reader.sources.custom import as_source
from reader.torch.delivery import gpu_of
from reader.torch.map_style import MapPass, Request
from reader.torch.passes import END, Pass, Progress, Resources, Workers
from reader.torch.randomness import draw_seed


def _open_reader(loader: Any, *, prefetches: bool) -> DataReader:
    dataset = loader.dataset
    source = sources.dataset(dataset) if hasattr(dataset, "__getitem__") else as_source(dataset)
    options: dict[str, Any] = {"num_workers": 0, "shuffle": False}
    if prefetches:
        # Our own code needs no processes, and chooses its threads.
        options = {"shuffle": isinstance(loader.sampler, RandomSampler)}
        options["minibatch_mode"] = "drop" if loader.drop_last else "partial"
        options["device"] = "cpu" if (gpu := gpu_of(loader)) is None else f"cuda:{gpu}"
        if loader.num_workers:
            options |= {"workers": "process", "persistent_workers": loader.persistent_workers}
            options |= {"num_workers": loader.num_workers} if source.access.medium is Medium.USER_CODE else {}
    size = loader.batch_size if prefetches else 1
    return DataReader(
        source, size, count="rows", transforms=loader._transforms, output="torch", shard=(0, 1), **options
    )


def _shaped_like_items(loader: Any, reader: DataReader) -> Callable[[Minibatch], Any]:
    """A data set of tuples gives lists, and one of single arrays gives tensors, as they do in PyTorch."""
    if hasattr(loader.dataset, "__getitem__") and not isinstance(first := loader.dataset[0], Mapping):
        return _as_list if isinstance(first, tuple) or len(reader.streams) > 1 else _only_stream
    return _unchanged


def _as_list(minibatch: Minibatch) -> Any:
    return list(minibatch.values())


def _only_stream(minibatch: Minibatch) -> Any:
    return minibatch["features"]


def _unchanged(minibatch: Minibatch) -> Any:
    return minibatch


class _Count(Progress):
    def __init__(self, sizes: list[int], batches: int) -> None:
        self.sizes, self.batches = sizes, batches

    def rows(self) -> int:
        length, size = self.sizes
        return min(size, length - (self.batches - 1) * size)

    def state(self) -> dict[str, Any]:
        return {"batches": self.batches, "sizes": self.sizes}


class ReaderPass(Pass):
    """An epoch of the reader's own order, with all its reading ahead. The pass's seed chooses which epoch."""

    def __init__(self, loader: Any, resources: Resources, saved: Mapping[str, Any] | None) -> None:
        self._idle = resources.idle_readers
        if self._idle:
            self._reader, self._shaped = self._idle.pop()
        else:
            self._reader = _open_reader(loader, prefetches=True)
            self._shaped = _shaped_like_items(loader, self._reader)
        rows, size = len(self._reader.source), loader.batch_size
        self.progress = _Count([rows, size], saved["batches"] if saved else 0)
        if saved and saved.get("sizes", [rows, size]) != [rows, size]:
            raise StateError(f"The state is of a loader whose length and batch size were {saved['sizes']}.")
        epoch = resources.randomness.call(partial(draw_seed, loader.generator)) % (2**62 // rows)
        self._reader.set_epoch(epoch)
        if saved and saved["batches"] < len(loader):
            self._reader.load_state_dict({**self._reader.state_dict(), "offset": saved["batches"] * size})
        self._coming = iter(self._reader) if self.progress.batches < len(loader) else iter(())

    def next(self) -> Any:
        minibatch = next(self._coming, END)
        if minibatch is END:
            return END
        self.progress.batches += 1
        return self._shaped(minibatch)

    def delivery(self, loader: Any) -> Callable[[Any], Any] | None:
        return super().delivery(loader) if self._reader.device == "cpu" else None

    def close(self) -> None:
        self._coming = iter(())
        self._idle[:] = [(self._reader, self._shaped)]


class _ReadRows:
    """The task that serves the rows which a sampler chose."""

    def __init__(self, loader: Any, reader: DataReader, shaped: Callable[[Minibatch], Any]) -> None:
        self._reader, self._shaped, self._is_batched = reader, shaped, loader.batch_sampler is not None
        self._collate = None if loader.collate_fn in (default_collate, default_convert) else loader.collate_fn

    def __call__(self, request: Request) -> Any:
        keys, position, seed = request
        ids = np.asarray(keys)
        minibatch = self._reader._rows_at(ids.reshape(-1), position, seed)
        if self._collate is None and ids.ndim:
            return self._shaped(minibatch)
        items = [self._shaped(minibatch.holding(_row(minibatch, row))) for row in range(minibatch.size)]
        if self._collate is None:
            return items[0]
        return self._collate(items if self._is_batched else self._shaped(minibatch) if ids.ndim else items[0])


def _row(minibatch: Minibatch, row: int) -> dict[str, Any]:
    offsets = {name.removesuffix("_offsets"): rows for name, rows in minibatch.items() if name.endswith("_offsets")}
    return {
        name: rows[offsets[name][row] : offsets[name][row + 1]] if name in offsets else rows[row]
        for name, rows in minibatch.items()
        if name.removesuffix("_offsets") not in offsets or name in offsets
    }


class SampledPass(MapPass):
    """A pass in the order of the user's sampler, or with the user's `collate_fn`."""

    def _open(self, loader: Any, resources: Resources, seed: int) -> Workers:
        if not resources.idle_readers:
            reader = _open_reader(loader, prefetches=False)
            resources.idle_readers.append((reader, _shaped_like_items(loader, reader)))
        return Workers(loader, resources, _ReadRows(loader, *resources.idle_readers[0]), loader.num_workers, seed)
