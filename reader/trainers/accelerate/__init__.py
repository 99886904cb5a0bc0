"""Keeps our loader in use when Accelerate, or Hugging Face's Trainer through it, prepares one.

Accelerate reads a loader's arguments and builds PyTorch's class from them. One of those arguments, `timeout`, is
handed over with the loader attached, and so reaches the constructors that are wrapped here.
"""

import functools
from collections.abc import Callable
from typing import Any

from accelerate import Accelerator, data_loader
from accelerate.utils import operations

from reader.trainers.accelerate import collectives, prepared, rebuilding
from reader.trainers.patching import wrap

_OURS = {data_loader.DataLoaderShard: prepared.Shard, data_loader.DataLoaderDispatcher: prepared.Dispatcher}


def tagged_timeout(loader: Any, seconds: float) -> float:
    _install()
    return rebuilding.Tagged(seconds, loader)


@functools.cache
def _install() -> None:
    data_loader.DataLoaderAdapter.__new__ = staticmethod(_new)
    data_loader.DataLoader = functools.partial(_build, data_loader.DataLoader)
    wrap(operations, "_gpu_gather", collectives.gather_unequal)
    wrap(Accelerator, "gather", collectives.gather)
    wrap(Accelerator, "backward", collectives.backward)


def _new(kind: type, *args: Any, timeout: float = 0, **kwargs: Any) -> Any:
    return object.__new__(_OURS.get(kind, kind) if isinstance(timeout, rebuilding.Tagged) else kind)


def _build(original: Callable[..., Any], dataset: Any, **arguments: Any) -> Any:
    is_ours = isinstance(arguments.get("timeout"), rebuilding.Tagged)
    return rebuilding.rebuilt(dataset, arguments) if is_ours else original(dataset, **arguments)
