"""CUDA's runtime and driver calls, on the simulated machine.

CuPy's compiled modules take these functions from tables of pointers when they are imported. Those pointers are
replaced, so everything above them is CuPy's own: arrays, pools, streams, events, the compiler and argument packing.
"""

import ctypes
import itertools
import sys

from cupy_backends.cuda.api import driver, runtime

from tests.backends.cuda.simulator.machine import Allocation, Machine, Queue, merged

machine = Machine()
handles = itertools.count(4096, 16)
_TYPES = {"o": ctypes.py_object, "i": ctypes.c_int, "u": ctypes.c_uint, "p": ctypes.c_ssize_t, "z": ctypes.c_size_t}
_TO_DEVICE, _TO_HOST, _NOT_READY, _MAJOR_VERSION = 1, 2, 600, 75
_WORK = ("memcpyAsync", "memsetAsync", "launchKernel")
_callbacks = []
ctypes.pythonapi.PyCapsule_SetPointer.argtypes = ctypes.py_object, ctypes.c_void_p


def replaces(module, signature, hidden="i"):
    """`signature` has a letter for the result and for each argument. Cython adds the `hidden` ones."""

    def register(function):
        def call(*arguments, **_):
            machine.calls[function.__name__] += 1
            if machine.schedule == "never" and function.__name__ in _WORK:
                return None
            return function(*arguments[: len(signature) - 1])

        _callbacks.append(ctypes.PYFUNCTYPE(*(_TYPES[letter] for letter in signature + hidden))(call))
        capsule = module.__pyx_capi__[function.__name__]
        ctypes.pythonapi.PyCapsule_SetPointer(capsule, ctypes.cast(_callbacks[-1], ctypes.c_void_p))
        setattr(module, function.__name__, call)
        return function

    return register


assert "cupy" not in sys.modules, "the simulator must be imported before CuPy"

# Devices


@replaces(runtime, "i")
def getDevice():
    return machine.device


@replaces(runtime, "oi")
def setDevice(device):
    machine.thread.device = device


@replaces(runtime, "i")
def getDeviceCount():
    if machine.status:
        raise runtime.CUDARuntimeError(machine.status)
    return machine.count


@replaces(runtime, "i")
def driverGetVersion():
    return machine.driver


@replaces(runtime, "i")
def runtimeGetVersion():
    return 13000


@replaces(runtime, "o", hidden="")
def _ensure_context():
    pass


@replaces(runtime, "iii")
def deviceGetAttribute(attribute, device):
    return 9 if attribute == _MAJOR_VERSION else 0


@replaces(runtime, "o")
def deviceSynchronize():
    if not machine.is_ignored():
        machine.host_waits += 1
        machine.finish(machine.device)


# Memory


@replaces(runtime, "o")
def memGetInfo():
    return machine.capacity - machine.device_memory.total(), machine.capacity


@replaces(runtime, "pz")
def malloc(size):
    allocation = Allocation(size, machine.device)
    if machine.schedule != "never":
        ctypes.memset(allocation.address, 0xA5, size)
    return machine.device_memory.add(allocation)


@replaces(runtime, "op")
def free(address):
    machine.finish()
    machine.device_memory.remove(address)


@replaces(runtime, "pzu")
def hostAlloc(size, flags):
    return machine.pinned_memory.add(Allocation(size, None))


@replaces(runtime, "op")
def freeHost(address):
    machine.finish()
    machine.pinned_memory.remove(address)


@replaces(runtime, "ip")
def pointerGetMemoryType(address):
    return 2 if machine.device_memory.around(address) else int(bool(machine.pinned_memory.around(address)))


@replaces(runtime, "oppzip")
def memcpyAsync(target, source, size, kind, stream):
    queue = machine.queue(stream)
    rows = ctypes.string_at(source, size) if kind == _TO_DEVICE else None
    # The driver stages pageable memory before it returns, and reads pinned memory only when the copy runs.
    is_staged = rows is not None and not machine.pinned_memory.around(source)

    def copy():
        if rows is not None and not is_staged and ctypes.string_at(source, size) != rows:
            machine.races.append("host memory was refilled before its copy had run")
        ctypes.memmove(target, rows if is_staged else source, size)

    machine.enqueue(queue, copy, [(source, size)], [(target, size)])
    if kind == _TO_HOST and not machine.pinned_memory.around(target):
        machine.wait_for(queue.clock)


@replaces(runtime, "oppzi")
def memcpy(target, source, size, kind):
    memcpyAsync(target, source, size, kind, 0)
    machine.wait_for(machine.queue(0).clock)


@replaces(runtime, "opizp")
def memsetAsync(address, value, size, stream):
    machine.enqueue(machine.queue(stream), lambda: ctypes.memset(address, value, size), writes=[(address, size)])


# Streams and events


@replaces(runtime, "pui")
def streamCreateWithPriority(flags, priority):
    machine.queues[handle := next(handles)] = Queue(machine.device)
    return handle


@replaces(runtime, "op")
def streamDestroy(stream):
    pass  # Its work still runs.


@replaces(runtime, "ip")
def streamIsCapturing(stream):
    return 0


@replaces(runtime, "op")
def streamSynchronize(stream):
    if not machine.is_ignored():
        machine.wait_for(machine.queue(stream).clock)


@replaces(runtime, "opp", hidden="ip")
def streamWaitEvent(stream, event):
    if not machine.is_ignored():
        machine.queue(stream).clock = merged(machine.queue(stream).clock, machine.events[event])


@replaces(runtime, "pu")
def eventCreateWithFlags(flags):
    machine.events[handle := next(handles)] = {}
    return handle


@replaces(runtime, "op")
def eventDestroy(event):
    del machine.events[event]


@replaces(runtime, "opp")
def eventRecord(event, stream):
    machine.events[event] = machine.queue(stream).clock


@replaces(runtime, "op")
def eventQuery(event):
    return 0 if all(queue.done >= count for queue, count in machine.events[event].items()) else _NOT_READY


@replaces(runtime, "op")
def eventSynchronize(event):
    if not machine.is_ignored():
        machine.wait_for(machine.events[event])


# Kernels

functions = {}
launchers = []
"""The one function that turns a kernel's name and the addresses of its arguments into work. `kernels` sets it."""


@replaces(driver, "po")
def moduleLoadData(image):
    return next(handles)


@replaces(driver, "op")
def moduleUnload(module):
    pass


@replaces(driver, "ppo")
def moduleGetFunction(module, name):
    functions[handle := next(handles)] = name
    return handle


@replaces(driver, "opuuuuuuuppp")
def launchKernel(function, groups, _y, _z, threads, _ty, _tz, shared, stream, arguments, extra):
    try:
        work = launchers[0](
            functions[function], groups, threads, ctypes.cast(arguments, ctypes.POINTER(ctypes.c_void_p))
        )
    except Exception as error:  # It cannot pass through compiled code.
        machine.races.append(f"{functions[function]} cannot be simulated: {error!r}")
    else:
        machine.enqueue(machine.queue(stream), *work)
