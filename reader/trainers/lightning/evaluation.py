"""Starts our loaders for each run of validation or testing, and keeps a filler step out of its results."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from reader.torch.loader import DataLoader
from reader.trainers.lightning import batches
from reader.trainers.lightning.loaders import adapters, epoch_to_serve, limited


def reset(original: Callable[..., None], loop: Any) -> None:
    trainer, combined = loop.trainer, loop._combined_loader
    training = getattr(trainer.fit_loop._combined_loader, "flattened", ())
    # A loader has one position, and training may be in the middle of its epoch.
    shared = {id(loader) for loader in training if isinstance(loader, DataLoader)}
    combined.flattened = [copy.copy(loader) if id(loader) in shared else loader for loader in combined.flattened]
    for index, adapter in adapters(combined, trainer).items():
        adapter.start(epoch_to_serve(trainer, trainer.current_epoch))
        loop._max_batches[index] = limited(adapter.steps_to_evaluate(), trainer, loop._stage)
        # An interrupted run starts again from its first batch, so none may be counted as done.
        loop.batch_progress.reset_on_run()
    original(loop)


def step(original: Callable[..., None], loop: Any, batch: Any, index: int, loader_index: int, *rest: Any) -> None:
    """A filler is left out, unless the steps have collectives, which the other ranks would wait in for ever."""
    adapter = adapters(loop._combined_loader, loop.trainer).get(loader_index)
    if adapter is not None and adapter.is_filler(index):
        if loop._reader_has_collectives:
            with batches.unweighted():
                original(loop, batch, index, loader_index, *rest)
        return
    is_before_filler = adapter is not None and adapter.is_filler(index + 1)
    count = _collectives() if is_before_filler else 0
    original(loop, batch, index, loader_index, *rest)
    if is_before_filler:
        loop._reader_has_collectives = _collectives() > count


def _collectives() -> int:
    """How many this process has joined so far."""
    return int(torch.distributed.group.WORLD._get_sequence_number_for_group())
