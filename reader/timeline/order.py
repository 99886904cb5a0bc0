"""Which sample sits at each position of the timeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.support.arguments import flag, whole_number
from reader.support.dtypes import Array, Ids
from reader.timeline import chunks, shuffles
from reader.timeline.schedule import Run, Shard, positions_of

MAX_SAMPLES = 2**62 - 2
MOST_LANES = 1 << 16
# Part of the stored order. A minibatch drawn from this many chunks is as mixed as a random one of that size.
_WINDOW_CHUNKS, _CHUNKS_A_LANE = 256, 4
_SAMPLED_STEPS, _LANES_FOR_A_SPARE = 64, 6


@dataclass(frozen=True)
class Order:
    """A pure function from positions to sample ids. Build it with `checked`."""

    samples: int
    seed: int = 0
    shuffle: bool = True
    window: int | None = None
    replacement: bool = False
    chunk: int | None = None
    lanes: int | None = None

    @classmethod
    def checked(
        cls,
        samples: int,
        seed: int,
        shuffle: bool = True,
        window: int | None = None,
        replacement: bool = False,
        chunk: int | None = None,
        lanes: int | None = None,
    ) -> "Order":
        """Options that give the same order are given the same form, since states are compared by them."""
        samples = whole_number("len(source)", samples, 1, MAX_SAMPLES)
        shuffle, replacement = flag("shuffle", shuffle), flag("replacement", replacement)
        if replacement and not shuffle:
            raise ArgumentError("replacement=True draws at random, so it cannot go with shuffle=False.")
        for name, value in (("window", window), ("chunk", chunk), ("lanes", lanes)):
            if value is not None and (replacement or not shuffle):
                other = "replacement=True" if replacement else "shuffle=False"
                raise ArgumentError(f"{name}={value} limits a shuffle, so it cannot go with {other}.")
        window = None if window is None else whole_number("window", window, 1)
        if chunk is not None:
            lanes = whole_number("lanes", 1 if lanes is None else lanes, 1, MOST_LANES)
            # With fewer chunks than lanes, a lane would get the same rows in every sweep.
            chunk = min(whole_number("chunk", chunk, 1), max(1, samples // lanes))
            window = window + -window % chunk if window else usual_window(chunk, lanes)
        elif lanes is not None:
            raise ArgumentError(f"lanes={lanes} deals out chunks, so it needs chunk=ROWS.")
        window = window if window and window < samples else None
        return cls(samples, whole_number("seed", seed, 0, 2**64 - 1), shuffle, window, replacement, chunk, lanes)

    def ids(self, positions: Ids) -> Ids:
        if self.chunk:
            return self.rows_at(self.places(positions))
        ids = np.empty(len(positions), np.int64)
        if self.replacement:
            shuffles.draw(positions, ids, self.samples, np.uint64(self.seed))
        elif self.shuffle:
            shuffles.permute(
                positions, ids, self.samples, self.window or self.samples, np.uint64(self.seed), _scratch()
            )
        else:
            shuffles.keep(positions, ids, self.samples)
        return ids

    # The two steps of a chunked order, and what a rank needs of it. `chunks` explains the terms.

    @property
    def _chunking(self) -> chunks.Chunking:
        chunk = self.chunk or 1
        return chunks.Chunking(self.samples, chunk, -(-(self.window or self.samples) // chunk))

    def places(self, positions: Ids) -> Ids:
        residues, places = chunks.lane_residues(self.lanes or 1), np.empty(len(positions), np.int64)
        work = _scratch(), _spare(), np.empty((len(residues), 3), np.int64)
        chunks.find_places(positions, places, self._chunking, residues, np.uint64(self.seed), *work)
        return places

    def rows_at(self, places: Ids) -> Ids:
        ids = np.empty(len(places), np.int64)
        chunks.rows_at(places, ids, self._chunking, np.uint64(self.seed), _scratch(), _spare())
        return ids

    def window_at(self, position: int) -> range:
        start, size = chunks.window_at(position, self._chunking, np.uint64(self.seed))
        return range(start, start + size)

    def own_places(self, window: range, shard: Shard, run: Run) -> range:
        """Those of the lanes that a rank's shares fall in, for minibatches like those of `run`."""
        lanes = self.lanes or 1
        residues = chunks.lane_residues(lanes)
        first, stop = lanes * shard.rank // shard.ranks, -(-lanes * (shard.rank + 1) // shard.ranks)
        # Uneven shares stray into the next lanes. Fetching one whole beats a request a row, if it adds little.
        sample = positions_of([run._replace(steps=min(lanes, _SAMPLED_STEPS))], shard, lanes)
        taken = np.append(np.bincount(sample % lanes, minlength=lanes)[residues], 0)
        for _ in range((stop - first) // _LANES_FOR_A_SPARE):
            before, after = taken[first - 1], taken[stop]
            first, stop = first - int(before > after), stop + int(0 < after >= before)
        lengths = len(window) // lanes + ((residues - window.start) % lanes < len(window) % lanes)
        return window[int(lengths[:first].sum()) : int(lengths[:stop].sum())]


def usual_window(chunk: int, lanes: int) -> int:
    return chunk * max(_WINDOW_CHUNKS, _CHUNKS_A_LANE * lanes)


def suited_limits(defaults: Mapping[str, int], window: Any, chunk: Any, lanes: Any) -> dict[str, Any]:
    """The options given, and a source's `defaults` for the rest. Its window grows to suit other chunks or lanes."""
    if not defaults or chunk is False:
        return {"window": window, "chunk": None if chunk is False else chunk, "lanes": lanes}
    own = defaults["chunk"], defaults["lanes"]
    chunk, lanes = (
        whole_number(n, d if v is None else v, 1) for n, v, d in zip(("chunk", "lanes"), (chunk, lanes), own)
    )
    least = 0 if (chunk, lanes) == own else usual_window(chunk, lanes)
    return {"window": max(defaults["window"], least) if window is None else window, "chunk": chunk, "lanes": lanes}


def _scratch() -> Array:
    return np.empty((2, shuffles.LARGEST_TABLE), np.uint32)


def _spare() -> Ids:
    return np.empty(shuffles.LARGEST_TABLE + 1, np.int64)
