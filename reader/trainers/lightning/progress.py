"""Corrects the counters that Lightning restores from a checkpoint, where it would resume at the wrong batch."""

from typing import Any


def is_mid_epoch(loop: Any) -> bool:
    """Whether the last epoch that was started has batches left."""
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    is_finished = batches.is_last_batch and batches.current.processed == batches.current.ready
    return epochs.ready == epochs.started and batches.current.ready > 0 and not is_finished


def reopen_epoch(loop: Any) -> None:
    """Lightning counts an epoch as over even if `max_steps`, `max_time` or `should_stop` cut it short."""
    for epochs in (loop.epoch_progress.current, loop.epoch_progress.total):
        epochs.processed = epochs.completed = epochs.started - 1
    loop.epoch_loop.batch_progress.is_last_batch = False
    loop.restarting = True


def close_epoch(loop: Any) -> None:
    """Stand before the next epoch. Only one that still owes its validation or its end is left to Lightning."""
    epochs, inner = loop.epoch_progress, loop.epoch_loop
    batches = inner.batch_progress
    in_last_batch = batches.total.completed < batches.total.processed
    if epochs.current.processed < epochs.current.started and batches.is_last_batch and not in_last_batch:
        return
    if in_last_batch:
        batches.increment_completed()
        inner._batches_that_stepped += 1
    for counts in (epochs.current, epochs.total):
        counts.ready = counts.processed = counts.completed = counts.started
    batches.reset_on_run()
    # The fit loop's own setter holds on to True under `max_steps`.
    loop._restarting = inner.restarting = False
