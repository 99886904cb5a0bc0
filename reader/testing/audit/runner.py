"""This module defines `audit`, which reads the loaders and passes their records to the analysis."""

import os
import sys
from collections.abc import Callable
from typing import Any

from reader.errors import FactoryError
from reader.support.arguments import whole_number
from reader.testing.audit import hooks
from reader.testing.audit.analysis import ENDLESS_FACTOR, Questions
from reader.testing.audit.design import inner_loader
from reader.testing.audit.draws import StreamLog
from reader.testing.audit.fingerprints import Fingerprinter, Selector
from reader.testing.audit.gathering import on_all_ranks, process_group
from reader.testing.audit.reading import Ranks, Reading, each_reads_all
from reader.testing.audit.records import Record, Recorder
from reader.testing.audit.report import Audit, Observation
from reader.testing.common.loaders import Loader, length_of


def audit(
    loader: Loader,
    epochs: int = 2,
    *,
    validation: Loader | None = None,
    key: Selector | None = None,
    label: Selector | None = None,
    samples: int | None = None,
    shuffled: bool | None = None,
    before_epoch: Callable[[int], None] | None = None,
    max_steps: int | None = None,
    gather: bool = True,
) -> Audit:
    """Read a loader that is already built on real data, and look for repeats, leaks and weak shuffling.

    The rows of a PyTorch `DataLoader` or a `DataReader` are known by their indices. Any others are compared by their
    fingerprints, so augmentation can leave a question open. `key` settles it.

    Parameters
    ----------
    loader : iterable, or list of iterable
        The loader, or one loader for each rank.
    epochs : int, default 2
        The number of epochs to read.
    validation : iterable, or list of iterable, optional
        The validation loader, whose rows must not be training rows.
    key : int, str or callable, optional
        The index, key or function that picks what identifies each row of a minibatch. By default its index does.
    label : int, str or callable, optional
        The index, key or function that picks each row's class. By default it is item 1, or a key such as "labels".
    samples : int, optional
        The length of the dataset, to compare with the rows in an epoch.
    shuffled : bool, optional
        Pass False for an evaluation loader, whose order is meant to stay the same.
    before_epoch : callable, optional
        A function that is called with each epoch's number, as a training loop would call `set_epoch`.
    max_steps : int, optional
        The most minibatches to read in an epoch, for an endless loader with no length.
    gather : bool, default True
        Whether to judge the loaders of all ranks together, under `torch.distributed`. Each rank gets the same result.

    Returns
    -------
    Audit
        The observations, each of which is "ok", "problem" or "unknown".

    Raises
    ------
    FactoryError
        If the loader cannot be iterated or yields no rows, or if `key` or `label` picks nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.testing import audit
    >>> loader = [(rows,) for rows in np.arange(40).reshape(10, 4)]
    >>> audit(loader).problems
    ['order']
    >>> audit(loader, shuffled=False).ok
    True
    """
    questions = Questions(whole_number("epochs", epochs, 1), samples, shuffled, is_capped=max_steps is not None)
    loaders = [_Subject(item, key, label, max_steps) for item in _as_ranks(loader)]
    held = [_Subject(item, key, label, max_steps) for item in ([] if validation is None else _as_ranks(validation))]

    def read() -> tuple[list[Ranks], Ranks]:
        passes = []
        for epoch in range(epochs):
            if before_epoch:
                before_epoch(epoch)
            passes.append([subject.read() for subject in loaders])
        return passes, [subject.read() for subject in held]

    caller = sys._getframe(1)
    site = f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}"
    expected = (process_group() or (0, 1))[1] if gather and len(loaders) == 1 else 1
    processes = on_all_ranks(read, site) if expected > 1 else [read()]
    passes = [[record for own, _ in processes for record in own[epoch]] for epoch in range(epochs)]
    if not any(len(record.rows) for record in passes[0]):
        raise FactoryError("The loader gave no rows. A minibatch is an array, or a tuple or mapping of arrays.")
    if any(hasattr(item.loader, "__next__") for item in loaders) and not any(record.sizes for record in passes[-1]):
        passes = passes[:1]
    held_out = [record for _, own in processes for record in own]
    if len(processes) > 1:  # Each rank may evaluate on all rows.
        passes = [ranks[:1] for ranks in passes] if shuffled is False and each_reads_all(passes[0]) else passes
        held_out = held_out[:1] if held_out and each_reads_all(held_out) else held_out
    reading = Reading(passes)
    observations = list(questions.answers(reading, Reading([held_out]) if held_out else None))
    if len(processes) < expected:
        text = f"Only {len(processes)} of {expected} ranks ran this audit. If that is meant, pass gather=False."
        observations.append(Observation("gathering", "unknown", text, essential=reading.design.share[1] > 1))
    return Audit(reading.epochs, observations)


class _Subject:
    """One loader, which is read an epoch at a time."""

    def __init__(self, loader: Any, key: Selector | None, label: Selector | None, max_steps: int | None) -> None:
        self.loader, self._has_key, self._max_steps = loader, key is not None, max_steps
        self._inner, self._fingerprinter = inner_loader(loader), Fingerprinter(key, label)

    def read(self) -> Record:
        recorder = Recorder(self._inner, self._fingerprinter)
        limit, steps, finished = self._max_steps or _step_limit(self.loader), 0, True
        recorder.log = StreamLog()

        def follow(loader: Any) -> hooks.Observer | None:
            return _IndexObserver(recorder, wants_indices=not self._has_key) if loader is self._inner else None

        hooks.listen(follow)
        try:
            for minibatch in self.loader:
                if steps == limit:
                    finished = False
                    break
                recorder.note_minibatch(minibatch)
                steps += 1
            return recorder.finish(steps, finished=finished)
        finally:
            hooks.stop_listening(follow)
            recorder.log.close()


class _IndexObserver(hooks.Observer):
    """Takes only the indices, since a wrapper may yet change the minibatches."""

    def __init__(self, recorder: Recorder, *, wants_indices: bool) -> None:
        self._recorder, self.log, self._wants_indices = recorder, recorder.log, wants_indices

    def served(self, minibatch: Any, indices: Any, *, in_order: bool = True) -> None:
        self._recorder.note_indices(indices if self._wants_indices else None, in_order=in_order)


def _as_ranks(loader: Loader) -> list[Loader]:
    def is_loader(item: object) -> bool:
        if isinstance(item, list):  # Of minibatches, unless it is itself one.
            return all(isinstance(part, tuple | dict) for part in item)
        return hasattr(item, "__iter__") and not isinstance(item, tuple | dict | str) and not hasattr(item, "shape")

    if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
        raise FactoryError(
            f"audit takes a loader to iterate over, not a {type(loader).__name__}. For a factory, use check."
        )
    return list(loader) if isinstance(loader, list | tuple) and loader and all(map(is_loader, loader)) else [loader]


def _step_limit(loader: Loader) -> int | None:
    length = length_of(loader)
    return None if length is None else ENDLESS_FACTOR * length + 100
