"""The user's factory: which knobs it has, and how to get each epoch out of it."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reader.errors import FactoryError
from reader.minibatch import Matrix
from reader.support.arguments import suggest
from reader.testing.cases import Case
from reader.testing.data import Data, sequence_length
from reader.testing.decoding import WrongForm

RIGHT_FORM = """A factory is a function that returns one epoch's minibatches, each (features, labels).
Its parameters' names say what to hand it:

    def make(features, labels, batch_size, shuffle):
        data = TensorDataset(torch.as_tensor(features), torch.as_tensor(labels))
        return DataLoader(data, batch_size, shuffle)

    check(make)"""

_MOST_ONE_HOT_SAMPLES = _MOST_SEQUENCES = 4099
_DATA = ("features", "labels", "dataset", "path", "sequences")
_FIELDS = {
    **{name: name for name in ("batch_size", "shuffle", "window", "seed", "epoch", "epoch_size")},
    **{name: name for name in ("world_size", "num_workers", "dtype", "device")},
    "minibatch_size": "batch_size",
    "drop_last": "mode",
    "minibatch_mode": "mode",
}
KNOBS = tuple(_FIELDS)
PARAMETERS = (*_DATA, *_FIELDS, "rank")


def wrong_factory(problem: str) -> FactoryError:
    return FactoryError(f"{problem}\n\n{RIGHT_FORM}")


def parameters_of(make: Any) -> list[str]:
    if not callable(make):
        raise wrong_factory(f"This is a {type(make).__name__}, not a factory. For a loader that is built, use audit.")
    named = {name: p for name, p in inspect.signature(make).parameters.items() if not str(p).startswith("*")}
    for name, parameter in named.items():
        if name not in PARAMETERS and parameter.default is parameter.empty:
            raise wrong_factory(f"The factory's parameter {name!r} is unknown. {suggest(name, PARAMETERS)}")
        if name in PARAMETERS and parameter.kind is parameter.POSITIONAL_ONLY:
            raise wrong_factory(f"The factory's parameter {name!r} must take a keyword.")
    if "sequences" in named and {"features", "dataset", "path"} & set(named):
        raise wrong_factory("The factory takes sequences, which go only with labels.")
    if not {"features", "dataset", "path", "sequences"} & set(named):
        raise wrong_factory("The factory takes no data. It needs features and labels, dataset, path or sequences.")
    if ("rank" in named) != ("world_size" in named):
        raise wrong_factory("The factory must take both rank and world_size, or neither.")
    if {"batch_size", "minibatch_size"} <= set(named):
        raise wrong_factory("The factory takes batch_size (rows a rank) and minibatch_size (rows in all). Keep one.")
    return [name for name in named if name in PARAMETERS]


class Subject:
    """`traits` holds the case fields that can be set, and what the loader was found to have."""

    def __init__(self, make: Callable[..., Any], folder: Path, fixed: Mapping[str, Any]) -> None:
        self.make, self.folder = make, folder
        self.parameters = parameters_of(make)
        self.traits = {_FIELDS[name] for name in self.parameters if name in _FIELDS}
        self.traits |= {"dataset", "sequences"} & set(self.parameters)
        self.traits |= set() if "sequences" in self.traits else {"rows"}
        self.labelled = bool({"labels", "dataset", "path"} & set(self.parameters))
        self.per_rank = "batch_size" in self.parameters
        given = {**(make.keywords if isinstance(make, functools.partial) else {}), **fixed}
        self.fixed = {_FIELDS[name]: value for name, value in given.items() if name in _FIELDS}
        if "drop_last" in given:
            self.fixed["mode"] = "drop" if given["drop_last"] else "partial"
        self.findings: dict[str, bool] = {}
        self.pulse: Callable[[], None] = lambda: None

    def fit(self, case: Case) -> Case:
        """The nearest case that this factory can be given."""
        plain = Case(case.samples, case.batch_size)
        changes = {name: getattr(plain, name) for name in _FIELDS.values() if name not in self.traits}
        if case.mode == "full" and "minibatch_mode" not in self.parameters:
            changes["mode"] = "partial"
        if "shuffle" not in self.traits and "window" in self.traits:
            changes["shuffle"] = case.window is not None
        if "path" in self.parameters:
            # Many sound readers of text parse every column as float32.
            changes["first_label"] = 0
        if "one_hot" in self.traits:
            changes.update(first_label=0, samples=min(case.samples, _MOST_ONE_HOT_SAMPLES))
        if "sequences" in self.traits:
            # The other invariants count rows, so only `budget` tries epoch sizes.
            changes.update(sequences=True, mode="partial", epoch_size=None, samples=min(case.samples, _MOST_SEQUENCES))
        case = case.but(**{**changes, **self.fixed})
        return case if case.shuffle else case.but(window=None)

    def build(self, case: Case, data: Data, rank: int, epoch: int) -> Any:
        values = {"rank": rank, "epoch": epoch, "drop_last": case.mode == "drop"}
        self.pulse()
        return self.make(
            **{
                name: values[name]
                if name in values
                else getattr(data if name in _DATA else case, _FIELDS.get(name, name))
                for name in self.parameters
            }
        )


class Session:
    """One rank's run: `loader(e)` is what the user's loop would iterate over in epoch e."""

    def __init__(self, subject: Subject, case: Case, data: Data, rank: int) -> None:
        self._subject, self._case, self._data, self._rank = subject, case, data, rank
        self.built: Any = None

    def anew(self) -> "Session":
        """Over the same arrays."""
        return Session(self._subject, self._case, self._data, self._rank)

    def loader(self, epoch: int) -> Any:
        subject = self._subject
        if self.built is None or "epoch" in subject.parameters:
            self.built = None  # As in the user's loop, the last epoch's loader may go first.
            self.built = subject.build(self._case, self._data, self._rank, epoch)
        if is_cntk_style(self.built):
            return StartedLoop(self.built, subject, self._case, self._rank, epoch)
        if not (hasattr(self.built, "__iter__") or hasattr(self.built, "__getitem__")):
            raise WrongForm(f"the factory returned a {type(self.built).__name__}, which cannot be iterated")
        return self.built


def is_cntk_style(built: Any) -> bool:
    return hasattr(built, "StartMinibatchLoop") and hasattr(built, "GetMinibatch") and not hasattr(built, "__iter__")


def accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


class StartedLoop:
    """An epoch of a reader in CNTK's style, as an iterable."""

    def __init__(self, reader: Any, subject: Subject, case: Case, rank: int, epoch: int) -> None:
        self.reader = reader
        size = case.batch_size * (case.world_size if subject.per_rank else 1)
        sweep = sum(map(sequence_length, range(case.samples))) if case.sequences else case.samples
        epoch_size = [case.epoch_size or sweep] if accepts(reader.StartMinibatchLoop, 3) else []
        if case.world_size > 1 and "rank" not in subject.parameters:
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
