"""This module lets listeners see each pass of PyTorch's loaders and of ours, with the indices behind each minibatch.

It wraps methods of the classes that are already loaded, for as long as anybody listens. A loader keeps its own sampler
and iterator, and nothing is asked of either, so no minibatch and no random draw changes.
"""

import functools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from reader.testing.audit.draws import Probed, StreamLog


class Observer:
    """Follows one pass of one loader."""

    log: StreamLog | None = None
    """Where workers are to note their random streams, if anywhere."""
    is_abandoned = False
    """This is set once the pass's iterator is gone."""
    waited = 0.0
    """The seconds that the loader has taken."""

    def asked(self) -> None:
        """The loop asks for a minibatch."""

    def served(self, minibatch: Any, indices: Any, *, in_order: bool = True) -> None:
        """The loop gets one. Unless they come `in_order`, the indices may be those of another."""

    def ended(self) -> None:
        """The loader has no more."""


Listener = Callable[[Any], Observer | None]
"""A listener is told of each loader that begins a pass, and may choose to follow it."""

_listeners: list[Listener] = []
_originals: dict[tuple[type, str], Any] = {}
_TAP = "_minibatch_reader_tap"


class _Thread(threading.local):
    depth = 0
    """How many observed loaders are at work. One that another reads from is not the script's own."""
    inner_ids: Any = None
    """The ids of such a reader's latest minibatch."""
    starting: "_Tap | None" = None


_thread = _Thread()


class _Tap:
    """Belongs to an iterator, and tells its observer what that does."""

    def __init__(self, observer: Observer) -> None:
        self.observer, self.indices = observer, deque[Any]()

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        _thread.depth += 1
        began = perf_counter()
        try:
            return call(*arguments)
        except StopIteration:
            self.observer.ended()
            raise
        finally:
            _thread.depth -= 1
            self.observer.waited += perf_counter() - began

    def take(self, call: Callable[..., Any], *arguments: Any) -> Any:
        self.observer.asked()
        return self.timed(call, *arguments)

    def start(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Make the iterator, whose own hooks then find this tap."""
        earlier, _thread.starting = _thread.starting, self
        try:
            return self.timed(call, *arguments)
        finally:
            _thread.starting = earlier

    def __del__(self) -> None:
        self.observer.is_abandoned = True


def _tap_for(loader: Any) -> _Tap | None:
    if not _thread.depth:
        for listener in reversed(_listeners):
            if observer := listener(loader):
                return _Tap(observer)
    return None


def observed(batches: Iterator[Any], observer: Observer) -> Iterator[Any]:
    """Yield from an iterator of any kind, and tell the observer."""
    return _served(batches, _Tap(observer))


def _served(batches: Iterator[Any], tap: _Tap, ids_of: Callable[[Any], Any] = lambda _: None) -> Iterator[Any]:
    try:
        while True:
            try:
                minibatch = tap.take(next, batches)
            except StopIteration:
                return
            tap.observer.served(minibatch, ids_of(minibatch))
            # A reader reuses a minibatch's memory only if nobody holds it.
            handed = [minibatch]
            del minibatch
            yield handed.pop()
    finally:
        del batches  # It learns of a `break` by being dropped.


# PyTorch's DataLoader, and torchdata's


def _torch_iter(original: Callable[..., Any], loader: Any) -> Any:
    if (tap := _tap_for(loader)) is None:
        return original(loader)
    log, settings = tap.observer.log, vars(loader)
    initializer = settings["worker_init_fn"]
    if log and loader.num_workers:
        settings["worker_init_fn"] = _WorkerStart(initializer, log)
    try:
        iterator = tap.start(original, loader)
    finally:
        settings["worker_init_fn"] = initializer
    if log and (fetcher := getattr(iterator, "_dataset_fetcher", None)):
        iterator._dataset_fetcher = _ProbedFetcher(fetcher, log)
    return iterator


class _ProbedFetcher:
    def __init__(self, fetcher: Any, log: StreamLog) -> None:
        self._fetcher, self.fetch = fetcher, Probed(fetcher.fetch, log, fetcher.dataset, fetcher.collate_fn)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fetcher, name)


class _WorkerStart:
    """Stands in for `worker_init_fn`, which is the one way into a worker under every start method."""

    def __init__(self, initializer: Callable[[int], None] | None, log: StreamLog) -> None:
        self._initializer, self._log = initializer, log

    def __call__(self, worker: int) -> None:
        if self._initializer is not None:
            self._initializer(worker)
        kind = sys.modules["torch.utils.data"]._DatasetKind
        create = kind.create_fetcher

        def create_once(*arguments: Any) -> _ProbedFetcher:
            kind.create_fetcher = staticmethod(create)
            return _ProbedFetcher(create(*arguments), self._log)

        kind.create_fetcher = staticmethod(create_once)


def _torch_begin(original: Callable[..., Any], iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
    """Runs as an iterator is made or reset. A subclass with an `__iter__` of its own comes here with no tap."""
    if not (options.get("first_iter") or any(arguments)):
        tap, _thread.starting = _thread.starting, None
        vars(iterator)[_TAP] = tap or _tap_for(loader)
    original(iterator, loader, *arguments, **options)


def _torch_index(original: Callable[..., Any], iterator: Any) -> Any:
    indices = original(iterator)
    if tap := vars(iterator).get(_TAP):
        tap.indices.append(indices.copy() if type(indices) is list else indices)
    return indices


def _torch_next(original: Callable[..., Any], iterator: Any) -> Any:
    if (tap := vars(iterator).get(_TAP)) is None:
        return original(iterator)
    try:
        minibatch = tap.take(original, iterator)
    finally:
        indices = tap.indices.popleft() if tap.indices else None
    tap.observer.served(minibatch, indices, in_order=getattr(iterator, "_in_order", True))
    return minibatch


# reader.torch.DataLoader


def _our_begin(original: Callable[..., Any], iterator: Any, loader: Any) -> None:
    loader._kind()  # It loads DataReader if the pass needs one.
    install()
    tap = vars(iterator)[_TAP] = _tap_for(loader)
    tap.start(original, iterator, loader) if tap else original(iterator, loader)


def _our_workers(
    original: Callable[..., Any], workers: Any, loader: Any, resources: Any, task: Any, *rest: Any
) -> None:
    if (tap := _thread.starting) and tap.observer.log:
        task = Probed(task, tap.observer.log, loader.dataset, loader.collate_fn)
    original(workers, loader, resources, task, *rest)


def _our_next(original: Callable[..., Any], iterator: Any) -> Any:
    if (tap := vars(iterator).get(_TAP)) is None:
        return original(iterator)
    _thread.inner_ids = None
    minibatch = tap.take(original, iterator)
    if type(iterator._pass).__name__ == "ReaderPass":
        indices = _thread.inner_ids
    else:
        indices = getattr(getattr(iterator._pass.progress, "last", None), "keys", None)
    tap.observer.served(minibatch, indices)
    return minibatch


# DataReader

_loops = weakref.WeakKeyDictionary[Any, tuple[object, _Tap | None]]()


def _ids_of(minibatch: Any) -> Any:
    """With `collate=`, a minibatch is the user's own and has no ids."""
    return minibatch.ids if type(minibatch).__name__ == "Minibatch" else None


def _with_ids_noted(minibatch: Any) -> Any:
    _thread.inner_ids = _ids_of(minibatch)
    return minibatch


def _reader_iter(original: Callable[..., Any], reader: Any) -> Any:
    if _thread.depth:
        return (_with_ids_noted(minibatch) for minibatch in original(reader))
    tap = _tap_for(reader)
    return _served(tap.timed(original, reader), tap, _ids_of) if tap else original(reader)


def _reader_get(original: Callable[..., Any], reader: Any, *matrices: Any) -> Any:
    loop, tap = _loops.get(reader, (None, None))
    if loop is not reader._cursor._loop:
        _loops[reader] = reader._cursor._loop, (tap := _tap_for(reader))
    if tap is None:
        return original(reader, *matrices)
    if (minibatch := tap.take(original, reader, *matrices)) is None:
        tap.observer.ended()
    else:
        tap.observer.served(minibatch, _ids_of(minibatch))
    return minibatch


_HOOKS: dict[str, dict[str, Callable[..., Any]]] = {
    "torch.utils.data.dataloader": {
        "DataLoader.__iter__": _torch_iter,
        "_BaseDataLoaderIter.__init__": _torch_begin,
        "_BaseDataLoaderIter._reset": _torch_begin,
        "_BaseDataLoaderIter._next_index": _torch_index,
        "_BaseDataLoaderIter.__next__": _torch_next,
    },
    "reader.torch.loader": {"_Iterator.__init__": _our_begin, "_Iterator.__next__": _our_next},
    "reader.torch.passes": {"Workers.__init__": _our_workers},
    "reader.data_reader": {"DataReader.__iter__": _reader_iter, "DataReader.GetMinibatch": _reader_get},
}


def install() -> None:
    """Hook the classes that have been loaded since the last call."""
    for module, hooks in _HOOKS.items() if _listeners else ():
        for path, hook in hooks.items():
            name, method = path.split(".")
            owner = getattr(sys.modules.get(module), name, None)
            if owner is not None and (owner, method) not in _originals and method in vars(owner):
                original = _originals[owner, method] = vars(owner)[method]
                setattr(owner, method, _hooked(original, hook))


def _hooked(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(*arguments: Any, **options: Any) -> Any:
        return hook(original, *arguments, **options)

    return method


def listen(listener: Listener) -> None:
    """Offer each pass to the listener, before any earlier one."""
    _listeners.append(listener)
    install()


def stop_listening(listener: Listener) -> None:
    _listeners.remove(listener)
    while _originals and not _listeners:
        (owner, method), original = _originals.popitem()
        setattr(owner, method, original)
