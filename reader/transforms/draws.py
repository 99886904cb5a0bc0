"""The NumPy generators that users' functions are given. Their keys are a stored format: see docs/stored-formats.md."""

from typing import Any

import numpy as np


class KeyedGenerator:
    """One generator that is set afresh for each position, which is several times faster than making a new one."""

    def __init__(self, seed: int, chain_index: int, *, for_batch: bool = False) -> None:
        """`chain_index` counts the functions that come earlier in the chain."""
        self._bits, self._key = np.random.Philox(0), [seed, 0]
        self._generator = np.random.Generator(self._bits)
        # NumPy reads lists faster than arrays.
        own = {"state": {"key": self._key, "counter": [0, 0, int(for_batch), chain_index]}, "buffer": [0] * 4}
        self._state: Any = {**self._bits.state, **own}

    def at(self, position: int) -> np.random.Generator:
        self._key[1] = position
        self._bits.state = self._state
        return self._generator
