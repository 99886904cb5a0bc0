"""The user's own functions of a whole minibatch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from reader.errors import DataError
from reader.minibatch import Minibatch
from reader.transforms.base import as_list
from reader.transforms.draws import KeyedGenerator
from reader.transforms.per_sample import require_two_arguments
from reader.user_code.draws import Purpose, Reseed, SeededDraws

BatchFunction: TypeAlias = Callable[[Minibatch, np.random.Generator], Mapping[str, Any]]


class BatchTransform:
    """Applies the functions of the `batch_transform` argument in turn."""

    def __init__(self, functions: BatchFunction | Sequence[BatchFunction], seed: int) -> None:
        self._functions, self._seed, self._draws = as_list(functions), seed, SeededDraws(functions, repeatable=False)
        for function in self._functions:
            require_two_arguments(function, "batch")
        self._generators = [
            KeyedGenerator(seed, chain_index, for_batch=True) for chain_index in range(len(self._functions))
        ]

    def __call__(self, minibatch: Minibatch, position: int) -> Minibatch:
        """`position` is that of this rank's first row, and keys the draws."""
        return self._draws.run(partial(self._apply, minibatch, position), self._seed)

    def _apply(self, minibatch: Minibatch, position: int, reseed: Reseed) -> Minibatch:
        for chain_index, (function, generator) in enumerate(zip(self._functions, self._generators)):
            if reseed:
                reseed(Purpose.BATCH_FUNCTION + chain_index, position)
            result = function(minibatch, generator.at(position))
            if not isinstance(result, Mapping):
                raise DataError(
                    f"The batch transform {function!r} must return a mapping, but gave {type(result).__name__}."
                )
            minibatch = minibatch.holding(result)
        return minibatch
