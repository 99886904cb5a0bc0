"""This module presents the result of `audit` as text and as JSON."""

import dataclasses
from typing import Literal

from reader.testing.audit.records import Record

Status = Literal["ok", "problem", "unknown"]


@dataclasses.dataclass(frozen=True)
class Observation:
    """An observation is the answer to one question about the loader, and the count of rows or steps involved."""

    name: str
    status: Status
    """This is "unknown" where what was read cannot settle the question."""
    text: str
    count: int = 0
    essential: bool = False
    """Whether an audit that leaves this unknown has not shown the loader to be sound."""

    def __str__(self) -> str:
        return f"{self.name:<12}{self.status.upper() if self.status == 'problem' else self.status:<9}{self.text}"


def names_with(status: Status, observations: list[Observation]) -> list[str]:
    return list(dict.fromkeys(observation.name for observation in observations if observation.status == status))


class Audit:
    """This holds the result of `audit`. It is true if it is `ok`, and prints as a summary.

    Parameters
    ----------
    epochs : list of list of Record
        The rows that were read, by epoch and then by rank.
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

    def __init__(self, epochs: list[list[Record]], observations: list[Observation]) -> None:
        self.epochs, self.observations = epochs, observations
        self.problems, self.unknown = names_with("problem", observations), names_with("unknown", observations)
        self._unsettled = names_with("unknown", [observation for observation in observations if observation.essential])

    @property
    def ok(self) -> bool:
        """Return whether no problem was found, and the main observations are known."""
        return not self.problems and not self._unsettled

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Observation:
        return {observation.name: observation for observation in self.observations}[name]

    def to_dict(self) -> dict[str, object]:
        """Return the observations in a form that `json.dumps` accepts."""
        return {"ok": self.ok, "observations": [dataclasses.asdict(observation) for observation in self.observations]}

    def __str__(self) -> str:
        rows = [sum(len(record.rows) for record in ranks) for ranks in self.epochs]
        known_by = "index" if self.epochs[0][0].indexed else "fingerprint"
        lines = [f"{len(self.epochs[0])} loader(s), with {rows} rows in {len(rows)} epoch(s), known by {known_by}"]
        lines += map(str, self.observations)
        if self._unsettled and not self.problems:
            lines.append(f"This is not ok, since too much is unknown: {', '.join(self._unsettled)}.")
        return "\n".join(lines)

    __repr__ = __str__
