"""What a reader builds once from its options: the stages between its source and its minibatches."""

from typing import Any

from reader.devices import Placement, first_row, open_device
from reader.devices.outputs import exporter
from reader.read_ahead import ReadAhead
from reader.sources.base import Source
from reader.timeline import Order
from reader.transforms import plan_streams, with_layout
from reader.transforms.images import with_images


class Pipeline:
    def __init__(
        self,
        source: Source,
        order: Order,
        transforms: Any,
        dtype: Any,
        layout: Any,
        placement: Placement,
        num_workers: int | None,
    ) -> None:
        self.order, self.read_ahead = order, None
        if order.chunk and source.fetches:
            source = self.read_ahead = ReadAhead(source, order, works_ahead=num_workers != 0)
        source, transforms = with_images(source, transforms, order.seed)
        plans = with_layout(plan_streams(source, transforms, dtype, order.seed, first_row), layout)
        self.streams = tuple(plan[-1].output for plan in plans.values())
        self.device = open_device(source, plans, placement, num_workers)
        self.export = exporter(placement.output)
        """Turns each minibatch's array into another framework's."""

    def close(self) -> None:
        self.device.cancel()
        if self.read_ahead is not None:
            self.read_ahead.close()
        self.device.close()
