"""Keeps a minibatch whole through Lightning's precision plugins, and weights what is logged for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lightning_utilities import apply_to_collection

from reader.minibatch import Minibatch

_weight = ContextVar("weight", default=1.0)


def convert_input(original: Callable[..., Any], plugin: Any, data: Any) -> Any:
    """The plugin makes each mapping anew from its items, which would lose `ids` and the sizes."""
    before: list[Minibatch] = []
    apply_to_collection(data, Minibatch, lambda minibatch: before.append(minibatch) or minibatch)  # type: ignore[func-returns-value]
    converted, originals = original(plugin, data), iter(before)
    return apply_to_collection(converted, Minibatch, lambda new: next(originals).holding(new)) if before else converted


@contextmanager
def unweighted() -> Iterator[None]:
    """What is logged meanwhile does not count towards an epoch's mean."""
    token = _weight.set(0.0)
    try:
        yield
    finally:
        _weight.reset(token)


def update_metric(original: Callable[..., None], metric: Any, value: Any, batch_size: int) -> None:
    """An empty share's mean is NaN, and an integer count of rows is rounded when ranks average it."""
    original(
        metric, value.nan_to_num(0.0) if metric.is_tensor and batch_size == 0 else value, batch_size * _weight.get()
    )
