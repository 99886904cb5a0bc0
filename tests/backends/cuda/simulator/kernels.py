"""Runs the kernels that CuPy launches: ours through a C++ compiler, and CuPy's copy and fill in Python."""

import ctypes
import re
import sys
import threading
import types

import cupy
import cupyx

from reader.backends.cuda import kernel
from tests.backends.cuda import on_host
from tests.backends.cuda.simulator import runtime

_sizes, _launching = {}, threading.local()


def install():
    runtime.launchers.append(_work)
    cupy.cuda.set_allocator(_allocate)
    cupy.RawKernel = _RawKernel
    # A sparse matrix asks cuSPARSE only for a descriptor, and that library would need the real driver.
    cupyx.cusparse = sys.modules["cupyx.cusparse"] = types.ModuleType("cupyx.cusparse")
    cupyx.cusparse.MatDescriptor = types.SimpleNamespace(create=lambda: None)


def _allocate(size):
    """A kernel is given only addresses, so the size of each array is noted here."""
    pool, machine = cupy.get_default_memory_pool(), runtime.machine
    if pool.used_bytes() + size > machine.capacity:
        raise cupy.cuda.memory.OutOfMemoryError(size, pool.used_bytes())
    memory = pool.malloc(size)
    _sizes[memory.ptr] = size
    return memory


class _RawKernel(cupy.RawKernel):
    def __call__(self, *arguments):
        _launching.code = self.code
        super().__call__(*arguments)


def _word(address, index=0):
    return ctypes.c_longlong.from_address(address + 8 * index).value


def _spans(addresses):
    return [(at, _sizes.get(at, 0)) for at in addresses]


def _work(name, groups, threads, arguments):
    """The action, and the memory that it reads and writes."""
    if name == kernel.NAME:
        run, streams = on_host.compiled(_launching.code, name), len(re.findall(r"void\* out\d", _launching.code))
        # After the ids, the row count and the shifts come each stream's source, output and constants.
        words = [_word(arguments[index]) for index in range(3 + 3 * streams)]
        reads = _spans(words[:3:2] + words[3::3] + words[5::3])
        return lambda: run(groups, threads, words), reads, _spans(words[4::3])
    if name == kernel.SHIFTS_NAME:
        run, words = on_host.compiled(_launching.code, name), [_word(arguments[index]) for index in range(4)]
        return lambda: run(groups, threads, words), _spans(words[:1]), _spans(words[3:])
    if name == kernel.SHUFFLE_NAME:
        run, words = on_host.compiled(_launching.code, name), [_word(arguments[index]) for index in range(9)]
        return lambda: run(groups, threads, words), [], _spans(words[:2])
    if name == "delay":
        return (lambda: None,)
    # One of CuPy's arrays is passed as its address, its count of values, and one axis with its stride.
    operation, itemsize = re.match("cupy_(copy|fill)", name)[1], _word(arguments[1], 3)
    target, size = _word(arguments[1]), _word(arguments[1], 1) * itemsize
    assert 0 < itemsize <= 8, "only contiguous arrays are simulated"
    if operation == "fill":
        values = ctypes.string_at(arguments[0], itemsize) * (size // itemsize)
        return lambda: ctypes.memmove(target, values, size), [], [(target, size)]
    source = _word(arguments[0])
    assert all(_word(arguments[0], i) == _word(arguments[1], i) for i in (1, 2, 3)), "the two differ in layout"
    return lambda: ctypes.memmove(target, source, size), [(source, size)], [(target, size)]
