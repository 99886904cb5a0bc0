"""Where rows are gathered and converted."""

from reader.devices.base import Device
from reader.devices.placement import Placement, open_device, resolve_device
from reader.devices.recipe import first_row

__all__ = ["Device", "Placement", "first_row", "open_device", "resolve_device"]
