"""This module defines the types of loaders and factories, which may come from any library."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Indexable(Protocol):
    """Python can iterate over such an object although it has no `__iter__`."""

    def __getitem__(self, index: int, /) -> object: ...


Loader = Iterable[object] | Indexable
"""A loader is anything that a `for` loop can take minibatches from."""
Factory = Callable[..., object]
"""A factory builds a loader, or a reader with CNTK's methods. Its parameters are matched by name."""


def length_of(loader: Any) -> int | None:
    """Return `len(loader)`, or None if the loader has no length."""
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None
