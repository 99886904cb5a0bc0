"""This module defines `watch`, which observes the loaders that it is given while the caller's own loop reads them."""

import atexit
import sys
from collections.abc import Iterator
from typing import Any, Self

from reader.errors import FactoryError
from reader.testing.audit import hooks
from reader.testing.audit.design import inner_loader, is_a
from reader.testing.audit.gathering import on_all_ranks
from reader.testing.common.loaders import Loader
from reader.testing.watch.findings import judge
from reader.testing.watch.report import WatchReport
from reader.testing.watch.watcher import Watcher


def watch(loader: Loader, *, validation: Loader | None = None) -> "Watch":
    """Observe a loader as your own loop reads it, and report on it at the end. No minibatch is changed.

    A PyTorch `DataLoader` or a `DataReader` is observed in place, so you may go on using it. For any other loader,
    iterate over the result, and over its `validation`.

    Parameters
    ----------
    loader : iterable
        The loader. Without `validation`, it may be one for evaluation.
    validation : iterable, optional
        The validation loader, whose rows must not be training rows.

    Returns
    -------
    Watch
        It stands in for the loader. Its `report()` ends the watching. If that is never called, the report is printed
        when the program exits, or when a `with` block on it ends.

    Raises
    ------
    FactoryError
        If a loader cannot be iterated.

    Examples
    --------
    >>> from reader import DataReader, sources
    >>> from reader.testing import watch
    >>> train = DataReader(sources.arrays(features=range(40)), 4)
    >>> watched = watch(train)
    >>> for epoch in range(2):
    ...     train.set_epoch(0)
    ...     for minibatch in train:
    ...         pass
    >>> watched.report().problems
    ['order']
    """
    return Watch(loader, validation)


class _StandIn:
    """Behaves as the loader does."""

    def __init__(self, loader: Any, watcher: Watcher, role: str | None) -> None:
        if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
            raise FactoryError(f"watch takes a loader to iterate over, not a {type(loader).__name__}.")
        self._loader, self._inner, self._role = loader, inner_loader(loader), role
        self._watcher: Watcher | None = watcher

    def _follow(self, loader: Any) -> hooks.Observer | None:
        return self._watcher.follow(loader, self._role) if self._watcher and loader is self._inner else None

    def __iter__(self) -> Iterator[Any]:
        is_hooked = hasattr(self._inner, "_index_sampler") or is_a(self._inner, "DataReader")
        observer = None if is_hooked else self._follow(self._inner)
        return hooks.observed(iter(self._loader), observer) if observer else iter(self._loader)

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)


class Watch(_StandIn):
    """What `watch` returns. `validation` stands in for the validation loader, if there is one."""

    def __init__(self, loader: Loader, validation: Loader | None) -> None:
        watcher = Watcher()
        super().__init__(loader, watcher, None if validation is None else "training")
        self.validation: Any = None if validation is None else _StandIn(validation, watcher, "evaluation")
        self._stand_ins: list[_StandIn] = [self, *filter(None, [self.validation])]
        self._report = WatchReport([], [])
        for stand_in in self._stand_ins:
            hooks.listen(stand_in._follow)
        atexit.register(self._print)

    def report(self) -> WatchReport:
        """Stop watching, and return what was found. Under `torch.distributed`, call this on every rank."""
        if watcher := self._watcher:
            atexit.unregister(self._print)
            for stand_in in self._stand_ins:
                hooks.stop_listening(stand_in._follow)
                stand_in._watcher = None
            self._report = judge(on_all_ranks(watcher.close, "watch"))
        return self._report

    def _print(self) -> None:
        print(self.report(), file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._watcher:
            self._print()
