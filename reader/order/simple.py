"""The orders that take each row by itself: as stored, shuffled, or drawn with replacement."""

from typing import Any

import numpy as np

from reader.order import shuffles
from reader.order.base import Order
from reader.support.arguments import whole_number
from reader.support.dtypes import Ids


class Sequential(Order):
    """The rows as they are stored."""

    reshuffles = False

    def ids(self, positions: Ids) -> Ids:
        ids = np.empty(len(positions), np.int64)
        shuffles.keep(positions, ids, self.samples)
        return ids

    def state(self) -> dict[str, Any]:
        return self._usual_state(shuffle=False)


class Shuffle(Order):
    """A new permutation for each sweep, of all rows or within each `window` of them."""

    def __init__(self, samples: int, seed: int, window: int | None = None) -> None:
        super().__init__(samples, seed)
        self._key = np.uint64(self.seed)
        # Options that give the same order are given the same form, since states are compared by them.
        if window is not None and (window := whole_number("window", window, 1)) < samples:
            self.window = window

    def ids(self, positions: Ids) -> Ids:
        ids, window = np.empty(len(positions), np.int64), self.window or self.samples
        shuffles.permute(positions, ids, self.samples, window, self._key, shuffles.new_scratch())
        return ids

    def state(self) -> dict[str, Any]:
        return self._usual_state()

    @property
    def is_plain_shuffle(self) -> bool:
        return self.window is None and self.samples > shuffles.LARGEST_TABLE


class Replacement(Order):
    """An independent draw for each position."""

    permutes = False

    def ids(self, positions: Ids) -> Ids:
        ids = np.empty(len(positions), np.int64)
        shuffles.draw(positions, ids, self.samples, np.uint64(self.seed))
        return ids

    def state(self) -> dict[str, Any]:
        return self._usual_state(replacement=True)
