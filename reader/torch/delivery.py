"""What is done to each batch as it is handed out: pinning it, or moving it to a GPU."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.utils._pytree import tree_map
from torch.utils.data._utils.pin_memory import pin_memory

from reader.backends.torch_upload import TorchUpload
from reader.errors import ArgumentError, DeviceError


def checked_device(device: object) -> Any:
    """The GPU that `device` names, or None for the host."""
    kind = "cpu" if device is None else str(device).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ArgumentError(f"device={device!r} is unknown. Known: 'cpu', 'cuda' and 'cuda:N'.")
    if kind == "cuda" and not torch.cuda.is_available():
        raise DeviceError(f"device={device!r}, but PyTorch sees no GPU. Install a CUDA build, or use device='cpu'.")
    return torch.device(device) if kind == "cuda" else None


def gpu_of(loader: Any) -> int | None:
    """For a plain "cuda" that is the current GPU, which a trainer may choose after the loader is built."""
    if (device := loader._device) is None:
        return None
    return int(torch.cuda.current_device() if device.index is None else device.index)


def delivery(loader: Any) -> Callable[[Any], Any] | None:
    """The function for this loader's batches on the host, or None if they are served as they are."""
    if (gpu := gpu_of(loader)) is not None:
        # What has a `to` knows best: a PackedSequence is a tuple, part of which must stay on the host.
        return partial(tree_map, partial(_moved, gpu), is_leaf=lambda value: hasattr(value, "to"))
    if loader.pin_memory and not torch.accelerator.is_available():
        warnings.warn("'pin_memory' argument is set as true but no accelerator is found.", stacklevel=5)
        return None
    return pin_memory if loader.pin_memory else None


@cache
def _upload(gpu: int) -> TorchUpload:
    """One for each GPU, because PyTorch keeps a pool of memory for each CUDA stream."""
    return TorchUpload(torch, gpu)


def _moved(gpu: int, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _upload(gpu)(value)
    return value.to(torch.device("cuda", gpu)) if hasattr(value, "to") else value
