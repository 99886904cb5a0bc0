"""What the reader needs of an order."""

from abc import ABC, abstractmethod
from typing import Any

from reader.support.arguments import whole_number
from reader.support.dtypes import Ids

MAX_SAMPLES = 2**62 - 2


class Order(ABC):
    """A pure function from positions on the timeline to the ids of a source. Subclass it, and define `ids`.

    Parameters
    ----------
    samples : int
        The length of the source.
    seed : int
        The reader's seed, from 0 to 2**64 - 1.

    Attributes
    ----------
    permutes : bool
        Whether each sweep of `samples` positions holds every id once. Counting the steps of sequences needs that.
    reshuffles : bool
        Whether sweeps may differ. If not, what is worked out for one serves them all.
    window : int or None
        If set, each run of this many positions in a sweep is mixed only within itself.
    lanes : int
        A minibatch is laid out by position modulo this, so that each rank's share comes from few lanes.

    Examples
    --------
    >>> from reader import DataReader, Order, sources
    >>> class Backwards(Order):
    ...     def ids(self, positions):
    ...         return self.samples - 1 - positions % self.samples
    >>> DataReader(sources.arrays(features=range(4)), 3, order=Backwards).GetMinibatch().ids.tolist()
    [3, 2, 1]
    """

    permutes = reshuffles = True
    window: int | None = None
    lanes = 1

    def __init__(self, samples: int, seed: int) -> None:
        self.samples = whole_number("len(source)", samples, 1, MAX_SAMPLES)
        self.seed = whole_number("seed", seed, 0, 2**64 - 1)

    @abstractmethod
    def ids(self, positions: Ids) -> Ids:
        """The id at each position, as a new int64 array. It must not depend on which other positions are asked for."""

    def options(self) -> dict[str, Any]:
        """Whatever else decides the ids, as JSON-safe values. A state does not load where they differ."""
        return {}

    def state(self) -> dict[str, Any]:
        """This order's part of a saved state."""
        return {**self._usual_state(), "order": {"name": type(self).__qualname__, **self.options()}}

    def _usual_state(self, **own: Any) -> dict[str, Any]:
        return {"seed": self.seed, "shuffle": True, "window": self.window, "replacement": False, **own}

    @property
    def is_plain_shuffle(self) -> bool:
        """Whether this is the default shuffle of more rows than a table deals, which a GPU can compute for itself."""
        return False

    @property
    def fixed_window(self) -> int | None:
        """The `window`, if it holds the same rows in every sweep."""
        return self.window
