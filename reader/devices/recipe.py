"""How ids become a block on the host. Threads share a recipe, so it knows nothing of who owns them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from reader.devices.crew import Job
from reader.devices.gather import Gather
from reader.devices.unpacking import RaggedGather
from reader.native.buffers import BufferPool
from reader.sources.base import Piece, Source
from reader.sources.locks import sole_use
from reader.sources.ragged import Sequences
from reader.support.dtypes import Array, Ids
from reader.transforms import Conversion, Plan, RowStep
from reader.transforms.base import Step, Unpacking

Block: TypeAlias = dict[str, Any]


class Recipe:
    def __init__(
        self,
        source: Source,
        plans: Mapping[str, Plan],
        *,
        take_turns: bool,
        pools: Mapping[str, BufferPool] | None = None,
    ) -> None:
        """`pools` are where some streams must end up."""
        self._source, self._take_turns = source, take_turns
        self._steps: dict[str, tuple[Gather | RaggedGather, list[Gather | RowStep]]] = {}
        self.gathers: list[Gather | RaggedGather] = []
        for name, plan in plans.items():
            parts, lasting = (
                [part for step in plan for part in _passes(step)],
                [arrays[name] for arrays in source.stored],
            )
            steps: list[Any] = []
            if isinstance(first := parts[0], Unpacking):
                cast = parts.pop().output.dtype if source.forms[name].sparse and _only_casts(parts[1:]) else None
                steps.append(RaggedGather(first, lasting, cast, plan[-1].output))
            for part in parts[len(steps) :]:
                pool = (pools or {}).get(name) if part is parts[-1] else None
                arrays, fresh = ([], False) if steps else (lasting, source.fresh)
                steps.append(Gather(part, arrays, pool, fresh=fresh) if isinstance(part, Conversion) else part)
            self._steps[name] = steps[0], steps[1:]
            self.gathers += [step for step in steps if not isinstance(step, RowStep)]
        self._counting = np.arange(0, dtype=np.int64)

    def record(self, ids: Ids, positions: Ids | None) -> tuple[Job, Block]:
        """The block, and the job that is still to fill it. Rows that are read outside a loop have no positions."""
        if positions is None:
            located, positions = self._source.locate(ids), ids
        else:
            located = self._source.locate_at(ids, positions) if len(ids) else self._source.no_rows()
        job, block, counting = Job(), {}, self._count_to(len(ids))
        for name, (gather, later) in self._steps.items():
            if isinstance(gather, Gather):
                column = gather(located, ids, positions, counting, job)
            else:
                column = gather(located, len(ids))
            if later and isinstance(column, Sequences):
                owners = ids.repeat(column.lengths)
                column = column.holding(self._apply(later, name, column.samples, owners, owners, job))
            elif later:
                column = self._apply(later, name, column, ids, positions, job)
            block[name] = column
        return job, block

    def _apply(
        self, steps: list[Gather | RowStep], name: str, rows: Array, ids: Ids, positions: Ids, job: Job
    ) -> Array:
        counting = self._count_to(len(ids))
        for step in steps:
            if isinstance(step, RowStep):
                job.run()
                rows = step.apply(rows, ids, positions)
            else:
                rows = step([Piece({name: rows}, counting[: len(ids)])], ids, positions, counting, job)
        return rows

    def _count_to(self, least: int) -> Ids:
        counting = self._counting
        if len(counting) < least:
            counting = self._counting = np.arange(least + least // 8, dtype=np.int64)
        return counting

    def build(self, ids: Ids, positions: Ids | None = None) -> Block:
        if self._take_turns:
            with sole_use(self._source):
                job, block = self.record(ids, positions)
        else:
            job, block = self.record(ids, positions)
        job.run()
        return block


def _only_casts(steps: list[Step]) -> bool:
    if len(steps) != 1 or not isinstance(step := steps[0], Conversion):
        return False
    return step.input.shape == step.output.shape and replace(step, output=step.input).is_copy


def _passes(step: Step) -> list[Step]:
    """The host shifts and transposes in passes of their own, while the rows are still in their stored type."""
    if isinstance(step, Conversion) and step.shifts and (step.computes or step.transposed):
        return [Conversion(step.input, step.input, shifts=step.shifts), *_passes(replace(step, shifts=None))]
    if isinstance(step, Conversion) and step.transposed and step.computes:
        moved = step.output._replace(dtype=step.input.dtype)
        return [Conversion(step.input, moved, transposed=step.transposed), replace(step, input=moved, transposed=0)]
    return [step]


def first_row(source: Source, plan: Plan) -> Array:
    name, zero = plan[0].output.name, np.zeros(1, np.int64)
    row: Array = Recipe(source, {name: plan}, take_turns=True).build(zero)[name]
    return row
