"""The steps that gather dense rows, and convert them on the way."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from reader.backends.cpu import kernels
from reader.backends.cpu.steps import Step, Workload, Workspace
from reader.errors import DataError
from reader.native.addresses import address_of
from reader.native.buffers import BufferPool
from reader.sources.base import take_rows
from reader.sources.ragged import Selection
from reader.support.dtypes import FLOAT64, Array, Ids
from reader.transforms.image.ops import Shift
from reader.transforms.ops import Cast, CheckLabels, Copy, EncodeOneHot, KernelOp, Scale, StandardizeRows, Transpose

_FEW_BYTES = 1 << 15
# Drawing the geometry adds to each block's Python.
GEOMETRY_BLOCK_BYTES = 9 << 20


class _Call(NamedTuple):
    """A kernel and its last two arguments."""

    function: Callable[..., int]
    values: Array
    size: int
    moves_words: bool = False
    """Whether it only moves bits, so that a few compiled versions serve every type."""


def _call_for(op: KernelOp) -> _Call:
    none = np.empty(0, FLOAT64)
    match op:
        case Copy():
            return _Call(kernels.copy_rows, none, 0, moves_words=True)
        case Transpose():
            return _Call(kernels.transpose_rows, none, op.lines, moves_words=True)
        case Shift():
            return _Call(
                kernels.shift_rows, np.array(op.input.shape[-2:-1], np.int64), op.input.shape[-1], moves_words=True
            )
        case Cast():
            return _Call(kernels.convert_rows, np.empty(0, op.working_dtype), 0)
        case Scale():
            values = _by_channel(op.values, op.output.shape[0]) if op.values.shape[1] > 1 else op.values
            return _Call(kernels.convert_rows, np.ascontiguousarray(values), values.shape[1])
        case StandardizeRows():
            return _Call(kernels.standardize_rows, none, 0)
        case EncodeOneHot():
            return _Call(kernels.one_hot_rows, np.array([op.off, op.on], FLOAT64), op.classes)
        case CheckLabels():
            return _Call(kernels.check_labels, none, op.classes)
    raise AssertionError(f"the host has no kernel for {op}")


def _by_channel(values: Array, channels: int) -> Array:
    """One value for each channel, if they have no more, which saves the kernel two loads for each element."""
    planes = values.reshape(2, channels, -1)
    return planes[..., 0] if (planes == planes[..., :1]).all() else values


class Gather(Step):
    """Records the kernel calls for one operation in the block's job."""

    def __init__(self, op: KernelOp, lasting: Sequence[Array], pool: BufferPool | None) -> None:
        """`lasting` are the arrays that every block may read. With a `pool`, all output comes from it."""
        super().__init__(op.output, pool)
        function, self._values, size, moves_words = _call_for(op)
        self._stored = stored = op.input.dtype
        served, self._words = op.output.dtype, 1
        if moves_words:
            stored = served = np.dtype(f"u{math.gcd(stored.alignment, 8)}")
            self._words = self._stored.itemsize // stored.itemsize
        self._kernel: int = kernels.compiled(function, stored, served, self._values.dtype).address
        self._constants = op.width * self._words, self._values.ctypes.data, size
        self._layouts = {id(array): self._layout(array) for array in lasting}
        self.workload = Workload.KERNELS if all(self._layouts.values()) else Workload.NUMPY

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        return self._record(parts, work, self._values, self._constants)

    def _record(self, parts: list[Selection], work: Workspace, values: Array, constants: tuple[int, ...]) -> Array:
        job, counting, ids = work.job, work.counting, work.context.ids
        name, shape, dtype = self.output
        out, address = self.pool.empty((len(ids), *shape), dtype)
        for array, rows, slots in parts if out.size else ():
            layout, count = self._layouts.get(id(array)) or self._layout(array), len(rows)
            if layout is None:
                array, rows = np.array(array[rows], self._stored, order="C"), counting
                layout = array.ctypes.data, constants[0]
            slots = counting if slots is None else slots
            job.held += array, rows, out, slots, values
            call = (self._kernel, *layout, address_of(rows), address, address_of(slots), count, *constants)
            job.add(call, partial(_bad_label, name, constants[2], array, rows, ids, slots))
        return out

    def _layout(self, array: Array) -> tuple[int, int] | None:
        """The address and the words from one row to the next, if each row is one plain run."""
        if math.prod(array.shape[1:]) * self._words != self._constants[0]:
            raise DataError(
                f"The source gave {self.output.name!r} rows of the shape {array.shape[1:]}, unlike its schema."
            )
        if not (array.flags.aligned and array.dtype == self._stored and array[:1].flags.c_contiguous):
            return None
        stride, uneven = divmod(array.strides[0] * self._words, array.itemsize or 1)
        return None if uneven else (array.ctypes.data, stride)


def _bad_label(name: str, classes: int, array: Array, rows: Ids, ids: Ids, slots: Ids, index: int) -> Exception:
    return DataError(
        f"Sample {ids[slots[index]]} has {name!r} = {array[rows[index]]}, but OneHot({classes}) takes whole numbers "
        f"from 0 to {classes - 1}. Give OneHot more classes, or mend the label."
    )


class GatherAsStored(Gather):
    """A plain copy of the source's rows, which spares the kernel where that is faster."""

    def __init__(self, op: Copy, lasting: Sequence[Array]) -> None:
        super().__init__(op, lasting, None)
        # NumPy copies a few small rows in less time than a kernel call takes to record.
        self._few_rows = _FEW_BYTES // (self.row_bytes + 64)
        self._contiguous = {id(array) for array in lasting if array.flags.c_contiguous and self._layouts[id(array)]}

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        array, rows, _ = parts[0]
        if len(parts) == 1 and (work.owns_rows or (len(rows) <= self._few_rows and id(array) in self._contiguous)):
            taken: Array = array if work.owns_rows else array.take(rows, 0)
            return taken if taken.shape[1:] == self.output.shape else taken.reshape(len(rows), *self.output.shape)
        return self._record(parts, work, self._values, self._constants)


class GatherShifted(Gather):
    """Passes the kernel the shifts that are drawn for each block."""

    least_block_bytes = GEOMETRY_BLOCK_BYTES

    def __init__(self, op: Shift, lasting: Sequence[Array], pool: BufferPool | None) -> None:
        super().__init__(op, lasting, pool)
        self._offsets = op.offsets

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        values = np.append(self._values, self._offsets(work.context.positions, work.context.seed))
        return self._record(parts, work, values, (self._constants[0], address_of(values), self._constants[2]))


class GatherObjects(Step):
    """Copies references to Python objects, which no kernel may do."""

    def __call__(self, parts: list[Selection], work: Workspace) -> Array:
        return take_rows(parts, self.output, len(work.counting))
