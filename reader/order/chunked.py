"""The order for data in storage: chunks of adjacent rows are shuffled, and then the rows of a window of chunks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.order import chunk_kernels, shuffles
from reader.order.base import Order
from reader.support.arguments import whole_number
from reader.support.dtypes import Ids

MOST_LANES = 1 << 16
# Part of the stored order. A minibatch drawn from this many chunks is as mixed as a random one of that size.
_WINDOW_CHUNKS, _CHUNKS_A_LANE = 256, 4
_LANES_FOR_A_SPARE = 6


class Chunked(Order):
    """Shuffles chunks of rows, and then the rows within each window. `chunk_kernels` explains the terms."""

    def __init__(
        self, samples: int, seed: int, chunk: int, window: int | None = None, lanes: int | None = None
    ) -> None:
        super().__init__(samples, seed)
        self.lanes = whole_number("lanes", 1 if lanes is None else lanes, 1, MOST_LANES)
        # With fewer chunks than lanes, a lane would get the same rows in every sweep.
        self.chunk = chunk = min(whole_number("chunk", chunk, 1), max(1, samples // self.lanes))
        window = usual_window(chunk, self.lanes) if window is None else whole_number("window", window, 1)
        window += -window % chunk
        self.window = window if window < samples else None
        self._chunking = chunk_kernels.Chunking(samples, chunk, -(-(self.window or samples) // chunk))

    def ids(self, positions: Ids) -> Ids:
        return self.rows_at(self.indices(positions))

    def state(self) -> dict[str, Any]:
        return self._usual_state(chunk=self.chunk, lanes=self.lanes)

    @property
    def fixed_window(self) -> None:
        return None

    def indices(self, positions: Ids) -> Ids:
        """Where the row at each position is once the chunks are shuffled."""
        residues, indices = chunk_kernels.lane_residues(self.lanes), np.empty(len(positions), np.int64)
        work = shuffles.new_scratch(), _spare(), np.empty((len(residues), 3), np.int64)
        chunk_kernels.find_indices(positions, indices, self._chunking, residues, np.uint64(self.seed), *work)
        return indices

    def rows_at(self, indices: Ids) -> Ids:
        """The ids of the rows at these `indices`."""
        ids = np.empty(len(indices), np.int64)
        chunk_kernels.rows_at(indices, ids, self._chunking, np.uint64(self.seed), shuffles.new_scratch(), _spare())
        return ids

    def window_at(self, position: int) -> range:
        """The positions of the window that holds `position`."""
        start, size = chunk_kernels.window_at(position, self._chunking, np.uint64(self.seed))
        return range(start, start + size)

    def own_indices(self, window: range, rank: int, ranks: int, usual_positions: Ids) -> range:
        """The part of a window that a rank should fetch, given the positions of some of its minibatches."""
        lanes, residues = self.lanes, chunk_kernels.lane_residues(self.lanes)
        first, stop = lanes * rank // ranks, -(-lanes * (rank + 1) // ranks)
        # Uneven shares stray into the next lanes. Fetching one whole beats a request a row, if it adds little.
        taken = np.append(np.bincount(usual_positions % lanes, minlength=lanes)[residues], 0)
        for _ in range((stop - first) // _LANES_FOR_A_SPARE):
            before, after = taken[first - 1], taken[stop]
            first, stop = first - int(before > after), stop + int(0 < after >= before)
        lengths = len(window) // lanes + ((residues - window.start) % lanes < len(window) % lanes)
        return window[int(lengths[:first].sum()) : int(lengths[:stop].sum())]


def usual_window(chunk: int, lanes: int) -> int:
    """The default window, in rows."""
    return chunk * max(_WINDOW_CHUNKS, _CHUNKS_A_LANE * lanes)


def with_defaults(
    defaults: Mapping[str, int], chunk: int | None, window: int | None, lanes: int | None
) -> tuple[int, int, int]:
    """The chunk, window and lanes given, and a source's own for the rest. Its window grows to suit the other two."""
    chunk = whole_number("chunk", defaults["chunk"] if chunk is None else chunk, 1)
    lanes = whole_number("lanes", defaults["lanes"] if lanes is None else lanes, 1)
    least = 0 if (chunk, lanes) == (defaults["chunk"], defaults["lanes"]) else usual_window(chunk, lanes)
    return chunk, max(defaults["window"], least) if window is None else window, lanes


def _spare() -> Ids:
    return np.empty(shuffles.LARGEST_TABLE + 1, np.int64)
