"""How ids become a block on the host. Threads share a recipe, so it knows nothing of who owns them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from reader.buffers import BufferPool
from reader.devices.crew import Job
from reader.devices.gather import Gather
from reader.dtypes import Array, Ids
from reader.sources.base import Piece, Source
from reader.sources.locks import sole_use
from reader.transforms import Conversion, Plan, RowStep
from reader.transforms.base import Step

Block: TypeAlias = dict[str, Array]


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
        self._steps: dict[str, tuple[Gather, list[Gather | RowStep]]] = {}
        self.gathers: list[Gather] = []
        for name, plan in plans.items():
            parts, steps = [part for step in plan for part in _passes(step)], list[Gather | RowStep]()
            for part in parts:
                lasting = [] if steps else [arrays[name] for arrays in source.stored]
                pool = (pools or {}).get(name) if part is parts[-1] else None
                steps.append(part if isinstance(part, RowStep) else Gather(part, lasting, pool))
            gathers = [step for step in steps if isinstance(step, Gather)]
            self._steps[name] = gathers[0], steps[1:]
            self.gathers += gathers
        self._counting = np.arange(0, dtype=np.int64)

    def record(self, ids: Ids, positions: Ids | None) -> tuple[Job, Block]:
        """The block, and the job that is still to fill it. Rows that are read outside a loop have no positions."""
        counting = self._counting
        if len(counting) < len(ids):
            counting = self._counting = np.arange(len(ids), dtype=np.int64)
        if positions is None:
            located, positions = self._source.locate(ids), ids
        else:
            located = self._source.locate_at(ids, positions) if len(ids) else []
        job, block = Job(), {}
        for name, (gather, later) in self._steps.items():
            rows = gather(located, ids, positions, counting, job)
            for step in later:
                if isinstance(step, RowStep):
                    job.run()
                    rows = step.apply(rows, ids, positions)
                else:
                    rows = step([Piece({name: rows}, counting[: len(ids)])], ids, positions, counting, job)
            block[name] = rows
        return job, block

    def build(self, ids: Ids, positions: Ids | None = None) -> Block:
        if self._take_turns:
            with sole_use(self._source):
                job, block = self.record(ids, positions)
        else:
            job, block = self.record(ids, positions)
        job.run()
        return block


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
    return Recipe(source, {name: plan}, take_turns=True).build(zero)[name]
