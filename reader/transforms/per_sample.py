"""The user's own function of one row."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.schema import Stream
from reader.sources.conforming import as_array, conform, packed_sequences, stream_like
from reader.sources.ragged import Sequences
from reader.support.dtypes import Array, Ids
from reader.transforms.base import BindContext, SampleFunction, Transform
from reader.transforms.draws import KeyedGenerator
from reader.transforms.ops import Op, RowStep, SequenceStep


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
        results = partial(self._results, context.seed, context.functions_before)
        (example,) = results(context.example(), np.zeros(1, np.int64))
        if example is None:
            raise ArgumentError(f"The function for {stream.name!r} returned None. It must return the row.")
        output = stream_like(stream.name, example)
        if not context.form.sequence:
            return RowStep(output, partial(_rows, results, output))
        if not output.shape:
            raise DataError(f"The function for {stream.name!r} must return a sequence, but gave {example!r}.")
        output = output._replace(shape=output.shape[1:])
        return SequenceStep(output, partial(_sequences, results, output))

    def _results(self, seed: int, turn: int, rows: Iterable[Any], positions: Ids) -> Iterator[Any]:
        function, generator_at = self.function, KeyedGenerator(seed, turn).at
        return (function(row, generator_at(position)) for row, position in zip(rows, positions.tolist()))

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


def _rows(results: Callable[..., Iterator[Any]], output: Stream, rows: Array, ids: Ids, positions: Ids) -> Array:
    out = np.empty((len(rows), *output.shape), output.dtype)
    _, shape, dtype = output
    for index, result in enumerate(results(rows, positions)):
        row = result if type(result) is np.ndarray else as_array(result, f"The result for sample {ids[index]}")
        if row.shape != shape or row.dtype != dtype:
            row = conform(row[None], output, 1, f"For sample {ids[index]}, the function")[0]
        out[index, ...] = row
    return out


def _sequences(
    results: Callable[..., Iterator[Any]], output: Stream, rows: Sequences, ids: Ids, positions: Ids
) -> Sequences:
    # Copied, because the function may refill one buffer.
    made = [
        as_array(result, f"The result for sample {sample}").copy()
        for sample, result in zip(ids.tolist(), results(rows, positions))
    ]
    return packed_sequences(made, output, lambda index: f"For sample {ids[index]}, the function")
