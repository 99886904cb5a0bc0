"""Gives JAX its own copy of an array that CuPy made.

XLA lets go of foreign memory as soon as its last use is queued, and not when that is done. CuPy would then refill
memory that a training step has yet to read.
"""

from collections import deque
from typing import Any


class JaxHandOver:
    def __init__(self, jax: Any) -> None:
        self._jax = jax
        # The second result is ready when the copy is, and unlike that it cannot be deleted or donated by the user.
        self._copy = jax.jit(lambda rows: (jax.numpy.copy(rows), jax.numpy.zeros(())))
        self._held: deque[tuple[Any, Any]] = deque()

    def __call__(self, array: Any) -> Any:
        while self._held and self._held[0][1].is_ready():
            self._held.popleft()
        own, done = self._copy(self._jax.dlpack.from_dlpack(array))
        self._held.append((array, done))
        return own

    def wait(self) -> None:
        """Let go of all arrays, once they have been copied."""
        while self._held:
            self._held[0][1].block_until_ready()
            self._held.popleft()
