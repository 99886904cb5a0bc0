"""The seam between the reader and a device."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from reader.support.dtypes import Ids


class Device(Protocol):
    """Turns ids into a block: one array for each stream, which holds the rows of many minibatches.

    Only the consumer's thread calls a device.
    """

    moved: Collection[str]
    """The streams that it gives on a GPU, and as the framework's arrays. The others are on the host."""
    block_rows: int
    """How many rows make a block of the best size."""
    depth: int
    """How many blocks to start ahead of the one that is needed."""
    consumer: Callable[[], int] | None
    """Identifies the queue that the caller works on now. A block may be used only on the one that finished it."""

    def start(self, ids: Ids, positions: Ids, *, ahead: bool) -> Any:
        """Begin a block without waiting. Unless it is `ahead`, it will be the next to be finished."""

    def finish(self, work: Any) -> Mapping[str, Any]:
        """The block's arrays, which now belong to the consumer. Errors in the data are raised here."""

    def cancel(self) -> None:
        """Give up every block that is not finished."""

    def close(self) -> None:
        """Stop threads and give back spare memory. The device may be used again."""
