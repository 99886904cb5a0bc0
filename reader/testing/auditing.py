"""`audit`: what can be told of a loader that is already built on real data."""

import dataclasses
from collections.abc import Callable
from typing import Any

from reader.errors import FactoryError
from reader.support.arguments import whole_number
from reader.testing.evidence import ENDLESS_FACTOR, Evidence, Observation
from reader.testing.fingerprints import Epoch, read_epoch
from reader.testing.trial import length_of


class Audit:
    """`problems` and `unknown` hold names. `audit[name]` has the details."""

    def __init__(self, epochs: list[list[Epoch]], observations: list[Observation]) -> None:
        self.epochs, self.observations = epochs, observations
        self.problems, self.unknown = ([o.name for o in observations if o.status == s] for s in ("problem", "unknown"))

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Observation:
        return {observation.name: observation for observation in self.observations}[name]

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "observations": [dataclasses.asdict(observation) for observation in self.observations]}

    def __str__(self) -> str:
        rows = [sum(len(one.rows) for one in ranks) for ranks in self.epochs]
        lines = [
            f"{o.name:<12}{o.status.upper() if o.status == 'problem' else o.status:<9}{o.text}"
            for o in self.observations
        ]
        return "\n".join([f"{len(self.epochs[0])} loader(s), with {rows} rows in {len(rows)} epoch(s)", *lines])

    __repr__ = __str__


def audit(
    loader: Any,
    epochs: int = 2,
    *,
    validation: Any = None,
    key: Any = None,
    label: Any = None,
    samples: int | None = None,
    shuffled: bool | None = None,
    before_epoch: Callable[[int], None] | None = None,
    max_steps: int | None = None,
) -> Audit:
    """Read a loader, or a list with one for each rank. docs/checking.md describes every option."""
    loaders = _as_ranks(loader)
    read = []
    for epoch in range(whole_number("epochs", epochs, 1)):
        if before_epoch:
            before_epoch(epoch)
        read.append([read_epoch(one, key, label, max_steps or _step_limit(one)) for one in loaders])
    if not any(len(one.rows) for one in read[0]):
        raise FactoryError("The loader gave no rows. A minibatch is an array, or a tuple or mapping of arrays.")
    held = (
        []
        if validation is None
        else [read_epoch(one, key, label, max_steps or _step_limit(one)) for one in _as_ranks(validation)]
    )
    one_shot = any(hasattr(one, "__next__") for one in loaders) and not any(one.sizes for one in read[-1])
    evidence = Evidence(read[:1] if one_shot else read, held, samples, shuffled, capped=max_steps is not None)
    return Audit(read, list(evidence.observations()))


def _as_ranks(loader: Any) -> list[Any]:
    def is_loader(item: Any) -> bool:
        if isinstance(item, list):  # Of minibatches, unless it is itself one.
            return all(isinstance(part, tuple | dict) for part in item)
        return hasattr(item, "__iter__") and not isinstance(item, tuple | dict | str) and not hasattr(item, "shape")

    if not (hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")):
        raise FactoryError(
            f"audit takes a loader to iterate over, not a {type(loader).__name__}. For a factory, use check."
        )
    return list(loader) if isinstance(loader, list | tuple) and loader and all(map(is_loader, loader)) else [loader]


def _step_limit(loader: Any) -> int | None:
    length = length_of(loader)
    return None if length is None else ENDLESS_FACTOR * length + 100
