"""Keeps the training loaders in step with Lightning's fit loop: their epochs, their lengths and their states."""

import math
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from reader.errors import StateError
from reader.trainers.lightning import progress
from reader.trainers.lightning.loaders import State, adapters, epoch_to_serve, limited


class Training:
    """Our loaders among those of one fit loop."""

    def __init__(self, loop: Any) -> None:
        self._loop, self._combined = loop, loop._combined_loader
        self.adapters = adapters(self._combined, loop.trainer)
        # Lightning may have fetched one batch ahead, and be in the middle of another.
        self._snapshots: deque[dict[int, Callable[[], State]]] = deque(maxlen=3)
        self._fetched = 0

    def _slots(self) -> list[int]:
        """The loaders that have a state in the checkpoint."""
        loaders = enumerate(self._combined.flattened)
        return [i for i, loader in loaders if hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")]

    def start(self, epoch: int) -> None:
        for adapter in self.adapters.values():
            adapter.start(epoch_to_serve(self._loop.trainer, epoch))
        self._take_snapshot(0)

    def resume(self) -> None:
        """Put the loaders where the checkpoint left them. Lightning has loaded its own counters."""
        loop, slots = self._loop, self._slots()
        states, loop._combined_loader_states_to_load = loop._combined_loader_states_to_load, []
        saved = dict(zip(slots, states)) if len(states) == len(slots) else {}
        if is_mid_epoch := progress.is_mid_epoch(loop):
            if not saved:
                raise StateError(
                    "The checkpoint is from the middle of an epoch, but has no state for these loaders, so rows "
                    "would be lost. Resume with the loaders that it had, or from a checkpoint at the end of an epoch."
                )
            progress.reopen_epoch(loop)
        for index in saved.keys() - self.adapters.keys() if loop.restarting else ():
            self._combined.flattened[index].load_state_dict(saved[index])
        if not is_mid_epoch:
            progress.close_epoch(loop)
        for index, adapter in self.adapters.items():
            if is_mid_epoch:
                adapter.resume(saved[index])
            else:
                adapter.resume_at(epoch_to_serve(loop.trainer, loop.epoch_progress.current.started), saved.get(index))
        self._take_snapshot(loop.epoch_loop.batch_progress.current.processed if is_mid_epoch else 0)

    def begin_epoch(self) -> None:
        """Lightning keeps the first epoch's length, but with sequences each has its own."""
        loop, trainer, fetcher = self._loop, self._loop.trainer, self._loop._data_fetcher
        batches = loop.epoch_loop.batch_progress
        if trainer.current_epoch and not loop.is_resuming and not loop.restarting:  # It will make new iterators.
            self.start(trainer.current_epoch)
        done = batches.current.processed if loop.restarting else 0
        limits = list(self._combined.limits)
        for index, adapter in self.adapters.items():
            limits[index] = self._limited(adapter.steps(epoch_to_serve(trainer, trainer.current_epoch), done))
        self._combined.limits = limits
        steps = self._joined(limits)
        if done and batches.is_last_batch:  # Only the epoch's end is left.
            fetcher.batches, fetcher.done, steps = [], True, done if fetcher.length else steps
        if fetcher.length is None or math.isinf(steps):
            return
        loop.max_batches = fetcher.length = steps
        if isinstance(trainer.val_check_interval, float) and trainer.val_check_batch is not None:
            trainer.val_check_batch = max(1, int(steps * trainer.val_check_interval))

    def mean_steps(self) -> int | float:
        """The length of an average epoch, rounded up to whole steps of the optimiser."""
        trainer, limits = self._loop.trainer, list(self._combined.limits)
        total, epochs, accumulated = 0, max(trainer.max_epochs, 1), trainer.accumulate_grad_batches
        for epoch in range(epochs):
            for index, adapter in self.adapters.items():
                limits[index] = self._limited(adapter.steps_in(epoch_to_serve(trainer, epoch)))
            if math.isinf(steps := self._joined(limits)):
                return steps
            total += math.ceil(steps / accumulated)
            if 0 <= trainer.max_steps <= total:
                return int(trainer.max_steps * accumulated)
        return int(math.ceil(total / epochs) * accumulated)

    def _limited(self, steps: float) -> Any:
        return limited(steps, self._loop.trainer, type(self._loop.epoch_loop.val_loop._stage).TRAINING)

    def _joined(self, limits: list[float]) -> float:
        return (min if self._combined._mode == "min_size" else max)(limits)

    def note_fetch(self, fetcher: Any) -> None:
        if self._loop.restarted_mid_epoch:  # Or Lightning would not step plateau schedulers at this epoch's end.
            self._loop._restarting = False
        # With `dataloader_iter` the user's step does the fetching, so all that was fetched has been trained on.
        self._take_snapshot(self._fetched + hasattr(fetcher, "prefetch_batches"))

    def _take_snapshot(self, fetched: int) -> None:
        self._fetched = fetched
        self._snapshots.append({index: adapter.snapshot() for index, adapter in self.adapters.items()})

    def save(self, states: list[State]) -> list[State]:
        """`states`, with ours as they were after the last batch that was trained on."""
        ahead = self._fetched - self._loop.epoch_loop.batch_progress.current.processed
        taken = self._snapshots[-1 - min(max(ahead, 0), len(self._snapshots) - 1)]
        ours = {index: adapter.for_all_ranks(taken[index]()) for index, adapter in self.adapters.items()}
        return [ours.get(index, state) for index, state in zip(self._slots(), states)]


def _training(combined: Any) -> Training | None:
    return getattr(combined, "_reader_training", None)


def attach(original: Callable[..., None], loop: Any) -> None:
    """Lightning calls this with new loaders, just before it makes their iterators."""
    training = Training(loop)
    # Loaders that are made anew for each epoch keep the first ones' seeds, which a checkpoint has.
    first_seeds = vars(loop).setdefault("_reader_seeds", {})
    for index, adapter in training.adapters.items():
        adapter.seeds = first_seeds.setdefault((index, len(adapter.seeds)), adapter.seeds)
    loop._combined_loader._reader_training = training if training.adapters else None
    if not training.adapters:
        original(loop)
    elif loop._loaded_from_state_dict:
        training.resume()
    else:
        training.start(loop.trainer.current_epoch)


def load_state_dict(original: Callable[..., None], loop: Any, *args: Any, **kwargs: Any) -> None:
    """`estimated_stepping_batches` sets the loaders up before the checkpoint is read, so that is done again."""
    original(loop, *args, **kwargs)
    if _training(loop._combined_loader):
        loop._combined_loader = None


def setup_data(original: Callable[..., None], loop: Any) -> None:
    """Lightning calls this before each epoch."""
    original(loop)
    if training := _training(loop._combined_loader):
        training.begin_epoch()


def num_training_batches(trainer: Any) -> Any:
    """`estimated_stepping_batches` takes this for every epoch's length, and a schedule that is too short raises."""
    training = _training(trainer.fit_loop._combined_loader)
    is_estimate = training and sys._getframe(1).f_code.co_name == "estimated_stepping_batches"
    return training.mean_steps() if training and is_estimate else trainer.fit_loop.max_batches


def fetch(original: Callable[..., Any], fetcher: Any) -> Any:
    batch = original(fetcher)
    if training := _training(fetcher._combined_loader):
        training.note_fetch(fetcher)
    return batch


def on_save_checkpoint(original: Callable[..., State], loop: Any) -> State:
    state = original(loop)
    if training := _training(loop._combined_loader):
        state["combined_loader"] = training.save(state["combined_loader"])
    return state


def backward(original: Callable[..., Any], strategy: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
    """A filler step joins the ranks' averaging of gradients, and adds nothing to it."""
    loop = strategy.lightning_module.trainer.fit_loop
    training, step = _training(loop._combined_loader), loop.epoch_loop.batch_idx
    is_filler = training and all(adapter.is_filler(step) for adapter in training.adapters.values())
    is_alone = training and len(training.adapters) == len(loop._combined_loader.flattened)
    return original(strategy, loss * 0 if is_filler and is_alone else loss, *args, **kwargs)
