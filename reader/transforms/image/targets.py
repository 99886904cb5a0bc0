"""Slots of boxes in the forms that detectors' losses take. A slot with no width is empty."""

from typing import Literal

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.schema import Stream
from reader.support.arguments import one_of, whole_number
from reader.support.dtypes import FLOAT32, Array, Ids
from reader.transforms.base import BindContext, Transform
from reader.transforms.ops import RowStep


class OneHotBoxes(Transform):
    """Turn boxes of (x, y, width, height, class) into (x, y, width, height, one-hot class).

    Parameters
    ----------
    classes : int
        The number of classes.

    Examples
    --------
    >>> from reader import DataReader, OneHotBoxes, sources
    >>> data = sources.arrays(boxes=[[[0.75, 0.25, 0.5, 0.5, 1]]])
    >>> DataReader(data, 1, transforms={"boxes": OneHotBoxes(2)}).GetMinibatch()["boxes"].tolist()
    [[[0.75, 0.25, 0.5, 0.5, 0.0, 1.0]]]
    """

    def __init__(self, classes: int) -> None:
        self._classes = whole_number("classes", classes, 1)

    def bind(self, stream: Stream, context: BindContext) -> RowStep:
        if stream.shape[1:] != (5,):
            raise ArgumentError(
                f"{type(self).__name__} needs slots of (x, y, width, height, class), but there is {stream}."
            )
        return RowStep(Stream(stream.name, self._shape(stream.shape[0]), FLOAT32), self._apply, thread_safe=True)

    def _shape(self, slots: int) -> tuple[int, ...]:
        return slots, 4 + self._classes

    def _apply(self, boxes: Array, ids: Ids, _positions: Ids) -> Array:
        if (beyond := (boxes[..., 4] >= self._classes).any(axis=1)).any():
            raise DataError(f"Sample {ids[beyond.argmax()]} has a box whose class is not below {self._classes}.")
        hot = (boxes[..., 4:] == np.arange(self._classes)) & (boxes[..., 2:3] > 0)
        return np.concatenate([boxes[..., :4], hot], axis=-1, dtype=FLOAT32)


class RegionGrid(OneHotBoxes):
    """Assign each box to the grid cell that holds its centre, as the target of darknet's region loss.

    A cell has `per_cell` slots of (present, one-hot class, x, y, width, height), with x and y relative to the cell.

    Parameters
    ----------
    grid : int
        The number of cells along each side.
    classes : int
        The number of classes.
    per_cell : int
        The room for boxes in each cell.
    crowded : {"error", "first"}
        What to do when a cell is full: raise an error, or keep the boxes that came first.

    Examples
    --------
    >>> from reader import DataReader, RegionGrid, sources
    >>> data = sources.arrays(boxes=[[[0.75, 0.25, 0.5, 0.5, 1]]])
    >>> DataReader(data, 1, transforms={"boxes": RegionGrid(2, 2)}).GetMinibatch()["boxes"][0, 0, 1].tolist()
    [1.0, 0.0, 1.0, 0.5, 0.5, 0.5, 0.5]
    """

    def __init__(
        self, grid: int, classes: int, *, per_cell: int = 1, crowded: Literal["error", "first"] = "error"
    ) -> None:
        super().__init__(classes)
        self._grid, self._per_cell = whole_number("grid", grid, 1), whole_number("per_cell", per_cell, 1)
        self._refuses = one_of("crowded", crowded, ("error", "first")) == "error"

    def _shape(self, slots: int) -> tuple[int, ...]:
        return self._grid, self._grid, self._per_cell * (5 + self._classes)

    def _apply(self, boxes: Array, ids: Ids, _positions: Ids) -> Array:
        slots, grid = super()._apply(boxes, ids, _positions), self._grid
        out = np.zeros((len(boxes), grid, grid, self._per_cell, 5 + self._classes), FLOAT32)
        for sample, slot in np.argwhere(boxes[..., 2] > 0).tolist():
            x, y, width, height = slots[sample, slot, :4].tolist()
            column, row = (min(max(int(centre * grid), 0), grid - 1) for centre in (x, y))
            cell = out[sample, row, column]
            taken = int(cell[:, 0].sum())
            if taken < self._per_cell:
                cell[taken] = [1, *slots[sample, slot, 4:], x * grid - column, y * grid - row, width, height]
            elif self._refuses:
                raise DataError(
                    f"Sample {ids[sample]} has more than {taken} box(es) in one cell. Raise per_cell or grid, "
                    "or pass crowded='first' to keep only the first, as darknet does."
                )
        return out.reshape(len(boxes), *self._shape(0))
