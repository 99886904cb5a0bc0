"""From the reader's options to an order."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.order.base import Order
from reader.order.chunked import Chunked, with_defaults
from reader.order.simple import Replacement, Sequential, Shuffle
from reader.support.arguments import flag
from reader.support.dtypes import Ids

OrderFactory: TypeAlias = Callable[[int, int], Order]
"""Makes an order from the source's length and the seed. A subclass of `Order` is one."""


def choose_order(
    samples: int,
    seed: int,
    shuffle: bool = True,
    window: int | None = None,
    replacement: bool = False,
    chunk: int | Literal[False] | None = None,
    lanes: int | None = None,
    *,
    own: OrderFactory | None = None,
    defaults: Mapping[str, int] | None = None,
) -> Order:
    """`own` is the user's order, and `defaults` are the chunk, lanes and window that suit the source."""
    shuffle, replacement = flag("shuffle", shuffle), flag("replacement", replacement)
    if chunk is False:
        chunk = defaults = None
    wanted = {"order=": own is not None, "replacement=True": replacement, "shuffle=False": not shuffle}
    chosen = [option for option, is_set in wanted.items() if is_set]
    if len(chosen) > 1:
        raise ArgumentError(f"{chosen[0]} sets the order, so it cannot go with {chosen[1]}.")
    for name, value in (("window", window), ("chunk", chunk), ("lanes", lanes)):
        if value is not None and chosen:
            raise ArgumentError(f"{name}={value} limits a shuffle, so it cannot go with {chosen[0]}.")
    if own is not None:
        if not (callable(own) and isinstance(order := own(samples, seed), Order) and order.samples == samples):
            raise ArgumentError(f"order={own!r} must be a subclass of Order, or make one from (samples, seed).")
        return _Checked(order)
    if chosen:
        return (Replacement if replacement else Sequential)(samples, seed)
    if defaults:
        chunk, window, lanes = with_defaults(defaults, chunk, window, lanes)
    if chunk is not None:
        return Chunked(samples, seed, chunk, window, lanes)
    if lanes is not None:
        raise ArgumentError(f"lanes={lanes} deals out chunks, so it needs chunk=ROWS.")
    return Shuffle(samples, seed, window)


class _Checked(Order):
    """The user's order. Its ids are checked, since the kernels read rows by address."""

    def __init__(self, order: Order) -> None:
        super().__init__(order.samples, order.seed)
        self._order, self.window, self.lanes = order, order.window, order.lanes
        self.permutes, self.reshuffles = order.permutes, order.reshuffles

    def ids(self, positions: Ids) -> Ids:
        ids = np.array(self._order.ids(positions.copy()))
        if ids.shape != positions.shape or (
            ids.size and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= self.samples)
        ):
            raise DataError(
                f"{type(self._order).__name__}.ids must give a whole number from 0 to {self.samples - 1} for each of "
                f"{len(positions)} position(s), but gave {ids}."
            )
        return ids.astype(np.int64, copy=False)

    def state(self) -> dict[str, Any]:
        return self._order.state()
