"""From the reader's options to a device."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from reader.arguments import one_of
from reader.devices.base import Device
from reader.devices.cuda import discovery
from reader.devices.cuda.device import MODES, Cuda
from reader.devices.host import Host
from reader.devices.outputs import OUTPUTS
from reader.errors import ArgumentError
from reader.sources.base import Source
from reader.transforms import Plan


class Placement(NamedTuple):
    device: object
    gpu_mode: str
    host_streams: Collection[str]
    output: str | None


def resolve_device(device: object) -> str:
    """Either "cpu" or "cuda:N". A PyTorch device will do for a name."""
    name = str(device)
    if name == "cpu" or (name == "auto" and not discovery.has_gpu()):
        return "cpu"
    if not (match := re.fullmatch("auto|cuda(?::([0-9]{1,4}))?", name)):
        raise ArgumentError(f"device={device!r} is unknown. Known: 'cpu', 'cuda', 'cuda:N' and 'auto'.")
    return f"cuda:{discovery.gpu_index(int(match[1]) if match[1] else None)}"


def open_device(source: Source, plans: Mapping[str, Plan], placement: Placement, num_workers: int | None) -> Device:
    device, mode, on_host, output = placement
    mode = one_of("gpu_mode", mode, ("auto", *MODES))
    on_host = {one_of("host_streams", name, plans) for name in ([on_host] if isinstance(on_host, str) else on_host)}
    output = None if output is None else one_of("output", output, OUTPUTS)
    name = resolve_device(device)
    if name == "cpu":
        return Host(source, plans, num_workers)
    return Cuda(int(name.removeprefix("cuda:")), source, plans, mode, on_host, output, num_workers)
