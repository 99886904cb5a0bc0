"""This module gets each epoch from the loader that a factory returns, as the user's training loop would."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from reader.minibatch import Matrix
from reader.testing.harness.case import Case
from reader.testing.harness.decoding import LoaderFormatError
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.synthetic_data import SyntheticData, sequence_length


class Session:
    """A session is one rank's training run, which may span several epochs."""

    def __init__(self, factory: LoaderFactory, case: Case, data: SyntheticData, rank: int) -> None:
        self._factory, self._case, self._data, self._rank = factory, case, data, rank
        self.built: Any = None

    def restart(self) -> "Session":
        """Return a new session over the same arrays."""
        return Session(self._factory, self._case, self._data, self._rank)

    def loader(self, epoch: int) -> Any:
        """Return what the user's training loop would iterate over in this epoch."""
        if self.built is None or self._factory.builds_each_epoch:
            self._build(epoch)
        return self.same_loader(epoch)

    def same_loader(self, epoch: int) -> Any:
        """As `loader`, but never a new object."""
        self._announce(epoch)
        return self._iterable(epoch)

    def restored(self, epoch: int, state: object) -> Any:
        """Return a new loader that has loaded a state. As in a training loop, `before_epoch` comes after that."""
        self._build(epoch)
        loader = self._iterable(epoch)
        self._factory.calls.append("loader.load_state_dict(state)")
        loader.load_state_dict(state)
        self._announce(epoch)
        return loader

    def _build(self, epoch: int) -> None:
        self.built = None  # As in the user's loop, the last epoch's loader may go first.
        self.built = self._factory.build(self._case, self._data, self._rank, epoch)

    def _announce(self, epoch: int) -> None:
        if before_epoch := self._factory.options.before_epoch:
            self._factory.calls.append(f"before_epoch(loader, {epoch})")
            before_epoch(self.built, epoch)

    def _iterable(self, epoch: int) -> Any:
        if _is_cntk_style(self.built):
            return CntkEpoch(self.built, self._factory, self._case, self._rank, epoch)
        if not (hasattr(self.built, "__iter__") or hasattr(self.built, "__getitem__")):
            raise LoaderFormatError(f"the factory returned a {type(self.built).__name__}, which cannot be iterated")
        return self.built


def _is_cntk_style(built: object) -> bool:
    return hasattr(built, "StartMinibatchLoop") and hasattr(built, "GetMinibatch") and not hasattr(built, "__iter__")


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Return whether the function can be called with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


class CntkEpoch:
    """This adapts one epoch of a reader with CNTK's methods to an iterable."""

    def __init__(self, reader: Any, factory: LoaderFactory, case: Case, rank: int, epoch: int) -> None:
        self.reader = reader
        size = case.batch_size * (case.world_size if factory.per_rank else 1)
        sweep = sum(map(sequence_length, range(case.samples))) if case.sequences else case.samples
        epoch_size = [case.epoch_size or sweep] if accepts(reader.StartMinibatchLoop, 3) else []
        if case.world_size > 1 and "rank" not in factory.parameters:
            method, arguments = "StartDistributedMinibatchLoop", (size, epoch, rank, case.world_size, *epoch_size)
        else:
            method, arguments = "StartMinibatchLoop", (size, epoch, *epoch_size)
        factory.calls.append(f"loader.{method}{arguments}")
        getattr(reader, method)(*arguments)

    def __iter__(self) -> Iterator[Any]:
        matrices = [Matrix(), Matrix()] if accepts(self.reader.GetMinibatch, 2) else []
        while (got := self.reader.GetMinibatch(*matrices)) is not None and got is not False:
            yield tuple(matrix.array.T for matrix in matrices) if got is True else got

    def __len__(self) -> int:
        return len(self.reader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reader, name)
