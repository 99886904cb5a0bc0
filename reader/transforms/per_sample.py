"""The user's own function of one row."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.execution import shared_memory
from reader.schema import Stream
from reader.sources.conforming import as_array, conform, packed_sequences, stream_like
from reader.sources.ragged import Sequences
from reader.support.dtypes import Array, Ids
from reader.transforms.base import BindContext, SampleFunction, Transform
from reader.transforms.draws import KeyedGenerator
from reader.transforms.ops import Op, RowStep, SequenceStep
from reader.user_code.draws import Purpose, Reseed, SeededDraws
from reader.user_code.items import blame


class PerSample(Transform):
    """Call a function of your own for each sample, and serve what it returns. A bare function in a chain is one.

    Parameters
    ----------
    function : callable
        `function(row, generator)`. A row of sequences is a whole one, whose length may change. The NumPy generator is
        keyed by the seed and the sample's position, so threads, ranks and resuming change no draw. The functions of
        two streams get the same draws.

    Examples
    --------
    >>> from reader import DataReader, sources
    >>> noisy = {"features": lambda row, generator: row + generator.normal(size=row.shape)}
    >>> DataReader(sources.arrays(features=[[0.0, 1.0]]), 1, transforms=noisy).GetMinibatch()["features"].shape
    (1, 2)
    """

    def __init__(self, function: SampleFunction) -> None:
        require_two_arguments(function, "row")
        self.function = function

    def bind(self, stream: Stream, context: BindContext) -> Op:
        calls = _Calls(self.function, context.seed, context.functions_before)
        (example,) = calls.run(list, context.example(), np.zeros(1, np.int64))
        if example is None:
            raise ArgumentError(f"The function for {stream.name!r} returned None. It must return the row.")
        output = stream_like(stream.name, example)
        if not context.form.sequence:
            return RowStep(output, partial(calls.apply, partial(_stacked, output)))
        if not output.shape:
            raise DataError(f"The function for {stream.name!r} must return a sequence, but gave {example!r}.")
        output = output._replace(shape=output.shape[1:])
        return SequenceStep(output, partial(calls.apply, partial(_packed, output)))

    def __repr__(self) -> str:
        return f"PerSample({self.function!r})"


def require_two_arguments(function: Callable[..., Any], first: str) -> None:
    """Raise unless the function can be called with a value and a generator."""
    try:
        inspect.signature(function).bind(None, None)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{function!r} must take a {first} and a generator: lambda {first}, generator: ..."
        ) from None


class _Calls:
    """Calls the function for each row, with its own generator and the global ones set for that position."""

    def __init__(self, function: SampleFunction, seed: int, chain_index: int) -> None:
        self._function, self._seed, self._chain_index, self._draws = function, seed, chain_index, SeededDraws(function)

    def apply(self, join: Callable[[Ids, Iterator[Any]], Any], rows: Any, ids: Ids, positions: Ids) -> Any:
        return self.run(partial(join, ids), rows, positions)

    def run(self, join: Callable[[Iterator[Any]], Any], rows: Any, positions: Ids) -> Any:
        def task(reseed: Reseed) -> Any:
            # The function may write to its row, and may have to be run again.
            own = rows.holding(rows.samples.copy()) if isinstance(rows, Sequences) else rows.copy()
            return join(self._results(own, positions, reseed))

        return self._draws.run(task, self._seed)

    def _results(self, rows: Iterable[Any], positions: Ids, reseed: Reseed) -> Iterator[Any]:
        function, generator_at = self._function, KeyedGenerator(self._seed, self._chain_index).at
        purpose, position = Purpose.SAMPLE_FUNCTION + self._chain_index, None
        try:
            for row, position in zip(rows, positions.tolist()):
                if reseed:
                    reseed(purpose, position)
                yield function(row, generator_at(position))
        except Exception as error:
            blame(error, f"the sample at position {position}, in its per-sample function", position)
            raise


def _stacked(output: Stream, ids: Ids, results: Iterator[Any]) -> Array:
    _, shape, dtype = output
    out = shared_memory.empty((len(ids), *shape), dtype)
    for index, result in enumerate(results):
        row = result if type(result) is np.ndarray else as_array(result, f"The result for sample {ids[index]}")
        if row.shape != shape or row.dtype != dtype:
            row = conform(row[None], output, 1, f"For sample {ids[index]}, the function")[0]
        out[index, ...] = row
    return out


def _packed(output: Stream, ids: Ids, results: Iterator[Any]) -> Sequences:
    # Copied, because the function may refill one buffer.
    made = [as_array(result, f"The result for sample {ids[index]}").copy() for index, result in enumerate(results)]
    return packed_sequences(made, output, lambda index: f"For sample {ids[index]}, the function")
