"""The whole source on the GPU, in its stored type. Serving a block never waits for the GPU."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reader.devices.cuda.kernel import Kernel
from reader.devices.recipe import Recipe
from reader.sources.base import Source
from reader.support.dtypes import Array, Ids
from reader.transforms import Conversion, Plan
from reader.transforms.one_hot import bad_label, bad_rows

_UPLOAD_BYTES = 32 << 20


def row_bytes(conversions: Sequence[Conversion]) -> int:
    return sum(math.prod(c.input.shape) * c.input.dtype.itemsize for c in conversions)


class Resident:
    def __init__(
        self, cupy: Any, source: Source, staging: Mapping[str, Plan], conversions: Sequence[Conversion]
    ) -> None:
        self._cupy, self._conversions = cupy, conversions
        self._kernel = Kernel(cupy, conversions)
        self._arrays = [cupy.empty((len(source), *c.input.shape), c.input.dtype) for c in conversions]
        # For each one-hot stream that has any, the labels that are no class, by sample.
        self._bad: dict[int, dict[int, Any]] = {}
        recipe, step = Recipe(source, staging, take_turns=True), max(1, _UPLOAD_BYTES // row_bytes(conversions))
        for start in range(0, len(source), step):
            ids = np.arange(start, min(start + step, len(source)), dtype=np.int64)
            block = recipe.build(ids)
            for index, (conversion, rows) in enumerate(zip(conversions, block.values())):
                self._arrays[index][start : start + len(ids)].set(rows)
                if conversion.one_hot is not None and (bad := bad_rows(conversion, rows)).any():
                    self._bad.setdefault(index, {}).update(zip(ids[bad].tolist(), rows[bad]))
            # The rows must outlive their copy, and afterwards any stream may read the arrays.
            cupy.cuda.get_current_stream().synchronize()

    def serve(self, ids: Ids, positions: Ids, _staged: Sequence[Array]) -> list[Any]:
        for index, labels in self._bad.items():
            for sample in filter(labels.__contains__, ids.tolist()):
                raise bad_label(self._conversions[index].output, sample, labels[sample])
        return self._kernel.launch(self._arrays, ids, positions)
