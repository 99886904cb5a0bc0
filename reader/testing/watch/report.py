"""This module presents what `watch` has found, as text and as JSON."""

import dataclasses

from reader.testing.audit.report import Observation, names_with


@dataclasses.dataclass(frozen=True)
class LoaderReport:
    """What was found of one loader, as one line of the script read it."""

    name: str
    site: str
    role: str
    passes: int
    ranks: int
    waited: float
    """The seconds that its loops waited for minibatches, on the rank that waited longest."""
    elapsed: float
    """The seconds that those loops took."""
    observations: list[Observation]

    def __str__(self) -> str:
        passes = f"{self.passes} pass{'es' * (self.passes > 1)}" + f" on {self.ranks} ranks" * (self.ranks > 1)
        share = self.waited / self.elapsed if self.elapsed else 0
        waiting = (
            f"{'waiting':<12}{share:<9.1%}The loops waited for data for {self.waited:.2f} of {self.elapsed:.2f} s."
        )
        lines = "".join(f"\n  {line}" for line in (*self.observations, waiting))
        return f"{self.role.capitalize()} at {self.site}: {self.name}, {passes}{lines}"


class WatchReport:
    """This holds the result of `watch`. It is true if it is `ok`, and prints as a summary.

    Parameters
    ----------
    loaders : list of LoaderReport
        For each loader, its `role`, its `observations`, and the seconds `waited` of those `elapsed`.
    notes : list of str
        What could not be watched.

    Attributes
    ----------
    problems, unknown : list of str
        The names of the observations that found a problem in any loader, and of those that were left open.

    Examples
    --------
    >>> from reader import DataReader, sources
    >>> from reader.testing import watch
    >>> watched = watch(DataReader(sources.arrays(features=range(40)), 4))
    >>> rows = [minibatch.size for epoch in range(2) for minibatch in watched]
    >>> report = watched.report()
    >>> report.ok, report.loaders[0].passes
    (True, 2)
    """

    def __init__(self, loaders: list[LoaderReport], notes: list[str]) -> None:
        self.loaders, self.notes = loaders, notes
        observations = [observation for loader in loaders for observation in loader.observations]
        self.problems, self.unknown = names_with("problem", observations), names_with("unknown", observations)

    @property
    def ok(self) -> bool:
        """Return whether some loader was read, and no problem was found."""
        return bool(self.loaders) and not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, object]:
        """Return the report in a form that `json.dumps` accepts."""
        loaders = list(map(dataclasses.asdict, self.loaders))
        return {"ok": self.ok, "problems": self.problems, "loaders": loaders, "notes": self.notes}

    def __str__(self) -> str:
        verdict = f"Found problems: {', '.join(self.problems)}." if self.problems else "No problem was found."
        if not self.loaders:
            verdict = "No loader was seen to be read, so nothing was checked."
        return "\n".join([*map(str, self.loaders), *self.notes, verdict])

    __repr__ = __str__
