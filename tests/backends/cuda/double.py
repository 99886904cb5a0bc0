"""A stand-in for CuPy that puts off all work until it is waited for, and records every race.

Each operation knows which others are certain to come before it. Two that touch one piece of device memory, one of them
writing, must be so ordered. Freed memory goes straight back to its stream's pool, history and all, as in CuPy.
"""

import ctypes
import math
import sys
import threading
import types
import weakref
from collections import defaultdict, deque

import numpy as np
import scipy.sparse

from tests.backends.cuda import on_host


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class Memory:
    def __init__(self, size, device):
        raw = np.full(size + 256, 0xA5, np.uint8)
        self.bytes, self.device = raw[-raw.ctypes.data % 256 :][:size], device
        self.write, self.reads = None, {}


class Lease:
    def __init__(self, memory):
        self.memory = memory


class Gpu:
    """The machine's state. `modules()` gives the `cupy` and `cupyx` that act on it."""

    def __init__(self, count=2, capacity=1 << 32):
        self.count, self.capacity, self.used = count, capacity, 0
        self.driver, self.status = 13000, 0
        self.races, self.host_waits, self.launches = [], 0, 0
        self.ignored_wait = None
        self.thread, self.streams, self.entered = threading.local(), [], defaultdict(list)
        self.host_knows, self.pools, self.by_address, self.pinned = {}, defaultdict(list), {}, []
        self.defaults = [Stream(self, device) for device in range(count)]

    device = property(
        lambda self: getattr(self.thread, "device", 0), lambda self, index: setattr(self.thread, "device", index)
    )

    def current(self, device=-1):
        device = self.device if device < 0 else device
        return (self.entered[device] or [self.defaults[device]])[-1]

    def is_ignored(self):
        """Whether the wait that called this is the one that a test has taken out."""
        frame = sys._getframe(2)
        return (frame.f_code.co_filename, frame.f_lineno) == self.ignored_wait

    def wait_for(self, clock):
        self.host_waits += 1
        for stream, count in clock.items():
            stream.run_to(count)
        self.host_knows = merged(self.host_knows, clock)

    def allocate(self, shape, dtype):
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pool = self.pools[self.current(), size]
        if not pool:
            if self.used + size > self.capacity:
                raise OutOfMemoryError(f"Out of memory allocating {size} bytes.")
            self.used += size
            pool.append(Memory(size, self.device))
        lease = Lease(pool.pop())
        weakref.finalize(lease, pool.append, lease.memory)
        self.by_address[lease.memory.bytes.ctypes.data] = lease.memory
        return ndarray(self, lease, lease.memory.bytes.view(dtype).reshape(shape))

    def upload(self, stream, memory, target, source):
        """`source` is read only when the copy runs, and must not have changed by then."""
        then = source.copy()

        def copy():
            if not np.array_equal(source, then):
                self.races.append("host memory was refilled before its copy had run")
            target[...] = source

        stream.enqueue(copy, writes=[memory])

    def modules(self):
        return make_modules(self)


def merged(left, right):
    return {stream: max(left.get(stream, 0), right.get(stream, 0)) for stream in {*left, *right}}


def bytes_at(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


class Stream:
    def __init__(self, gpu, device):
        self.gpu, self.device, self.ptr = gpu, device, len(gpu.streams)
        self.clock, self.pending, self.done = {}, deque(), 0
        gpu.streams.append(self)

    def enqueue(self, action, reads=(), writes=()):
        before = merged(self.clock, self.gpu.host_knows)
        for memory in (*reads, *writes):
            others = [memory.write, *(memory.reads.items() if memory in writes else ())]
            if any(other and before.get(other[0], 0) < other[1] for other in others):
                self.gpu.races.append("two streams use one piece of memory in no certain order")
            if memory.device != self.device:
                self.gpu.races.append("memory is used on another GPU")
        count = self.done + len(self.pending) + 1
        for memory in reads:
            memory.reads[self] = count
        for memory in writes:
            memory.write, memory.reads = (self, count), {}
        self.pending.append((before, action))
        self.clock = {**before, self: count}

    def run_to(self, count):
        while self.done < count:
            before, action = self.pending.popleft()
            self.done += 1
            for stream, needed in before.items():
                stream.run_to(needed)
            action()

    def wait_event(self, event):
        if not self.gpu.is_ignored():
            self.clock = merged(self.clock, event.clock)

    def synchronize(self):
        if not self.gpu.is_ignored():
            self.gpu.wait_for(self.clock)

    def __enter__(self):
        self.gpu.entered[self.device].append(self)
        return self

    def __exit__(self, *exception):
        self.gpu.entered[self.device].pop()


class Event:
    def __init__(self, gpu):
        self.gpu, self.clock = gpu, {}

    def record(self, stream=None):
        self.clock = dict((stream or self.gpu.current()).clock)

    def synchronize(self):
        if not self.gpu.is_ignored():
            self.gpu.wait_for(self.clock)


class Device:
    def __init__(self, gpu, index):
        self.gpu, self.id = gpu, index

    def __enter__(self):
        self.previous, self.gpu.device = self.gpu.device, self.id

    def __exit__(self, *exception):
        self.gpu.device = self.previous

    def use(self):
        self.gpu.device = self.id

    def synchronize(self):
        for stream in () if self.gpu.is_ignored() else self.gpu.streams:
            if stream.device == self.id:
                self.gpu.wait_for(stream.clock)


class ndarray:
    __module__ = "cupy"

    def __init__(self, gpu, lease, view):
        self._gpu, self._lease, self._view = gpu, lease, view
        self.shape, self.dtype, self.ndim, self.nbytes = view.shape, view.dtype, view.ndim, view.nbytes

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._view.ctypes.data)

    @property
    def device(self):
        return Device(self._gpu, self._lease.memory.device)

    @property
    def T(self):
        return ndarray(self._gpu, self._lease, self._view.T)

    def reshape(self, *shape):
        return ndarray(self._gpu, self._lease, self._view.reshape(*shape))

    def __len__(self):
        return len(self._view)

    def __getitem__(self, index):
        return ndarray(self._gpu, self._lease, self._view[index, ...])

    def __setitem__(self, index, value):
        view = self._view
        self._gpu.current().enqueue(lambda: view.__setitem__(index, value), writes=[self._lease.memory])

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def copy(self):
        out, view = self._gpu.allocate(self.shape, self.dtype), self._view
        target = out._view
        self._gpu.current().enqueue(lambda: np.copyto(target, view), [self._lease.memory], [out._lease.memory])
        return out

    def set(self, arr, stream=None):
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        target = bytes_at(self.data.ptr, self.nbytes)
        self._gpu.upload(stream or self._gpu.current(), self._lease.memory, target, arr.reshape(-1).view(np.uint8))

    def get(self, stream=None):
        stream = stream or self._gpu.current(self._lease.memory.device)
        stream.enqueue(lambda: None, reads=[self._lease.memory])
        self._gpu.wait_for(stream.clock)
        return self._view.copy()


class csr_matrix:
    def __init__(self, arg1):
        assert arg1.format == "csr"
        assert arg1.dtype.kind in "bfc"
        self._parts = list(map(sys.modules["cupy"].asarray, (arg1.data, arg1.indices, arg1.indptr)))
        self.shape = arg1.shape

    def get(self, stream=None):
        return scipy.sparse.csr_array(tuple(part.get() for part in self._parts), self.shape)


def make_modules(gpu):
    def empty(shape, dtype=float):
        return gpu.allocate(shape, dtype)

    def asarray(a):
        out = gpu.allocate(a.shape, a.dtype)
        if a.size:
            out.set(a.copy())
        return out

    def empty_pinned(shape, dtype=float):
        gpu.pinned.append(np.empty(shape, dtype))
        return gpu.pinned[-1][...]

    def memcpyAsync(dst, src, size, kind, stream):
        assert any(0 <= src - block.ctypes.data <= block.nbytes - size for block in gpu.pinned), "not pinned"
        memory = gpu.by_address[dst]
        assert size <= len(memory.bytes)
        gpu.upload(gpu.streams[stream], memory, memory.bytes[:size], bytes_at(src, size))

    def getDeviceCount():
        if gpu.status:
            raise CUDARuntimeError(gpu.status)
        return gpu.count

    def RawKernel(code, name, options=()):
        run = (lambda *_: None) if name == "delay" else on_host.compiled(code, name)

        def launch(grid, block, args):
            assert all(isinstance(arg, ndarray | np.int64 | np.uint64) for arg in args)
            words = [arg.data.ptr if isinstance(arg, ndarray) else int(arg) for arg in args]
            # After the ids and the row count come each stream's source, output and constants.
            memories = {index: arg._lease.memory for index, arg in enumerate(args) if isinstance(arg, ndarray)}
            writes = [memory for index, memory in memories.items() if index and index % 3 == 0]
            reads = [memory for memory in memories.values() if memory not in writes]
            gpu.launches += 1
            gpu.current().enqueue(lambda: run(grid[0], block[0], words), reads, writes)

        return launch

    def new_stream(non_blocking=False):
        return Stream(gpu, gpu.device)

    new_stream.from_external = lambda obj: gpu.streams[obj.__cuda_stream__()[1]]
    namespace = types.SimpleNamespace
    runtime = namespace(
        CUDARuntimeError=CUDARuntimeError,
        memcpyHostToDevice=1,
        memcpyAsync=memcpyAsync,
        getDeviceCount=getDeviceCount,
        getDevice=lambda: gpu.device,
        driverGetVersion=lambda: gpu.driver,
        memGetInfo=lambda: (gpu.capacity - gpu.used, gpu.capacity),
    )
    cupy, cupyx = types.ModuleType("cupy"), types.ModuleType("cupyx")
    cupy.cuda = namespace(
        Device=lambda device: Device(gpu, device),
        Stream=new_stream,
        Event=lambda disable_timing=False: Event(gpu),
        get_current_stream=lambda device_id=-1: gpu.current(device_id),
        runtime=runtime,
        memory=namespace(OutOfMemoryError=OutOfMemoryError),
    )
    cupy.ndarray, cupy.empty, cupy.asarray, cupy.RawKernel = ndarray, empty, asarray, RawKernel
    cupy.get_default_memory_pool = lambda: namespace(free_bytes=lambda: 0)
    cupyx.empty_pinned = empty_pinned
    sparse = types.ModuleType("cupyx.scipy.sparse")
    sparse.csr_matrix = csr_matrix
    return cupy, cupyx, sparse
