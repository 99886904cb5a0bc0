"""Starts our loaders for each run of validation or testing."""

from collections.abc import Callable
from typing import Any

from reader.trainers.lightning.loaders import adapters, epoch_to_serve, limited


def reset(original: Callable[..., None], loop: Any) -> None:
    trainer = loop.trainer
    for index, adapter in adapters(loop._combined_loader, trainer).items():
        adapter.start(epoch_to_serve(trainer, trainer.current_epoch))
        loop._max_batches[index] = limited(adapter.steps_to_evaluate(), trainer, loop._stage)
        # An interrupted run starts again from its first batch, so none may be counted as done.
        loop.batch_progress.reset_on_run()
    original(loop)
