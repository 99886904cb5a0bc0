"""This module presents the result of `audit` as text and as JSON."""

import dataclasses
from typing import Literal

from reader.testing.audit.fingerprints import EpochHashes

Status = Literal["ok", "problem", "unknown"]


@dataclasses.dataclass(frozen=True)
class Observation:
    """An observation is the answer to one question about the loader, and the count of rows or steps involved."""

    name: str
    status: Status
    """This is "unknown" where the rows alone cannot settle the question."""
    text: str
    count: int = 0


class Audit:
    """This holds the result of `audit`. It is true if no problem was found, and prints as a summary.

    Parameters
    ----------
    epochs : list of list of EpochHashes
        The row hashes, by epoch and then by rank.
    observations : list of Observation
        The answer to each question. ``result[name]`` looks one up.

    Attributes
    ----------
    problems, unknown : list of str
        The names of the observations that found a problem, and of those that the rows could not settle.

    Examples
    --------
    >>> import numpy as np
    >>> from reader.testing import audit
    >>> result = audit([(np.arange(20),)], validation=[(np.arange(17, 30),)], shuffled=False)
    >>> result.problems, result["validation"].count
    (['validation'], 3)
    """

    def __init__(self, epochs: list[list[EpochHashes]], observations: list[Observation]) -> None:
        self.epochs, self.observations = epochs, observations
        self.problems, self.unknown = ([o.name for o in observations if o.status == s] for s in ("problem", "unknown"))

    @property
    def ok(self) -> bool:
        """Return whether no problem was found."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Observation:
        return {observation.name: observation for observation in self.observations}[name]

    def to_dict(self) -> dict[str, object]:
        """Return the observations in a form that `json.dumps` accepts."""
        return {"ok": self.ok, "observations": [dataclasses.asdict(observation) for observation in self.observations]}

    def __str__(self) -> str:
        rows = [sum(len(record.rows) for record in ranks) for ranks in self.epochs]
        lines = [
            f"{o.name:<12}{o.status.upper() if o.status == 'problem' else o.status:<9}{o.text}"
            for o in self.observations
        ]
        return "\n".join([f"{len(self.epochs[0])} loader(s), with {rows} rows in {len(rows)} epoch(s)", *lines])

    __repr__ = __str__
