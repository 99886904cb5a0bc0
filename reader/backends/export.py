"""Hands arrays to NumPy, CuPy, PyTorch or JAX, on the consumer's CUDA stream. Text and objects stay as they are."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from reader.backends.cuda_streams import foreign, using
from reader.backends.gpus import load_cupy
from reader.backends.jax_hand_over import JaxHandOver
from reader.backends.torch_upload import TorchUpload
from reader.batching.collate import Splitter, unstacked
from reader.errors import ArgumentError, DataError, DeviceError
from reader.minibatch import Minibatch
from reader.sources.ragged import is_scipy_sparse
from reader.support.arguments import one_of
from reader.support.dtypes import Array, DType, is_real
from reader.support.extras import framework

Output: TypeAlias = Literal["torch", "jax"]


class Export:
    """Gives NumPy arrays on the host, and CuPy's on a GPU. A subclass gives a framework's."""

    needs_own_blocks = False
    """Whether each minibatch on a GPU must start its own allocation."""

    def __init__(self, gpu: int | None) -> None:
        self.gpu = gpu
        self.current_cuda_stream: Callable[[], int] | None = None if gpu is None else self._stream_getter(gpu)
        """Gives the handle of the CUDA stream that the consumer works on. It is called at every step."""

    def _stream_getter(self, gpu: int) -> Callable[[], int]:
        current = load_cupy().cuda.get_current_stream
        return lambda: current(gpu).ptr

    def on_host(self) -> "Export":
        """The same framework, for streams that stay on the host."""
        return type(self)(None)

    def converter(self, dtype: DType, *, sparse: bool) -> Callable[[Any], Any] | None:
        """The function for host arrays of this type, or None if they are served as they are."""
        if self.gpu is None or not _holds_numbers(dtype):
            return None
        if sparse and dtype.kind in "iu":
            raise ArgumentError(f"CuPy has no sparse {dtype}. Give the stream a floating type with dtype=.")
        return partial(_to_cupy, load_cupy(), self.gpu, sparse)

    def convert(self, value: Any) -> Any:
        """As `converter`, for a value of any type."""
        sparse = is_scipy_sparse(value)
        converter = self.converter(value.dtype, sparse=sparse) if sparse or isinstance(value, np.ndarray) else None
        if converter is None:
            return value
        return converter(value.tocsr() if sparse else np.require(value, requirements=["C", "W"]))

    def keeps(self, dtype: DType) -> bool:
        """Whether no value of this type can wrap around. If not, `converter` must see them on the host."""
        return True

    def empty(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        """An array on the GPU for a kernel to fill, and its address."""
        array = load_cupy().empty(shape, dtype)
        return array, array.data.ptr

    def hand_over(self, array: Any) -> Any:
        """What is served for one of `empty`'s arrays, once its kernel is queued."""
        return array

    def splitter(self) -> Splitter:
        """The quickest way to cut what `hand_over` gives into minibatches."""
        split: Splitter = load_cupy().array_split  # Twice as fast as CuPy's indexing.
        return split

    def close(self) -> None:
        """Let go of arrays that were held for the framework's sake."""

    def on_consumers_cuda_stream(self) -> AbstractContextManager[object]:
        """Makes that CUDA stream CuPy's current one."""
        return nullcontext()


class TorchExport(Export):
    """Gives tensors, which on the host share the array's memory."""

    def __init__(self, gpu: int | None) -> None:
        self._torch = framework("torch")
        super().__init__(gpu)

    @cached_property
    def _upload(self) -> TorchUpload:
        assert self.gpu is not None
        return TorchUpload(self._torch, self.gpu)

    def _stream_getter(self, gpu: int) -> Callable[[], int]:
        if not self._torch.cuda.is_available():
            raise DeviceError("output='torch' on a GPU needs a CUDA build of PyTorch, but this one sees no GPU.")
        # The public call builds an object, which takes longer than the rest of a step. Triton uses this one too.
        return partial(self._torch._C._cuda_getCurrentRawStream, gpu)

    def converter(self, dtype: DType, *, sparse: bool) -> Callable[[Any], Any] | None:
        if not _holds_numbers(dtype):
            return None
        on_host = partial(_bfloat16_to_torch, self._torch) if dtype.name == "bfloat16" else self._torch.from_numpy
        put = on_host if self.gpu is None else lambda rows: self._upload(on_host(rows))
        return partial(_sparse_to_torch, self._torch, put) if sparse else put

    def empty(self, shape: tuple[int, ...], dtype: DType) -> tuple[Any, int]:
        """PyTorch's own memory, since `record_stream` does nothing for any other."""
        tensor = self._torch.empty(shape, dtype=getattr(self._torch, dtype.name), device=f"cuda:{self.gpu}")
        return tensor, tensor.data_ptr()

    def splitter(self) -> Splitter:
        return unstacked

    def on_consumers_cuda_stream(self) -> AbstractContextManager[object]:
        assert self.current_cuda_stream
        return using(cupy := load_cupy(), foreign(cupy, self.current_cuda_stream()))


class JaxExport(Export):
    """Gives JAX arrays, which must be aligned."""

    needs_own_blocks = True

    def __init__(self, gpu: int | None) -> None:
        super().__init__(gpu)
        jax = self._jax = _jax()
        self._put = jax.device_put if gpu is None else partial(jax.device_put, device=_jax_device(jax, gpu))
        self._hand_over = None if gpu is None else JaxHandOver(jax)

    def converter(self, dtype: DType, *, sparse: bool) -> Callable[[Any], Any] | None:
        if not _holds_numbers(dtype):
            return None
        put = self._put_unless_wrapped if dtype.kind in "iu" and dtype.itemsize == 8 else self._put
        return partial(_sparse_to_jax, put, self._put) if sparse else put

    def keeps(self, dtype: DType) -> bool:
        return dtype.kind not in "iu" or self._jax.dtypes.canonicalize_dtype(dtype) == dtype

    def _put_unless_wrapped(self, rows: Array) -> Any:
        narrowed = self._jax.dtypes.canonicalize_dtype(rows.dtype)
        if narrowed != rows.dtype and (wrapped := rows[rows.astype(narrowed) != rows]).size:
            raise DataError(
                f"JAX would narrow {rows.dtype} to {narrowed}, which cannot hold {wrapped[0]}. "
                "Call jax.config.update('jax_enable_x64', True), or leave that stream out."
            )
        return self._put(rows)

    def hand_over(self, array: Any) -> Any:
        assert self._hand_over
        return self._hand_over(array)

    def splitter(self) -> Splitter:
        return unstacked

    def close(self) -> None:
        if self._hand_over:
            self._hand_over.wait()


def open_export(output: Output | None, device: str) -> Export:
    """The export for the reader's `output`, on a device such as "cpu" or "cuda:0"."""
    kinds = {"torch": TorchExport, "jax": JaxExport}
    kind = Export if output is None else kinds[one_of("output", output, kinds)]
    return kind(None if device == "cpu" else int(device.removeprefix("cuda:")))


def _holds_numbers(dtype: DType) -> bool:
    return dtype.kind == "c" or is_real(dtype)


@cache
def _jax() -> Any:
    """JAX, where a jitted function takes a minibatch as the plain dict of its streams."""
    jax = framework("jax")
    jax.tree_util.register_pytree_node(
        Minibatch, lambda streams: (list(streams.values()), tuple(streams)), lambda names, rows: dict(zip(names, rows))
    )
    return jax


def _jax_device(jax: Any, gpu: int) -> Any:
    """Under SLURM or Open MPI, JAX shows a process only its own GPU, whereas CuPy numbers them all."""
    devices = {device.local_hardware_id: device for device in jax.local_devices(backend="gpu")}
    if gpu not in devices:
        raise DeviceError(f"JAX does not use cuda:{gpu} in this process. Pass device='cuda:{min(devices)}'.")
    return devices[gpu]


def _bfloat16_to_torch(torch: Any, array: Array) -> Any:
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def _sparse_to_torch(torch: Any, put: Callable[[Array], Any], matrix: Any) -> Any:
    parts = map(put, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False)


def _sparse_to_jax(put_values: Callable[[Any], Any], put: Callable[[Any], Any], matrix: Any) -> Any:
    parts = put_values(matrix.data), *put((matrix.indices, matrix.indptr))
    kind = importlib.import_module("jax.experimental.sparse").BCSR
    return kind(parts, shape=matrix.shape, indices_sorted=True, unique_indices=True)


def _to_cupy(cupy: Any, gpu: int, sparse: bool, rows: Any) -> Any:
    """Copies on the current CUDA stream. CuPy stages pageable memory before it returns, so `rows` may be reused."""
    with cupy.cuda.Device(gpu):
        # From its three parts, the constructor would wait for the GPU in order to check them.
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(rows) if sparse else cupy.asarray(rows)
