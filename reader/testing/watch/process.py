"""This module watches every loader in one of the script's processes, and leaves the history in a folder."""

import multiprocessing
import multiprocessing.util
import os
import pickle
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from reader.support.forks import PerProcess
from reader.testing.audit import hooks
from reader.testing.audit.design import data_of, is_a
from reader.testing.watch.watcher import Watcher

BEGUN, SAVED = ".begun", ".history"


class _Listener:
    def __init__(self, folder: Path) -> None:
        self._folder, self._watcher = folder, PerProcess[Watcher]()

    def __call__(self, loader: Any) -> hooks.Observer | None:
        if multiprocessing.current_process().daemon:  # A loader's worker, whose reading its parent sees.
            return None
        if is_a(data_of(loader), "ConverterIterableDataset"):  # Keras wraps the user's loader anew for each epoch.
            return None
        return self._watcher.get(self._start).follow(loader)

    def _start(self) -> Watcher:
        watcher, path = Watcher(), self._folder / f"{time.time_ns()}-{os.getpid()}"
        with suppress(OSError):
            path.with_suffix(BEGUN).touch()
        # Unlike atexit, this also runs in a process that multiprocessing has forked.
        multiprocessing.util.Finalize(None, _save, (watcher, path), exitpriority=100)
        return watcher


def _save(watcher: Watcher, path: Path) -> None:
    with suppress(OSError):  # The command has given up waiting, and has removed the folder.
        path.write_bytes(pickle.dumps(watcher.close()))
        path.rename(path.with_suffix(SAVED))


_listeners: dict[str, _Listener] = {}


def attach(folder: str) -> None:
    """Watch the loaders of the modules that have been imported by now."""
    if folder not in _listeners:
        hooks.listen(_listeners.setdefault(folder, _Listener(Path(folder))))
    hooks.install()
