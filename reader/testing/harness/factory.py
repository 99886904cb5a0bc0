"""This module reads a factory's signature, calls it, and gets each epoch from the loader that it returns."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reader.errors import FactoryError
from reader.minibatch import Matrix
from reader.support.arguments import suggest
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.decoding import LoaderFormatError
from reader.testing.harness.synthetic_data import SyntheticData, sequence_length

FACTORY_USAGE = """A factory is a function that returns one epoch's minibatches, each (features, labels).
Its parameters' names say what to hand it:

    def make(features, labels, batch_size, shuffle):
        data = TensorDataset(torch.as_tensor(features), torch.as_tensor(labels))
        return DataLoader(data, batch_size, shuffle)

    check(make)"""

_MAX_ONE_HOT_SAMPLES = _MAX_SEQUENCES = 4099
_DATA = ("features", "labels", "dataset", "path", "sequences")
_FIELDS = {
    **{name: name for name in ("batch_size", "shuffle", "window", "seed", "epoch", "epoch_size")},
    **{name: name for name in ("world_size", "num_workers", "dtype", "device")},
    "minibatch_size": "batch_size",
    "drop_last": "mode",
    "minibatch_mode": "mode",
}
SETTINGS = tuple(_FIELDS)
PARAMETERS = (*_DATA, *_FIELDS, "rank")


def factory_error(problem: str) -> FactoryError:
    return FactoryError(f"{problem}\n\n{FACTORY_USAGE}")


def parameters_of(make: object) -> list[str]:
    """Return the names of the parameters that the harness fills in, or raise if the signature is unusable."""
    if not callable(make):
        raise factory_error(f"This is a {type(make).__name__}, not a factory. For a loader that is built, use audit.")
    parameters = inspect.signature(make).parameters
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    for name, parameter in named.items():
        if name not in PARAMETERS and parameter.default is parameter.empty:
            raise factory_error(f"The factory's parameter {name!r} is unknown. {suggest(name, PARAMETERS)}")
        if name in PARAMETERS and parameter.kind is parameter.POSITIONAL_ONLY:
            raise factory_error(f"The factory's parameter {name!r} must take a keyword.")
    if "sequences" in named and {"features", "dataset", "path"} & set(named):
        raise factory_error("The factory takes sequences, which go only with labels.")
    if not {"features", "dataset", "path", "sequences"} & set(named):
        raise factory_error("The factory takes no data. It needs features and labels, dataset, path or sequences.")
    if ("rank" in named) != ("world_size" in named):
        raise factory_error("The factory must take both rank and world_size, or neither.")
    if {"batch_size", "minibatch_size"} <= set(named):
        raise factory_error("The factory takes batch_size (rows a rank) and minibatch_size (rows in all). Keep one.")
    return [name for name in named if name in PARAMETERS]


class LoaderFactory:
    """This wraps the user's factory function.

    `capabilities` holds the case fields that can be set, and the features that probing found in the loader. `fixed`
    holds the case fields that must keep one value.
    """

    def __init__(self, make: Factory, folder: Path, fixed: Mapping[str, Any]) -> None:
        self.make, self.folder = make, folder
        self.parameters = parameters_of(make)
        self.capabilities = {_FIELDS[name] for name in self.parameters if name in _FIELDS}
        self.capabilities |= {"dataset", "sequences"} & set(self.parameters)
        self.capabilities |= set() if "sequences" in self.capabilities else {"rows"}
        self.labelled = bool({"labels", "dataset", "path"} & set(self.parameters))
        self.per_rank = "batch_size" in self.parameters
        given = {**(make.keywords if isinstance(make, functools.partial) else {}), **fixed}
        self.fixed = {_FIELDS[name]: value for name, value in given.items() if name in _FIELDS}
        if "drop_last" in given:
            self.fixed["mode"] = "drop" if given["drop_last"] else "partial"
        self.deterministic: bool | None = None  # Filled in when an invariant first asks.
        self.heartbeat: Callable[[], None] = lambda: None

    def adapt(self, case: Case) -> Case:
        """Return the closest case to `case` that this factory supports."""
        plain = Case(case.samples, case.batch_size)
        changes = {name: getattr(plain, name) for name in _FIELDS.values() if name not in self.capabilities}
        if case.mode == "full" and "minibatch_mode" not in self.parameters:
            changes["mode"] = "partial"
        if "shuffle" not in self.capabilities and "window" in self.capabilities:
            changes["shuffle"] = case.window is not None
        if "path" in self.parameters:
            # Many sound readers of text parse every column as float32.
            changes["first_label"] = 0
        if "one_hot" in self.capabilities:
            changes.update(first_label=0, samples=min(case.samples, _MAX_ONE_HOT_SAMPLES))
        if "sequences" in self.capabilities:
            # The other invariants count rows, so only `budget` tries epoch sizes.
            changes.update(sequences=True, mode="partial", epoch_size=None, samples=min(case.samples, _MAX_SEQUENCES))
        case = case.but(**{**changes, **self.fixed})
        return case if case.shuffle else case.but(window=None)

    def build(self, case: Case, data: SyntheticData, rank: int, epoch: int) -> Any:
        values = {"rank": rank, "epoch": epoch, "drop_last": case.mode == "drop"}
        self.heartbeat()
        return self.make(
            **{
                name: values[name]
                if name in values
                else getattr(data if name in _DATA else case, _FIELDS.get(name, name))
                for name in self.parameters
            }
        )


class Session:
    """A session is one rank's training run, which may span several epochs."""

    def __init__(self, factory: LoaderFactory, case: Case, data: SyntheticData, rank: int) -> None:
        self._subject, self._case, self._data, self._rank = factory, case, data, rank
        self.built: Any = None

    def restart(self) -> "Session":
        """Return a new session over the same arrays."""
        return Session(self._subject, self._case, self._data, self._rank)

    def loader(self, epoch: int) -> Any:
        """Return what the user's training loop would iterate over in this epoch."""
        factory = self._subject
        if self.built is None or "epoch" in factory.parameters:
            self.built = None  # As in the user's loop, the last epoch's loader may go first.
            self.built = factory.build(self._case, self._data, self._rank, epoch)
        if is_cntk_style(self.built):
            return CntkEpoch(self.built, factory, self._case, self._rank, epoch)
        if not (hasattr(self.built, "__iter__") or hasattr(self.built, "__getitem__")):
            raise LoaderFormatError(f"the factory returned a {type(self.built).__name__}, which cannot be iterated")
        return self.built


def is_cntk_style(built: object) -> bool:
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
            reader.StartDistributedMinibatchLoop(size, epoch, rank, case.world_size, *epoch_size)
        else:
            reader.StartMinibatchLoop(size, epoch, *epoch_size)

    def __iter__(self) -> Iterator[Any]:
        matrices = [Matrix(), Matrix()] if accepts(self.reader.GetMinibatch, 2) else []
        while (got := self.reader.GetMinibatch(*matrices)) is not None and got is not False:
            yield tuple(matrix.array.T for matrix in matrices) if got is True else got

    def __len__(self) -> int:
        return len(self.reader)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reader, name)
