"""This module reads a factory's signature, and calls it with what it asks for."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from reader.errors import FactoryError
from reader.support.arguments import suggest
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.options import Options
from reader.testing.harness.synthetic_data import SyntheticData

FACTORY_USAGE = """A factory is a function that returns one epoch's minibatches, each (features, labels).
Its parameters' names say what to hand it:

    def make(features, labels, batch_size, shuffle):
        data = TensorDataset(torch.as_tensor(features), torch.as_tensor(labels))
        return DataLoader(data, batch_size, shuffle)

    check(make)"""

_MAX_ONE_HOT_SAMPLES = _MAX_SEQUENCES = 4099
_MAX_PROCESSES = 3
# In timeouts. A factory may write files or compile, and a loader starts its workers before its first minibatch.
SET_UP_PATIENCE, FIRST_MINIBATCH_PATIENCE = 12, 3
_DATA = ("features", "labels", "dataset", "path", "sequences", "texts", "folder")
_FIELDS = {
    **{name: name for name in ("batch_size", "shuffle", "window", "seed", "epoch", "epoch_size")},
    **{name: name for name in ("world_size", "num_workers", "dtype", "device", "files", "split", "start_method")},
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
    if "texts" in named and ("sequences" in named or not {"labels", "dataset", "path"} & set(named)):
        raise factory_error("The factory takes texts, which go only with labelled rows.")
    if ("rank" in named) != ("world_size" in named):
        raise factory_error("The factory must take both rank and world_size, or neither.")
    if {"batch_size", "minibatch_size"} <= set(named):
        raise factory_error("The factory takes batch_size (rows a rank) and minibatch_size (rows in all). Keep one.")
    return [name for name in named if name in PARAMETERS]


class RankProcess(NamedTuple):
    """This describes the present process, where each rank is one of its own."""

    rank: int
    world_size: int
    gather: Callable[[Any], list[Any]]


class LoaderFactory:
    """This wraps the user's factory function.

    `capabilities` holds the case fields that can be set, and the features that probing found in the loader. `fixed`
    holds the case fields that must keep one value.
    """

    def __init__(self, make: Factory, folder: Path, fixed: Mapping[str, Any], options: Options | None = None) -> None:
        self.make, self.folder, self.options = make, folder, options or Options()
        self.parameters = parameters_of(make)
        self.capabilities = {_FIELDS[name] for name in self.parameters if name in _FIELDS}
        self.capabilities |= {"dataset", "sequences"} & set(self.parameters)
        self.capabilities |= set() if "sequences" in self.capabilities else {"rows"}
        self.labelled = bool({"labels", "dataset", "path"} & set(self.parameters))
        self.capabilities |= {"duplicates"} if self.labelled and "rows" in self.capabilities else set()
        self.capabilities |= {"world_size"} if self.options.processes else set()
        self.per_rank = "batch_size" in self.parameters
        self.builds_each_epoch = "epoch" in self.parameters and not self.options.before_epoch
        given = {**(make.keywords if isinstance(make, functools.partial) else {}), **fixed}
        self.fixed = {_FIELDS[name]: value for name, value in given.items() if name in _FIELDS}
        if "drop_last" in given:
            self.fixed["mode"] = "drop" if given["drop_last"] else "partial"
        self.deterministic: bool | None = None  # Filled in when an invariant first asks.
        self.heartbeat: Callable[[float], None] = lambda patience: None
        """This tells of progress, and says how many timeouts may pass before the next."""
        self.calls: list[str] = []
        """These are the calls that were made in the current case, as lines of Python."""
        self.process: RankProcess | None = None

    def adapt(self, case: Case) -> Case:
        """Return the closest case to `case` that this factory supports."""
        plain, capabilities = Case(case.samples, case.batch_size), self.capabilities
        changes = {name: getattr(plain, name) for name in (*_FIELDS.values(), "duplicates") if name not in capabilities}
        samples = min(case.samples, self.options.max_samples or case.samples)
        if case.mode == "full" and "minibatch_mode" not in self.parameters:
            changes["mode"] = "partial"
        if "shuffle" not in capabilities and "window" in capabilities:
            changes["shuffle"] = case.window is not None
        if "path" in self.parameters:
            # Many sound readers of text parse every column as float32.
            changes["first_label"] = 0
        if "one_hot" in capabilities:
            changes["first_label"], samples = 0, min(samples, _MAX_ONE_HOT_SAMPLES)
        if "sequences" in capabilities:
            changes["sequences"], samples = True, min(samples, _MAX_SEQUENCES)
        if "rows" not in capabilities:
            # The other invariants count rows, so only `budget` tries epoch sizes.
            changes.update(mode="partial", epoch_size=None)
        if self.options.processes:
            changes["world_size"] = min(case.world_size, _MAX_PROCESSES)
        case = case.but(**{**changes, "samples": samples, **self.fixed})
        return case if case.shuffle else case.but(window=None)

    def build(self, case: Case, data: SyntheticData, rank: int, epoch: int) -> Any:
        own = {"rank": rank, "epoch": epoch, "drop_last": case.mode == "drop", "files": case.file_count}
        names = [name for name in self.parameters if name not in _DATA]
        settings = {name: own[name] if name in own else getattr(case, _FIELDS[name]) for name in names}
        inputs = [name for name in self.parameters if name in _DATA]
        self.calls.append(f"loader = make({', '.join([*inputs, *(f'{k}={v!r}' for k, v in settings.items())])})")
        self.heartbeat(SET_UP_PATIENCE)
        return self.make(**{name: getattr(data, name) for name in inputs}, **settings)
