"""Gets ranks with unequal numbers of rows through Accelerate's gathering and its backward pass."""

import sys
from collections.abc import Callable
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
    if is_for_metrics and torch.is_tensor(tensor) and tensor.ndim == 1 and tensor.is_floating_point():
        is_repeated = len(tensor) == loader.usual_rows() or caller(3) == "transformers.trainer"
        if is_repeated and (rows := loader.rows()) not in (None, len(tensor)):
            tensor = tensor[:1].repeat(rows)
    return original(accelerator, tensor)


def backward(original: Callable[..., None], accelerator: Any, loss: Any, **options: Any) -> None:
    """A filler step joins the ranks' averaging of gradients, and adds nothing to it."""
    state = accelerator.gradient_state
    # The Trainer fetches all of an accumulation's batches at once, and synchronises at the last.
    is_latest = state.sync_gradients or not state.sync_with_dataloader
    is_filler = isinstance(state.active_dataloader, Prepared) and state.active_dataloader.is_filler() and is_latest
    original(accelerator, loss * 0 if is_filler else loss, **options)
