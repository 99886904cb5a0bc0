"""Which sample stands at each position of the timeline: integers only, with no I/O and no arrays of data."""

from reader.order.base import Order
from reader.order.chunked import Chunked
from reader.order.options import OrderFactory, choose_order
from reader.order.simple import Replacement, Sequential, Shuffle

__all__ = ["Chunked", "Order", "OrderFactory", "Replacement", "Sequential", "Shuffle", "choose_order"]
