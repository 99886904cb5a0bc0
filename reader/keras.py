"""A reader as a data set for Keras 3, on any of its back ends."""

import itertools
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, TypeAlias

import keras

from reader.batching.schedule import single_steps
from reader.data_reader import DataReader
from reader.errors import ArgumentError
from reader.minibatch import Minibatch
from reader.support.arguments import one_of

__all__ = ["Dataset"]

Streams: TypeAlias = str | Sequence[str] | Mapping[str, str]


class Dataset(keras.utils.PyDataset):  # type: ignore[misc]
    """Serve a reader to `fit`, `evaluate` and `predict`. Each epoch of `fit` is the reader's epoch of that number.

    Parameters
    ----------
    reader : DataReader
        It decides the order, so `fit`'s own `shuffle` has no effect. For `predict`, give it `shuffle=False`.
    x, y, sample_weight : str, list or dict, optional
        The streams for each: one name, several, or a dict from the model's names to the streams'. `y` is left out
        if it is "labels" and there is no such stream.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, sources
    >>> from reader.keras import Dataset
    >>> data = Dataset(DataReader(sources.arrays(features=np.zeros((10, 3)), labels=np.arange(10)), 4))
    >>> len(data), [part.shape for part in data[2]]
    (3, [(2, 3), (2,)])
    """

    def __init__(
        self,
        reader: DataReader,
        x: Streams = "features",
        y: Streams | None = "labels",
        sample_weight: Streams | None = None,
    ) -> None:
        super().__init__()
        self.reader, self._epoch, self._first_untrained = reader, reader.epoch, reader.epoch
        self._x, self._y, self._sample_weight = x, y, sample_weight
        self._coming: Iterator[Minibatch] = iter(())
        self._next: tuple[int, int] | None = None
        self._lock = threading.Lock()  # TensorFlow reads on threads of its own.

    def __len__(self) -> int:
        return self.reader._cursor.schedule.steps(self._epoch)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """One minibatch of the current epoch. They are read ahead while they are asked for in order."""
        with self._lock:
            index = range(len(self))[index]
            expected, self._next = self._next, None
            if expected != (self._epoch, index) or self.reader.epoch != self._epoch:
                self._seek(index)
            minibatch = next(self._coming)
            self._next = self._epoch, index + 1
        y = None if self._y == "labels" and "labels" not in minibatch else self._y
        parts = [self._x, y, self._sample_weight]
        while parts[-1] is None:
            parts.pop()
        return tuple(keras.tree.map_structure(lambda name: name and _stream(minibatch, name), parts))

    def _seek(self, index: int) -> None:
        cursor, epoch = self.reader._cursor, self._epoch
        schedule = cursor.schedule
        steps = single_steps(list(schedule.runs(epoch, schedule.position(epoch, 0))))
        offset = index and schedule.offset(epoch, next(itertools.islice(steps, index, None)).start)
        cursor.restore(cursor.state()._replace(epoch=epoch, offset=offset))
        self._coming = iter(self.reader)

    @property
    def workers(self) -> int:
        """Keras reads this as it takes the data set, and is then told to ask for the minibatches in order."""
        if (adapter := _keras_locals("__init__").get("self")) is not None:
            adapter.shuffle = False
            if getattr(adapter, "_num_data_shards", 1) > 1:
                raise ArgumentError(
                    "Keras would deal whole minibatches to its processes, and some would get fewer. Give the reader "
                    "shard='auto', and the distribution auto_shard_dataset=False."
                )
        return 1

    def on_epoch_begin(self) -> None:
        """Take the epoch from `fit`, whose `initial_epoch` so resumes a run. A later one from 0 goes on instead."""
        call, loop = _keras_locals("fit", "evaluate", "predict"), _keras_locals("_enumerate_iterator")
        if (epoch := call.get("epoch")) is None:
            return
        with self._lock:
            self._epoch = epoch if call["initial_epoch"] else max(epoch, self._first_untrained)
            self._first_untrained = self._epoch + 1
        iterator = loop["self"]
        if iterator.steps_per_epoch not in (None, len(self)):
            raise ArgumentError(
                f"steps_per_epoch={iterator.steps_per_epoch}, but this epoch has {len(self)} minibatches. Leave it "
                "out, and for epochs of another length give the reader an epoch_size."
            )
        iterator._num_batches = len(self)  # Keras keeps the first epoch's, but with sequences each has its own.


def _stream(minibatch: Minibatch, name: str) -> Any:
    return minibatch[one_of("stream", name, list(minibatch))]


def _keras_locals(*functions: str) -> Mapping[str, Any]:
    """The variables of the nearest call of one of these functions of Keras's, which tells a data set nothing."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name in functions and frame.f_globals["__name__"].startswith("keras."):
            return frame.f_locals
        frame = frame.f_back
    return {}
