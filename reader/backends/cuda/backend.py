"""The GPU as a backend: which streams go there, in which mode, and on whose CUDA stream."""

import importlib
import math
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from reader.backends.base import Backend, Block
from reader.backends.cuda import resident, streamed
from reader.backends.cuda.kernel import Kernel
from reader.backends.cuda.lowering import split
from reader.backends.cuda.shuffled_ids import ShuffledIds
from reader.backends.export import Export
from reader.backends.gpus import load_cupy
from reader.batching.schedule import Rank, Run, shares_of
from reader.batching.timeline import Timeline
from reader.context import BlockContext
from reader.errors import ArgumentError, DeviceError
from reader.native.buffers import BufferPool
from reader.sources.base import Medium, Source
from reader.support.forks import PerProcess
from reader.transforms.image.ops import Shift
from reader.transforms.ops import KernelOp
from reader.transforms.plan import Plans

GpuMode: TypeAlias = Literal["auto", "resident", "streamed"]
_Uploader: TypeAlias = resident.Resident | streamed.Streamed

# The model needs the rest, and may not have been built yet.
_RESIDENT_SHARE = 0.25
# A block's kernel should outlast its Python. The sizes are estimates, not yet tuned on a card.
_MOST_OUTPUT_BYTES, _OUTPUT_SHARE = 1 << 30, 1 / 64
_PINNED_BLOCKS = 48
_MOST_RUNS = 8
# The GPU works out the positions along with the ids.
_NO_POSITIONS = np.empty(0, np.int64)


class CudaBackend(Backend):
    """Gives the streams `names` as arrays on a GPU, from a copy that is resident there or from pinned blocks."""

    block_bytes = 7 << 20
    # Filling the bus takes more threads than feeding a model on the host does.
    most_threads = 12

    def __init__(self, source: Source, plans: Plans, names: Collection[str], mode: GpuMode, export: Export) -> None:
        assert export.gpu is not None
        self._cupy, self._gpu, self._source, self._export = load_cupy(), export.gpu, source, export
        self.device_streams, halves = names, {name: split(plans[name].ops) for name in names}
        self._staging = {name: plans[name]._replace(ops=ops) for name, (ops, _) in halves.items()}
        self._fused = [fused for _, fused in halves.values()]
        served = sum(math.prod(fused.output.shape) * fused.output.dtype.itemsize for fused in self._fused)
        self._uploader = PerProcess[list[_Uploader]]()
        weakref.finalize(self, _retire, self._cupy, self._gpu, self._uploader, export).atexit = False
        self._uploader.get(list)
        with self._on_gpu():
            free = self._cupy.cuda.runtime.memGetInfo()[0] + self._cupy.get_default_memory_pool().free_bytes()
            self.mode = self._choose(mode, free)
            staged = self._open().staged_streams
        self.most_rows = 0 if export.needs_own_blocks else min(int(free * _OUTPUT_SHARE), _MOST_OUTPUT_BYTES) // served
        self.sends_blocks = self.mode == "streamed"
        self.host_plans = {
            name: self._staging.get(name, plan) for name, plan in plans.items() if name in staged or name not in names
        }
        self.pools = {name: BufferPool(partial(_pinned, self._cupy, self._gpu), _PINNED_BLOCKS) for name in staged}

    def _choose(self, mode: GpuMode, free: int) -> str:
        staging = [op for plan in self._staging.values() for op in plan.ops]
        same_each_sweep = all(isinstance(op, KernelOp) and not isinstance(op, Shift) for op in staging)
        if mode == "resident" and not same_each_sweep:
            raise ArgumentError(
                "gpu_mode='resident' cannot go with image files, a per-sample function, or an image transform other "
                "than PaddedCrop and Flip, since those run on the host."
            )
        if mode != "auto":
            return mode
        fits = len(self._source) * resident.row_bytes(self._fused) <= free * _RESIDENT_SHARE
        # A user's data set may give other rows each time, and of storage each rank is to fetch only its own part.
        return "resident" if fits and same_each_sweep and self._source.access.medium < Medium.STORAGE else "streamed"

    def _open(self) -> _Uploader:
        opened = self._uploader.get(list)
        if not opened:
            kernel = Kernel(self._cupy, self._fused, self._export)
            if self.mode == "resident":
                opened.append(resident.Resident(self._cupy, kernel, self._source, self._staging, self._fused))
            else:
                opened.append(streamed.Streamed(self._cupy, kernel, self._gpu, self._fused))
        return opened[0]

    @contextmanager
    def _on_gpu(self) -> Iterator[None]:
        """Makes our GPU and the consumer's CUDA stream current."""
        if self._uploader.peek() is None:
            raise DeviceError("CUDA does not survive a fork. Build the reader in the process that uses it.")
        try:
            with self._cupy.cuda.Device(self._gpu), self._export.on_consumers_cuda_stream():
                yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise DeviceError(
                f"cuda:{self._gpu} ran out of memory: {error} Pass gpu_mode='streamed', use a smaller minibatch, "
                "or hold fewer minibatches."
            ) from None

    def context(self, timeline: Timeline, runs: list[Run], rank: Rank) -> BlockContext:
        """The host takes longer to shuffle a block than a GPU to fill it, so it is spared if nothing needs that."""
        # Each run costs a launch.
        if self.host_plans or not timeline.order.is_plain_shuffle or len(runs) > _MOST_RUNS:
            return super().context(timeline, runs, rank)
        ids: Any = ShuffledIds(timeline.order, runs, rank)
        return BlockContext(ids, _NO_POSITIONS, timeline.order.seed, shares_of(runs, rank))

    def send(self, block: Block) -> Block:
        with self._on_gpu():
            self._open().send(block)
        return block

    def finish(self, context: BlockContext, block: Block) -> Block:
        with self._on_gpu():
            arrays = self._open().serve(context, block)
            # Here, because DLPack orders the taker after the CUDA stream that is current on the current GPU.
            return {**block, **dict(zip(self._staging, map(self._export.hand_over, arrays)))}

    def close(self) -> None:
        _retire(self._cupy, self._gpu, self._uploader, self._export)
        for pool in self.pools.values():
            pool.clear()
        if self._uploader.peek() is not None:  # CuPy keeps what is freed, where PyTorch and JAX cannot use it.
            with self._cupy.cuda.Device(self._gpu):
                self._cupy.get_default_memory_pool().free_all_blocks()
                self._cupy.get_default_pinned_memory_pool().free_all_blocks()


def _retire(cupy: Any, gpu: int, uploader: PerProcess[list[_Uploader]], export: Export) -> None:
    """Waits first, since kernels on any CUDA stream may still be reading what is about to be freed."""
    if opened := uploader.peek():
        cupy.cuda.Device(gpu).synchronize()
        export.close()
        opened.clear()


def _pinned(cupy: Any, gpu: int, size: int, dtype: Any) -> Any:
    """Allocates pinned memory. That needs a context, and a worker thread would make one on GPU 0."""
    if threading.current_thread().name.startswith("reader-"):
        cupy.cuda.Device(gpu).use()
    with cupy.cuda.Device(gpu):
        return importlib.import_module("cupyx").empty_pinned(size, dtype)
