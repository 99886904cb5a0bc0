"""Connects our loaders to Lightning's loops."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from reader.trainers.lightning import batches, evaluation, fitting
from reader.trainers.lightning.loaders import is_ours
from reader.trainers.patching import wrap


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        if f"{package}.trainer" in sys.modules:
            _install(package)


@functools.cache
def _install(name: str) -> None:
    package: Any = sys.modules[name]
    loops = package.loops
    wrap(loops._FitLoop, "_load_combined_loader_states", fitting.attach)
    wrap(loops._FitLoop, "load_state_dict", fitting.load_state_dict)
    wrap(loops._FitLoop, "setup_data", fitting.setup_data)
    wrap(loops._FitLoop, "on_save_checkpoint", fitting.on_save_checkpoint)
    wrap(loops.fetchers._DataFetcher, "__next__", fitting.fetch)
    wrap(package.strategies.Strategy, "backward", fitting.backward)
    wrap(loops._EvaluationLoop, "reset", evaluation.reset)
    wrap(loops._EvaluationLoop, "_evaluation_step", evaluation.step)
    package.Trainer.num_training_batches = property(fitting.num_training_batches)
    for module in (loops.fit_loop, loops.evaluation_loop):
        wrap(module, "_set_sampler_epoch", _set_sampler_epoch)
    wrap(package.trainer.connectors.logger_connector.result._ResultMetric, "update", batches.update_metric)
    for precision in set(_subclasses(package.plugins.precision.Precision)):
        if "convert_input" in vars(precision):
            wrap(precision, "convert_input", batches.convert_input)


def _set_sampler_epoch(original: Callable[..., None], loader: Any, epoch: int) -> None:
    """Ours already stand where they should, which after a resume may be in mid-epoch."""
    if not is_ours(loader):
        original(loader, epoch)


def _subclasses(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
