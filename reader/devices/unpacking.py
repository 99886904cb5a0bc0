"""Gathering a sparse stream or sequences on the host."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reader.native.buffers import BufferPool
from reader.sources.base import Piece, Stream
from reader.sources.ragged import Sequences, Sparse, gather
from reader.support.dtypes import Array, DType
from reader.transforms.base import Unpacking


class RaggedGather:
    is_compiled = False

    def __init__(self, step: Unpacking, columns: Sequence[Any], cast: DType | None, served: Stream) -> None:
        """`cast` is for sparse values, of which there are fewer than there will be dense ones."""
        self._name, self._stays_sparse, self._cast = step.output.name, step.form.sparse, cast
        self.pool = BufferPool(remembered=20, slack=15)
        samples = [column.samples if isinstance(column, Sequences) else column for column in columns]
        each = math.prod(step.output.shape) * (cast or step.output.dtype).itemsize
        size = sum(part.nbytes if step.form.sparse else len(part) * each for part in samples)
        self.row_bytes = size // max(sum(map(len, columns)), 1)
        """On average, or at most if it is padded."""
        if step.padding:
            longest = max(int(column.lengths.max()) for column in columns)
            self.row_bytes = (longest + -longest % step.padding[1]) * math.prod(served.shape) * served.dtype.itemsize

    def __call__(self, pieces: list[Piece], count: int) -> Any:
        column = gather([(arrays[self._name], rows, slots) for arrays, rows, slots in pieces], count, self._empty)
        samples = column.samples if isinstance(column, Sequences) else column
        if isinstance(samples, Sparse):
            if self._cast:
                samples = replace(samples, values=samples.values.astype(self._cast))
            samples = samples if self._stays_sparse else samples.dense(self._empty)
        return column.holding(samples) if isinstance(column, Sequences) else samples

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return self.pool.empty(shape, dtype)[0]
