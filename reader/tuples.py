"""A reader's minibatches as tuples."""

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from reader.support.callers import BareLoader, caller

if TYPE_CHECKING:
    from reader.data_reader import DataReader


class Tuples(BareLoader):
    """What `DataReader.tuples` returns. Each pass is the reader's next epoch."""

    def __init__(self, reader: "DataReader", names: list[str]) -> None:
        self._reader, self._names = reader, names
        self.set_epoch, self.sampler, self.batch_sampler = reader.set_epoch, reader, None
        self.state_dict, self.load_state_dict = reader.state_dict, reader.load_state_dict

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if not self._names:
            return (tuple(minibatch.values()) for minibatch in self._reader)
        streams = map(operator.itemgetter(*self._names), self._reader)
        return zip(streams) if len(self._names) == 1 else streams

    def __len__(self) -> int:
        self._greet(caller())
        return len(self._reader)
