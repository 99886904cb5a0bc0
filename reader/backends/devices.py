"""From the reader's options to a backend."""

import re
from collections.abc import Collection
from typing import get_args

from reader.backends import gpus
from reader.backends.base import Backend
from reader.backends.cuda.backend import CudaBackend, GpuMode
from reader.backends.export import Export
from reader.errors import ArgumentError
from reader.schema import DENSE
from reader.sources.base import Source
from reader.support.arguments import one_of
from reader.support.dtypes import is_real
from reader.transforms.plan import Plans


def resolve_device(device: object) -> str:
    """Either "cpu" or "cuda:N". A PyTorch device will do for a name."""
    name = str(device)
    if name == "cpu" or (name == "auto" and not gpus.has_gpu()):
        return "cpu"
    if not (match := re.fullmatch("auto|cuda(?::([0-9]{1,4}))?", name)):
        raise ArgumentError(f"device={device!r} is unknown. Known: 'cpu', 'cuda', 'cuda:N' and 'auto'.")
    return f"cuda:{gpus.gpu_index(int(match[1]) if match[1] else None)}"


def staying_on_host(plans: Plans, asked: Collection[str]) -> set[str]:
    """The streams that the user keeps on the host, and those that hold no numbers."""
    names = {one_of("host_streams", name, plans) for name in ([asked] if isinstance(asked, str) else asked)}
    return names | {name for name, p in plans.items() if not is_real(p.served.dtype) or 0 in p.served.shape}


def open_backend(
    source: Source, plans: Plans, export: Export, mode: GpuMode, on_host: Collection[str], *, transforms_batches: bool
) -> Backend:
    """The GPU for dense streams that may leave the host. `export` moves any others a minibatch at a time."""
    if one_of("gpu_mode", mode, get_args(GpuMode)) == "resident" and transforms_batches:
        raise ArgumentError("gpu_mode='resident' cannot go with batch_transform, which runs on the host.")
    if export.gpu is not None and set(on_host) == set(plans):
        raise ArgumentError(f"device='cuda:{export.gpu}', but every stream is to stay on the host or holds no numbers.")
    names = [name for name, plan in plans.items() if name not in on_host and plan.stored_form == DENSE]
    names = [name for name in names if export.keeps(plans[name].served.dtype)]
    if export.gpu is None or transforms_batches or not names:
        return Backend(plans)
    return CudaBackend(source, plans, names, mode, export)
