"""From a stream's operations to the host's steps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reader.backends.cpu import images, ragged
from reader.backends.cpu.gather import Gather, GatherAsStored, GatherObjects, GatherShifted
from reader.backends.cpu.steps import CallRows, Step
from reader.native.buffers import BufferPool
from reader.support.dtypes import Array, Ids
from reader.transforms.image.ops import Colour, Decode, Downscale, MoveBoxes, Shift, SideOutput, Warp
from reader.transforms.ops import Cast, Copy, Densify, KernelOp, Op, RowStep, SequenceStep
from reader.transforms.plan import StreamPlan

_counting = np.arange(0, dtype=np.int64)
_MOST_COUNTED = 1 << 20


def counting_to(count: int) -> Ids:
    """0, 1, 2, ... as a view that must not be written to."""
    global _counting
    known = _counting
    if len(known) < count:
        known = np.arange(count + count // 8, dtype=np.int64)
        _counting = known if count <= _MOST_COUNTED else _counting
    return known[:count]


def lower(plan: StreamPlan, lasting: Sequence[Any], pool: BufferPool | None) -> list[Step]:
    """`lasting` are the stream's columns in the source. With a `pool`, the last operation writes there."""
    ops = plan.ops
    if any(plan.stored_form):
        return _ragged_steps(plan, lasting)
    steps: list[Step] = []
    match ops:
        case [Decode() as decode, Warp() as warp, *ops]:
            steps.append(images.DecodeAndWarp(decode, warp))
        case [Decode() as decode, *ops]:
            steps.append(images.DecodeAndWarp(decode, None))
        case [Copy() as copy, *rest] if not copy.input.dtype.hasobject and (rest or pool is None):
            steps, ops = [GatherAsStored(copy, lasting)], rest
    for index, op in enumerate(ops, 1):
        steps.append(_dense_step(op, () if steps else lasting, pool if index == len(ops) else None))
    return steps


def _dense_step(op: Op, lasting: Sequence[Array], pool: BufferPool | None) -> Step:
    match op:
        case Copy() if op.input.dtype.hasobject:
            return GatherObjects(op.output)
        case Shift():
            return GatherShifted(op, lasting, pool)
        case KernelOp():
            return Gather(op, lasting, pool)
        case RowStep():
            return CallRows(op)
        case Warp():
            return images.WarpArrays(op)
        case Colour():
            return images.Paint(op)
        case MoveBoxes():
            return images.FollowWithBoxes(op)
        case Downscale():
            return images.Shrink(op)
        case SideOutput():
            return images.TakeSideOutput(op.output)
    raise AssertionError(f"the host has no step for {op}")


def _ragged_steps(plan: StreamPlan, lasting: Sequence[Any]) -> list[Step]:
    (sparse, sequence), first = plan.stored_form, plan.ops[0]
    steps: list[Step] = [ragged.GatherRagged(first.output, lasting)]
    mean_length = sum(len(column.samples) for column in lasting) / max(sum(map(len, lasting)), 1) if sequence else 1
    for op in plan.ops[isinstance(first, Copy) and first.input == first.output :]:
        if isinstance(op, SequenceStep):
            steps.append(ragged.CallSequences(op))
            continue
        step = _sparse_step(op) if sparse else _dense_step(op, (), None)
        steps.append(ragged.OnEachStep(step, mean_length, counting_to) if sequence else step)
        sparse = sparse and not isinstance(op, Densify)
    if plan.padding and lasting:  # A block is sized for the padding that its minibatches may need.
        longest = max(int(column.lengths.max()) for column in lasting)
        row_bytes = (
            (longest + -longest % plan.padding.multiple) * math.prod(plan.served.shape) * plan.served.dtype.itemsize
        )
        steps[0].row_bytes = max(steps[0].row_bytes, row_bytes)
    return steps


def _sparse_step(op: Op) -> Step:
    return ragged.CastSparse(op.output) if isinstance(op, Cast) else ragged.FillZeros(op.output)
