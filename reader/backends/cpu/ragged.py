"""The steps for sparse rows and sequences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reader.backends.cpu.steps import Step, Workload, Workspace, filled
from reader.context import BlockContext
from reader.errors import DataError
from reader.native.buffers import BufferPool
from reader.schema import Stream
from reader.sources.conforming import conform
from reader.sources.ragged import Selection, Sequences, Sparse, gather
from reader.support.dtypes import Array, DType
from reader.transforms.ops import SequenceStep


class _Varying(Step):
    """A step whose blocks differ in size."""

    def __init__(self, output: Stream) -> None:
        super().__init__(output, BufferPool(remembered=20, slack=15))

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return self.pool.empty(shape, dtype)[0]


class GatherRagged(_Varying):
    """Gathers sparse rows or sequences as they are stored."""

    def __init__(self, output: Stream, lasting: Sequence[Sparse | Sequences]) -> None:
        super().__init__(output)
        self.row_bytes = sum(column.nbytes for column in lasting) // max(sum(map(len, lasting)), 1)

    def __call__(self, parts: list[Selection], work: Workspace) -> Any:
        return parts[0][0] if work.owns_rows else gather(parts, len(work.counting), self.allocate)


class CastSparse(Step):
    """Changes the type of sparse values."""

    def __init__(self, output: Stream) -> None:
        super().__init__(output)
        self.row_bytes = 0

    def __call__(self, parts: list[Selection], work: Workspace) -> Sparse:
        rows: Sparse = filled(parts, work)
        return replace(rows, values=rows.values.astype(self.output.dtype))


class FillZeros(_Varying):
    """Makes sparse rows dense."""

    least_block_bytes = 8 << 20

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        rows: Sparse = filled(parts, work)
        return rows.dense(self.allocate)


class OnEachStep(Step):
    """Runs a step on the steps of sequences as its rows. Each has the id and the position of its sequence."""

    def __init__(self, inner: Step, mean_length: float, counting_to: Callable[[int], Array]) -> None:
        super().__init__(inner.output, inner.pool)
        self._inner, self._counting_to = inner, counting_to
        self.workload, self.row_bytes = inner.workload, math.ceil(inner.row_bytes * mean_length)

    def __call__(self, parts: list[Selection], work: Workspace) -> Sequences:
        sequences, context = parts[0][0], work.context
        ids, positions = context.ids.repeat(sequences.lengths), context.positions.repeat(sequences.lengths)
        steps = BlockContext(ids, positions, context.seed, [(1, len(ids))])
        inner_work = Workspace(steps, work.job, self._counting_to(len(ids)), work.threads, False)
        result: Sequences = sequences.holding(self._inner([(sequences.samples, inner_work.counting, None)], inner_work))
        return result


class CallSequences(Step):
    """Runs a `SequenceStep`, and checks its result before any kernel reads it."""

    def __init__(self, op: SequenceStep) -> None:
        super().__init__(op.output)
        self._apply, self.workload = op.apply, Workload.NUMPY if op.thread_safe else Workload.USER_CODE
        self.row_bytes = 0

    def __call__(self, parts: list[Selection], work: Workspace) -> Sequences:
        ids = work.context.ids
        if not len(ids):
            return Sequences(np.zeros(1, np.int64), self.empty(0))
        result = self._apply(filled(parts, work), ids, work.context.positions)
        if not isinstance(result, Sequences) or len(result) != len(ids):
            raise DataError(
                f"A transform of {self.output.name!r} must return Sequences, one for each that it is given."
            )
        samples = conform(result.samples, self.output, int(result.offsets[-1]), "A transform")
        return result.holding(np.ascontiguousarray(samples))
