"""Which sample sits at each position of the timeline."""

from dataclasses import dataclass

import numpy as np

from reader.arguments import flag, whole_number
from reader.dtypes import Ids
from reader.errors import ArgumentError
from reader.timeline import shuffles

MAX_SAMPLES = 2**62 - 2


@dataclass(frozen=True)
class Order:
    """A pure function from positions to sample ids. Build it with `checked`."""

    samples: int
    seed: int = 0
    shuffle: bool = True
    window: int | None = None
    replacement: bool = False

    @classmethod
    def checked(cls, samples: int, seed: int, shuffle: bool, window: int | None, replacement: bool) -> "Order":
        samples = whole_number("len(source)", samples, 1, MAX_SAMPLES)
        shuffle, replacement = flag("shuffle", shuffle), flag("replacement", replacement)
        if replacement and not shuffle:
            raise ArgumentError("replacement=True draws at random, so it cannot go with shuffle=False.")
        if window is not None:
            window = whole_number("window", window, 1)
            if replacement or not shuffle:
                other = "replacement=True" if replacement else "shuffle=False"
                raise ArgumentError(f"window={window} limits a shuffle, so it cannot go with {other}.")
            if window >= samples:
                window = None
        return cls(samples, whole_number("seed", seed, 0, 2**64 - 1), shuffle, window, replacement)

    def ids(self, positions: Ids) -> Ids:
        ids = np.empty(len(positions), np.int64)
        if self.replacement:
            shuffles.draw(positions, ids, self.samples, np.uint64(self.seed))
        elif self.shuffle:
            window, scratch = self.window or self.samples, np.empty((2, shuffles.LARGEST_TABLE), np.uint32)
            shuffles.permute(positions, ids, self.samples, window, np.uint64(self.seed), scratch)
        else:
            shuffles.keep(positions, ids, self.samples)
        return ids
