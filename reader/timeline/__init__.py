"""Order and schedule: integers only, with no I/O and no arrays of data."""

from reader.timeline.line import Timeline
from reader.timeline.order import Order
from reader.timeline.schedule import MODES, REQUEST_DATA_SIZE, Run, Schedule, Shard, positions_of

__all__ = ["MODES", "REQUEST_DATA_SIZE", "Order", "Run", "Schedule", "Shard", "Timeline", "positions_of"]
