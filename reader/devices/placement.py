"""From the reader's options to a device."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from reader.devices.base import Device
from reader.devices.cuda import discovery
from reader.devices.cuda.device import MODES, Cuda, stream_watcher
from reader.devices.host import Host
from reader.devices.outputs import OUTPUTS
from reader.errors import ArgumentError
from reader.sources.base import Source, Stream
from reader.support.arguments import one_of
from reader.support.dtypes import is_real
from reader.transforms import Plan


class Placement(NamedTuple):
    device: str
    gpu_mode: str
    host_streams: Collection[str]
    output: str | None

    def checked(self, plans: Mapping[str, Plan]) -> "Placement":
        device, mode, on_host, output = self
        mode = one_of("gpu_mode", mode, ("auto", *MODES))
        on_host = {one_of("host_streams", name, plans) for name in ([on_host] if isinstance(on_host, str) else on_host)}
        output = None if output is None else one_of("output", output, OUTPUTS)
        # These cannot be on a GPU.
        on_host |= {name for name, plan in plans.items() if not _is_numeric(plan[-1].output)}
        return Placement(resolve_device(device), mode, on_host, output)


def _is_numeric(stream: Stream) -> bool:
    return is_real(stream.dtype) and math.prod(stream.shape) > 0


def resolve_device(device: object) -> str:
    """Either "cpu" or "cuda:N". A PyTorch device will do for a name."""
    name = str(device)
    if name == "cpu" or (name == "auto" and not discovery.has_gpu()):
        return "cpu"
    if not (match := re.fullmatch("auto|cuda(?::([0-9]{1,4}))?", name)):
        raise ArgumentError(f"device={device!r} is unknown. Known: 'cpu', 'cuda', 'cuda:N' and 'auto'.")
    return f"cuda:{discovery.gpu_index(int(match[1]) if match[1] else None)}"


def open_device(source: Source, plans: Mapping[str, Plan], placement: Placement, num_workers: int | None) -> Device:
    """Sparse streams and sequences are always gathered on the host, and are moved a minibatch at a time."""
    device, mode, on_host, output = placement
    if device != "cpu" and set(plans) <= set(on_host):
        raise ArgumentError(f"device={device!r}, but every stream is to stay on the host or holds no numbers.")
    moved = [name for name in plans if device != "cpu" and name not in on_host and name not in source.forms]
    if not moved:
        host = Host(source, plans, num_workers)
        host.consumer = None if device == "cpu" else stream_watcher(int(device.removeprefix("cuda:")), output)
        return host
    return Cuda(int(device.removeprefix("cuda:")), source, plans, mode, moved, output, num_workers)
