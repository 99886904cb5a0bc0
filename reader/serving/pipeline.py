"""What a reader builds once from its options: the stages between its source and its minibatches."""

from typing import Any

from reader.devices import Placement, first_row, open_device
from reader.devices.outputs import exporter, holds_numbers
from reader.serving.cutting import Cutter
from reader.serving.read_ahead import ReadAhead
from reader.sources.base import Source
from reader.timeline import Timeline
from reader.transforms import plan_streams, with_layout
from reader.transforms.base import Unpacking
from reader.transforms.images import with_images


class Pipeline:
    def __init__(
        self,
        source: Source,
        timeline: Timeline,
        transforms: Any,
        dtype: Any,
        layout: Any,
        placement: Placement,
        num_workers: int | None,
    ) -> None:
        self.timeline, self.read_ahead, order = timeline, None, timeline.order
        if order.chunk and source.fetches:
            source = self.read_ahead = ReadAhead(source, order, works_ahead=num_workers != 0)
        source, transforms = with_images(source, transforms, order.seed)
        plans = with_layout(plan_streams(source, transforms, dtype, order.seed, first_row), layout)
        self.cutter, placement = Cutter(plans), placement.checked(plans)
        self.device, self.device_name = open_device(source, plans, placement, num_workers), placement.device
        owners = {**{name: name for name in plans}, **{other: name for name, other in self.cutter.companions.items()}}
        self.exports = {}
        """For the streams that are cut from host arrays, and are not to be served as those."""
        for stream in self.cutter.streams:
            name, _, served = stream
            first, owner = plans[owners[name]][0], owners[name]
            sparse = name == owner and isinstance(first, Unpacking) and first.form.sparse
            where = "cpu" if owner in placement.host_streams else placement.device
            if holds_numbers(served) and owner not in self.device.moved:
                self.exports[name] = exporter(stream, placement.output, where, sparse=sparse)

    def close(self) -> None:
        self.device.cancel()
        if self.read_ahead is not None:
            self.read_ahead.close()
        self.device.close()
