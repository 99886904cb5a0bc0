"""Gets ranks with unequal numbers of rows through Accelerate's gathering and its backward pass."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from accelerate.utils import recursively_apply

from reader.support.callers import caller
from reader.trainers.accelerate.prepared import Prepared
from reader.trainers.accelerate.shares import UnpaddedShard


def gather_unequal(original: Callable[[Any], Any], data: Any) -> Any:
    """The back ends gather only equal shapes, so rows are padded on the way."""

    def gather_one(tensor: Any) -> Any:
        if not tensor.ndim:
            return original(tensor)
        sizes = original(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        if len(set(sizes)) == 1:
            return original(tensor)
        padded = torch.cat([tensor, tensor.new_zeros((max(sizes) - len(tensor), *tensor.shape[1:]))])
        return torch.cat([rows[:size] for rows, size in zip(original(padded).split(max(sizes)), sizes)])

    return recursively_apply(gather_one, data, error_on_other_type=True) if UnpaddedShard.is_in_use else original(data)


def gather(original: Callable[..., Any], accelerator: Any, tensor: Any) -> Any:
    """Loops weight a batch's loss with `loss.repeat(batch_size)`, which counts rows that a short batch lacks."""
    loader = accelerator.gradient_state.active_dataloader
    is_for_metrics = isinstance(loader, Prepared) and sys._getframe(2).f_code.co_name == "gather_for_metrics"
    if is_for_metrics and loader.rows and torch.is_tensor(tensor) and tensor.ndim == 1 and tensor.is_floating_point():
        loop = sys._getframe(3)
        if caller(3) == "transformers.trainer":
            # Its variable holds the batch's one loss only until that has been gathered.
            if getattr(loop.f_locals.get("losses"), "ndim", None) == 0:
                loss = original(accelerator, tensor[:1]).mean() if _shares_tokens(loop.f_locals) else tensor[0]
                tensor = loss.repeat(loader.rows)
        elif loader.rows < len(tensor) == loader.usual_rows() and bool((tensor == tensor[0]).all()):
            tensor = tensor[: loader.rows]
    return original(accelerator, tensor)


def _shares_tokens(loop: Mapping[str, Any]) -> bool:
    """Whether the Trainer has scaled each rank's loss by its share of the tokens, so that only their mean is right."""
    trainer = loop["self"]
    counts_tokens = (trainer.model_accepts_loss_kwargs or trainer.compute_loss_func) and "labels" in loop["inputs"]
    return bool(counts_tokens and trainer.args.average_tokens_across_devices)


def backward(original: Callable[..., None], accelerator: Any, loss: Any, **options: Any) -> None:
    """A filler step joins the ranks' averaging of gradients, and adds nothing to it."""
    state = accelerator.gradient_state
    # The Trainer fetches all of an accumulation's batches at once, and synchronises at the last.
    is_latest = state.sync_gradients or not state.sync_with_dataloader
    is_filler = isinstance(state.active_dataloader, Prepared) and state.active_dataloader.is_filler() and is_latest
    original(accelerator, loss * 0 if is_filler else loss, **options)
