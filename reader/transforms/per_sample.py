"""The user's own function of one row."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.sources.foreign import as_array, conform, stream_like
from reader.support.dtypes import Array, Ids
from reader.transforms.base import Context, RowStep, Transform


class PerSample(Transform):
    """Calls `function(row, generator)` for each sample, and serves what it returns.

    The NumPy generator is keyed by the seed and the sample's position, so threads, ranks and resuming change no
    draw. The functions of two streams get the same draws, which keeps an image and its mask together.
    """

    def __init__(self, function: Callable[[Any, np.random.Generator], Any]) -> None:
        try:
            inspect.signature(function).bind(None, None)
        except (TypeError, ValueError):
            raise ArgumentError(f"{function!r} must take a row and a generator: lambda row, generator: ...") from None
        self.function = function

    def bind(self, stream: Stream, context: Context) -> RowStep:
        (example,) = self._results(context.seed, context.turn, context.example(), np.zeros(1, np.int64))
        if example is None:
            raise ArgumentError(f"The function for {stream.name!r} returned None. It must return the row.")
        output = stream_like(stream.name, example)
        return RowStep(output, partial(self._apply, output, context.seed, context.turn))

    def _results(self, seed: int, turn: int, rows: Array, positions: Ids) -> Any:
        bits = np.random.Philox(0)
        generator = np.random.Generator(bits)
        state: Any = bits.state
        # Setting the state is several times faster than making a generator, and faster still from lists.
        key = [seed, 0]
        state.update(state={"key": key, "counter": [0, 0, 0, turn]}, buffer=[0] * 4)
        for row, key[1] in zip(rows, positions.tolist()):
            bits.state = state
            yield self.function(row, generator)

    def _apply(self, output: Stream, seed: int, turn: int, rows: Array, ids: Ids, positions: Ids) -> Array:
        out = np.empty((len(rows), *output.shape), output.dtype)
        _, shape, dtype = output
        for index, result in enumerate(self._results(seed, turn, rows, positions)):
            row = result if type(result) is np.ndarray else as_array(result, f"The result for sample {ids[index]}")
            if row.shape != shape or row.dtype != dtype:
                row = conform(row[None], output, 1, f"For sample {ids[index]}, the function")[0]
            out[index, ...] = row
        return out

    def __repr__(self) -> str:
        return f"PerSample({self.function!r})"
