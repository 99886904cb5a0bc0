"""The GPU as a device: which streams go there, in which mode, and on whose CUDA stream."""

import importlib
import math
import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from reader.devices.cuda import resident, streamed
from reader.devices.cuda.discovery import load_cupy
from reader.devices.host import Host
from reader.errors import ArgumentError, DeviceError
from reader.native.buffers import BufferPool
from reader.sources.base import Source
from reader.support.dtypes import Ids
from reader.support.extras import framework
from reader.transforms import Conversion, Plan

MODES = ("resident", "streamed")
# The model needs the rest, and may not have been built yet.
_RESIDENT_SHARE = 0.25
_OUTPUT_BYTES, _STAGED_BYTES = 64 << 20, 7 << 20
# Filling the bus takes more threads than feeding a model on the host does.
_MOST_THREADS = 8
_PINNED_BLOCKS = 48


class Cuda:
    consumer: Callable[[], int] | None

    def __init__(
        self,
        index: int,
        source: Source,
        plans: Mapping[str, Plan],
        mode: str,
        names: Collection[str],
        output: str | None,
        num_workers: int | None,
    ) -> None:
        self._cupy = cupy = load_cupy()
        self.name, self._index, self._source, self._pid = f"cuda:{index}", index, source, os.getpid()
        self._names = list(plans)
        self._torch = torch = framework("torch") if output == "torch" else None
        self._take = torch.from_dlpack if torch else framework("jax").dlpack.from_dlpack if output else None
        self.consumer = stream_watcher(index, output)
        self.moved, moved = names, {name: _split(plans[name]) for name in names}
        self._staging = {name: staging for name, (staging, _) in moved.items()}
        self._conversions = [conversion for _, conversion in moved.values()]
        with self._on_gpu():
            self.mode = self._choose(mode)
        host_plans = {name: plan for name, plan in plans.items() if name not in moved}
        pinned = partial(_pinned, cupy, index)
        pools = {name: BufferPool(pinned, _PINNED_BLOCKS) for name in moved} if self.mode == "streamed" else {}
        host_plans.update({name: self._staging[name] for name in pools})
        sizes: dict[str, Any] = {"block_bytes": _STAGED_BYTES, "most_threads": _MOST_THREADS}
        self._host = Host(source, host_plans, num_workers, pools=pools, **sizes) if host_plans else None
        served = sum(math.prod(c.output.shape) * c.output.dtype.itemsize for c in self._conversions)
        # JAX takes only aligned memory, so each of its minibatches is a block.
        self.block_rows = 0 if output == "jax" else _OUTPUT_BYTES // served
        self.block_rows = min(self.block_rows, self._host.block_rows) if self._host else self.block_rows
        self.depth = self._host.depth if self._host else 0
        self._server: list[resident.Resident | streamed.Streamed] = []
        weakref.finalize(self, _retire, cupy, index, self._pid, self._server).atexit = False
        with self._on_gpu():
            self._open()

    def _choose(self, mode: str) -> str:
        staged = [step for plan in self._staging.values() for step in plan]
        varies = self._source.varies or any(not isinstance(step, Conversion) or step.shifts for step in staged)
        if mode == "resident" and varies:
            raise ArgumentError(
                "gpu_mode='resident' cannot go with image files, a per-sample function, or an image transform other "
                "than PaddedCrop and Flip, since those run on the host."
            )
        if mode != "auto":
            return mode
        free = self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes()
        fits = len(self._source) * resident.row_bytes(self._conversions) <= free * _RESIDENT_SHARE
        # A user's data set may give other rows each time, and of shards each rank is to fetch only its own part.
        return "resident" if fits and not (varies or self._source.foreign or self._source.fetches) else "streamed"

    def _open(self) -> None:
        if self.mode == "resident":
            self._server.append(resident.Resident(self._cupy, self._source, self._staging, self._conversions))
        else:
            self._server.append(streamed.Streamed(self._cupy, self._index, self._conversions))

    @contextmanager
    def _on_gpu(self) -> Iterator[None]:
        """With our GPU and the consumer's stream current."""
        if self._pid != os.getpid():
            raise DeviceError("CUDA does not survive a fork. Build the reader in the process that uses it.")
        cuda, torch = self._cupy.cuda, self._torch
        try:
            with cuda.Device(self._index), ExitStack() as stack:
                if torch:
                    stack.enter_context(cuda.Stream.from_external(torch.cuda.current_stream(self._index)))
                yield
        except cuda.memory.OutOfMemoryError as error:
            raise DeviceError(
                f"{self.name} ran out of memory: {error} Pass gpu_mode='streamed', use a smaller minibatch, "
                "or hold fewer minibatches."
            ) from None

    def start(self, ids: Ids, positions: Ids, *, ahead: bool) -> tuple[Ids, Ids, Any]:
        return ids, positions, self._host and self._host.start(ids, positions, ahead=ahead)

    def finish(self, work: tuple[Ids, Ids, Any]) -> Mapping[str, Any]:
        ids, positions, on_host = work
        with self._on_gpu():
            block: dict[str, Any] = self._host.finish(on_host) if self._host else {}
            if not self._server:
                self._open()
            arrays = self._server[0].serve(ids, positions, [block[name] for name in self._staging if name in block])
            # Here, because DLPack orders the taker after the stream that is current on the current GPU.
            block.update(zip(self._staging, map(self._take, arrays) if self._take else arrays))
        return {name: block[name] for name in self._names}

    def cancel(self) -> None:
        if self._host:
            self._host.cancel()

    def close(self) -> None:
        _retire(self._cupy, self._index, self._pid, self._server)
        if self._host:
            self._host.close()


def _retire(cupy: Any, index: int, pid: int, server: list[Any]) -> None:
    """Kernels on any stream may still be reading what is about to be freed."""
    if server and pid == os.getpid():
        cupy.cuda.Device(index).synchronize()
        server.clear()


def _pinned(cupy: Any, index: int, size: int, dtype: Any) -> Any:
    """Pinning needs a context, and a worker thread would make one on GPU 0."""
    if threading.current_thread().name.startswith("reader-"):
        cupy.cuda.Device(index).use()
    with cupy.cuda.Device(index):
        return importlib.import_module("cupyx").empty_pinned(size, dtype)


def stream_watcher(index: int, output: str | None) -> Callable[[], int]:
    """Tells which CUDA stream the consumer works on now."""
    if output == "torch":
        return partial(_torch_stream, framework("torch"), index)
    return partial(_cupy_stream, load_cupy(), index)


def _cupy_stream(cupy: Any, index: int) -> int:
    return int(cupy.cuda.get_current_stream(index).ptr)


def _torch_stream(torch: Any, index: int) -> int:
    return int(torch.cuda.current_stream(index).cuda_stream)


def _split(plan: Plan) -> tuple[Plan, Conversion]:
    """What the host does, ending in a conversion that can write to pinned memory; and what the GPU does."""
    *staging, last = plan
    if not isinstance(last, Conversion) or last.standardizes:
        staging, last = plan, Conversion(last.output, last.output)
    if not staging or not isinstance(staging[-1], Conversion):
        staging = [*staging, Conversion(last.input, last.input)]
    return staging, last
