"""Where rows are gathered and converted."""

import re
from collections.abc import Mapping

from reader.devices.base import Device
from reader.devices.host import Host
from reader.devices.recipe import first_row
from reader.errors import ArgumentError, DeviceError
from reader.sources.base import Source
from reader.transforms import Plan

__all__ = ["Device", "first_row", "open_device"]


def open_device(name: str, source: Source, plans: Mapping[str, Plan], num_workers: int | None) -> Device:
    if name in ("cpu", "auto"):
        return Host(source, plans, num_workers)
    if re.fullmatch(r"cuda(:\d+)?", str(name)):
        raise DeviceError(f"device={name!r}: this release has no GPU back end. Use device='cpu'.")
    raise ArgumentError(f"device={name!r} is unknown. Known: 'cpu', 'cuda', 'cuda:N' and 'auto'.")
