"""This module reads what a loader declares of itself, so that a design is not taken for a fault.

It knows PyTorch's loaders and ours by their attributes, and imports neither.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reader.context import BlockContext
from reader.testing.common.loaders import length_of

Indices = NDArray[np.int64]
# The `len` of any other sampler may plan an epoch, and draw to do so.
_LIBRARIES = ("torch.", "lightning", "pytorch_lightning.", "accelerate.", "reader.", "builtins")
_RANDOM_SAMPLERS = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")


@dataclasses.dataclass(frozen=True)
class Design:
    """What a loader is meant to do. The defaults describe one that tells nothing."""

    name: str = "loader"
    samples: int | None = None
    """The data set's length."""
    chosen: int | None = None
    """How many of its rows the sampler was told to draw from, if it has a list of them or of their weights."""
    weights: int | None = None
    """How many weights the sampler has."""
    origin: tuple[int, int] | None = None
    """The id and the length of the data set that the indices point into, beneath any subsets."""
    shuffles: bool | None = None
    has_set_epoch: bool = False
    replacement: bool = False
    """Whether an epoch may hold a row twice."""
    partial: bool = False
    """Whether an epoch is meant to hold only some of the rows."""
    share: tuple[int, int] = (0, 1)
    """The rank that it reads for, and the number of ranks."""
    marks_padding: bool = False
    """Whether a trainer knows which rows only keep the ranks level."""
    stream_workers: int | None = None
    """For an iterable data set, the number of workers that each have a copy."""
    steps: int | None = None
    """How many minibatches a pass has, if that can be asked with no effect."""

    @property
    def population(self) -> int | None:
        return self.chosen or self.samples


def is_a(value: object, *names: str) -> bool:
    """Return whether the value's class, or any base of it, has one of these names."""
    return any(kind.__name__ in names for kind in type(value).__mro__)


def describe(loader: Any) -> Design:
    """Describe a loader that has begun a pass."""
    if is_a(loader, "DataReader") and hasattr(loader, "_cursor"):
        return _describe_reader(loader)
    if is_a(loader, "DataLoader") and hasattr(loader, "_index_sampler"):
        return _describe_stream(loader) if is_a(loader.dataset, "IterableDataset") else _describe_sampled(loader)
    return Design(type(loader).__name__, has_set_epoch=hasattr(loader, "set_epoch"))


def inner_loader(loader: Any) -> Any:
    """Return the loader behind one of Accelerate's or behind `DataReader.tuples`, which pass on each minibatch."""
    if is_a(loader, "DataLoaderAdapter"):
        return loader.base_dataloader
    return getattr(loader, "_reader", loader) if is_a(loader, "Tuples") else loader


def data_of(loader: Any) -> Any:
    """Return the data set or the source that a loader reads, or else the loader."""
    return getattr(loader, "source" if is_a(loader, "DataReader") else "dataset", loader)


def beneath_subsets(data: Any) -> tuple[tuple[int, int], Callable[[Indices], Indices]]:
    """Return the origin of a data set's rows, and the function from its indices to those of the origin."""
    if is_a(data, "_View"):
        origin, onward = beneath_subsets(data._base)
        return origin, lambda ids: onward(data._in_base(BlockContext(ids, ids, 0, ())).ids)
    if is_a(data, "Subset") and hasattr(data, "indices"):
        table = np.asarray(data.indices)
        # A subset that oversamples has more rows than it reaches, and so is an origin itself.
        if table.dtype.kind in "iu" and len(np.unique(table)) == len(table) == len(data):
            origin, onward = beneath_subsets(data.dataset)
            return origin, lambda ids: onward(table[ids].astype(np.int64))
    return (id(data), length_of(data) or 0), lambda ids: ids


def _describe_reader(reader: Any) -> Design:
    order, cursor, samples = reader._pipeline.timeline.order, reader._cursor, len(reader.source)
    mode, sized = reader._options["minibatch_mode"], cursor.epoch_size < 2**62 - 1
    return Design(
        f"DataReader of {samples:,} rows",
        samples,
        shuffles=order.reshuffles,
        has_set_epoch=True,
        # An epoch that spans two sweeps holds some rows of each.
        replacement=not order.permutes or mode == "full" or (sized and samples % cursor.epoch_size > 0),
        partial=sized or (mode == "drop" and reader.source.schema.has_sequences),
        share=(cursor._reading.rank.number, cursor._reading.rank.total),
        steps=cursor.schedule.steps(cursor._reading.number),
    )


def _describe_stream(loader: Any) -> Design:
    data, share = loader.dataset, _share_of([loader.dataset])
    inner = data.dataset if is_a(data, "IterableDatasetShard") else data
    return Design(
        f"DataLoader of {type(inner).__name__}",
        has_set_epoch=hasattr(inner, "set_epoch"),
        share=share,
        marks_padding=inner is not data,
        stream_workers=loader.num_workers,
    )


def _describe_sampled(loader: Any) -> Design:
    samplers, samples = list(_samplers(loader._index_sampler)), length_of(loader.dataset)
    inner, kind = samplers[-1], type(loader.dataset).__name__
    weights, listed = getattr(inner, "weights", None), getattr(inner, "indices", inner)
    chosen = len(listed) if isinstance(listed, list | tuple | range) or hasattr(listed, "shape") else None
    if is_a(inner, "WeightedRandomSampler"):
        chosen = int((inner.weights > 0).sum())
    is_random = is_a(inner, *_RANDOM_SAMPLERS)
    draws, population = getattr(inner, "num_samples", None) if is_random else None, chosen or samples or 0
    flags = [flag for sampler in samplers if isinstance(flag := getattr(sampler, "shuffle", None), bool)]
    is_fixed = bool(flags) or is_a(inner, "SequentialSampler", "list", "tuple", "range")
    return Design(
        f"DataLoader of {samples or 0:,} rows" + ("" if kind.startswith("_") else f" ({kind})"),
        samples,
        chosen,
        inner.weights.numel() if is_a(inner, "WeightedRandomSampler") else None,
        shuffles=True if is_random or any(flags) else False if is_fixed else None,
        has_set_epoch=any(hasattr(sampler, "set_epoch") for sampler in samplers),
        replacement=bool(getattr(inner, "replacement", isinstance(weights, Sized))) or (draws or 0) > population,
        partial=draws is not None and draws < population,
        share=_share_of(samplers),
        marks_padding=any(is_a(sampler, "BatchSamplerShard", "UnpaddedBatchSampler") for sampler in samplers),
        steps=length_of(samplers[0]) if all(type(s).__module__.startswith(_LIBRARIES) for s in samplers) else None,
    )


def _samplers(sampler: Any) -> Iterator[Any]:
    """Yield a sampler and each that it wraps. Lightning's wrapper keeps its own behind a data set."""
    for _ in range(8):
        yield sampler
        holders = (sampler, "batch_sampler"), (sampler, "sampler"), (getattr(sampler, "dataset", None), "_sampler")
        wrapped = (getattr(holder, name, None) for holder, name in holders)
        if (sampler := next((inner for inner in wrapped if hasattr(inner, "__iter__")), None)) is None:
            return


def _share_of(holders: list[Any]) -> tuple[int, int]:
    for holder in holders:
        for names in (("rank", "num_replicas"), ("process_index", "num_processes"), ("rank", "world_size")):
            rank, ranks = (getattr(holder, name, None) for name in names)
            if isinstance(rank, int) and isinstance(ranks, int):
                return rank, ranks
    return 0, 1
