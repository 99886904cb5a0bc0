"""A conversion as calls of the host's kernels."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from reader.devices import host_kernels
from reader.devices.crew import Job
from reader.native.addresses import address_of
from reader.native.buffers import BufferPool
from reader.sources.base import Piece, Stream
from reader.support.dtypes import FLOAT64, Array, Ids
from reader.transforms import Conversion
from reader.transforms.one_hot import bad_label

_FEW_BYTES = 1 << 15


class Gather:
    def __init__(self, conversion: Conversion, lasting: list[Array], pool: BufferPool | None, *, fresh: bool) -> None:
        """`lasting` are the arrays that every block may read, whose layout is worth remembering.

        A conversion here either computes, transposes or shifts. With a `pool`, all output comes from it.
        Input that is `fresh` belongs to nobody else, and is in order.
        """
        self._name, shape, stored = conversion.input
        self._stored, self.output = stored, conversion.output
        served, self._words = self.output.dtype, 1
        self.row_bytes = math.prod(self.output.shape) * served.itemsize
        self.pool, self._shifts = pool or BufferPool(), conversion.shifts
        function: Callable[..., int]
        if conversion.computes:
            function = host_kernels.convert_rows if conversion.one_hot is None else host_kernels.one_hot_rows
            function = host_kernels.standardize_rows if conversion.standardizes else function
            self._values, size = conversion.values, conversion.size
            if conversion.scaling is not None and size > 1:
                self._values = _by_channel(self._values, self.output.shape[0])
                size = self._values.shape[1]
        else:
            # These move plain words, so a few compiled kernels serve every type.
            function = host_kernels.transpose_rows if conversion.transposed else host_kernels.copy_rows
            self._values, size = np.empty(0, FLOAT64), conversion.transposed
            if conversion.shifts:
                function, self._values, size = host_kernels.shift_rows, np.array(shape[-2:-1], np.int64), shape[-1]
            stored = served = np.dtype(f"u{math.gcd(stored.alignment, 8)}")
            self._words = self._stored.itemsize // stored.itemsize
        self._kernel: int = host_kernels.compiled(function, stored, served, self._values.dtype).address
        self._constants = math.prod(shape) * self._words, self._values.ctypes.data, size
        self._layouts = {id(array): self._layout(array) for array in lasting}
        # NumPy copies a few small rows in less time than a kernel call takes to record.
        plain_copy = conversion.is_copy and conversion.input == self.output and pool is None
        self._few_rows = _FEW_BYTES // (self.row_bytes + 64) if plain_copy else 0
        self._passes_on = plain_copy and fresh
        self._plain = {id(array) for array in lasting if array.flags.c_contiguous and self._layouts[id(array)]}

    @property
    def is_compiled(self) -> bool:
        """Whether the lasting arrays can be read with no help from NumPy."""
        return not self._stored.hasobject and all(self._layouts.values())

    def __call__(self, pieces: list[Piece], ids: Ids, positions: Ids, counting: Ids, job: Job) -> Array:
        """The array that `job` will fill. `counting` is 0, 1, 2, ..., at least as long as `ids`."""
        if self._passes_on and pieces:
            return np.asarray(pieces[0].arrays[self._name])
        shape = (len(ids), *self.output.shape)
        if len(pieces) == 1 and len(ids) <= self._few_rows and id(array := pieces[0].arrays[self._name]) in self._plain:
            few: Array = array.take(pieces[0].rows, 0)
            return few
        if self._stored.hasobject:
            out = np.empty(shape, self._stored)
            for arrays, rows, slots in pieces:
                out[slice(None) if slots is None else slots] = arrays[self._name][rows].reshape(-1, *shape[1:])
            return out
        out, address = self.pool.empty(shape, self.output.dtype)
        values, constants = self._values, self._constants
        if self._shifts:
            values = np.append(values, self._shifts(positions))
            constants = constants[0], address_of(values), constants[2]
        for arrays, rows, slots in pieces if out.size else ():
            array, count = arrays[self._name], len(rows)
            layout = self._layouts.get(id(array)) or self._layout(array)
            if layout is None:
                array, rows = np.array(array[rows], self._stored, order="C"), counting
                layout = array.ctypes.data, self._constants[0]
            slots = counting if slots is None else slots
            job.held += array, rows, out, slots, values
            call = (self._kernel, *layout, address_of(rows), address, address_of(slots), count, *constants)
            job.add(call, partial(_refusal, self.output, array, rows, ids, slots))
        return out

    def _layout(self, array: Array) -> tuple[int, int] | None:
        """The address and the words from one row to the next, if each row is one plain run."""
        if not (array.flags.aligned and array.dtype == self._stored and array[:1].flags.c_contiguous):
            return None
        stride, uneven = divmod(array.strides[0] * self._words, array.itemsize or 1)
        return None if uneven else (array.ctypes.data, stride)


def _by_channel(scaling: Array, channels: int) -> Array:
    """One value for each channel, if they have no more, which saves the kernel two loads for each element."""
    planes = scaling.reshape(2, channels, -1)
    return planes[..., 0].copy() if (planes == planes[..., :1]).all() else scaling


def _refusal(output: Stream, array: Array, rows: Ids, ids: Ids, slots: Ids, index: int) -> Exception:
    return bad_label(output, ids[slots[index]], array[rows[index]])
