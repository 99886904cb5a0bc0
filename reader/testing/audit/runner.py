"""This module defines `audit`, which reads the loaders and passes their row hashes to the analysis."""

from collections.abc import Callable

from reader.errors import FactoryError
from reader.support.arguments import whole_number
from reader.testing.audit.analysis import ENDLESS_FACTOR, Analysis
from reader.testing.audit.fingerprints import Selector, read_epoch
from reader.testing.audit.report import Audit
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
) -> Audit:
    """Read a loader that is already built on real data, and look for repeats, leaks and weak shuffling.

    Rows are compared by their hashes, so augmentation or padding can leave a question open. `key` settles it.

    Parameters
    ----------
    loader : iterable, or list of iterable
        The loader, or one loader for each rank.
    epochs : int, default 2
        The number of epochs to read.
    validation : iterable, or list of iterable, optional
        The validation loader, whose rows must not be training rows.
    key : int, str or callable, optional
        The index, key or function that picks what identifies each row of a minibatch. By default all parts do.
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
    loaders = _as_ranks(loader)
    read = []
    for epoch in range(whole_number("epochs", epochs, 1)):
        if before_epoch:
            before_epoch(epoch)
        read.append([read_epoch(item, key, label, max_steps or _step_limit(item)) for item in loaders])
    if not any(len(item.rows) for item in read[0]):
        raise FactoryError("The loader gave no rows. A minibatch is an array, or a tuple or mapping of arrays.")
    validation_epochs = (
        []
        if validation is None
        else [read_epoch(item, key, label, max_steps or _step_limit(item)) for item in _as_ranks(validation)]
    )
    one_shot = any(hasattr(item, "__next__") for item in loaders) and not any(item.sizes for item in read[-1])
    analysis = Analysis(
        read[:1] if one_shot else read, validation_epochs, samples, shuffled, capped=max_steps is not None
    )
    return Audit(read, list(analysis.observations()))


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
