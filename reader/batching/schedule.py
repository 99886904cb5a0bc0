"""How the timeline is cut into epochs, minibatches and ranks' shares."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from reader.errors import ArgumentError
from reader.order import chunk_kernels
from reader.support.dtypes import Ids

Mode: TypeAlias = Literal["partial", "full", "drop"]
LAST_POSITION = 2**63 - 1
REQUEST_DATA_SIZE = 2**62 - 1
"""As an epoch size: the whole data set. The number is CNTK's."""


class Run(NamedTuple):
    """`steps` adjacent minibatches of `size` positions each, counted over all ranks."""

    start: int
    size: int
    steps: int
    samples: int = 0
    """In each, if its rows are sequences."""

    @property
    def stop(self) -> int:
        return self.start + self.size * self.steps


class Rank(NamedTuple):
    """Which of how many training processes this is."""

    number: int = 0
    total: int = 1

    def share(self, size: int) -> range:
        """This rank's rows of a minibatch."""
        return range(size * self.number // self.total, size * (self.number + 1) // self.total)


class Schedule:
    """Cuts epochs into minibatches of so many rows."""

    def __init__(self, samples: int, epoch_size: int, minibatch_size: int, mode: str) -> None:
        self.samples = samples
        self.minibatch_size = self.usual_rows = minibatch_size
        self.mode = mode
        self.epoch_size = epoch_size + (-epoch_size % minibatch_size if mode == "full" else 0)
        if mode == "drop" and minibatch_size > min(samples, epoch_size):
            raise ArgumentError(
                f"minibatch_mode='drop' would leave every epoch empty: minibatch_size={minibatch_size} is "
                f"more than the {min(samples, epoch_size)} samples there are to cut. "
                "Use a smaller minibatch, or minibatch_mode='partial'."
            )

    def steps(self, epoch: int) -> int:
        """The number of minibatches in a whole epoch."""
        size = self.minibatch_size
        if self.mode == "full":
            return self.epoch_size // size
        head = min(self.epoch_size, -epoch * self.epoch_size % self.samples)
        sweeps, tail = divmod(self.epoch_size - head, self.samples)
        slack = 0 if self.mode == "drop" else size - 1
        return (head + slack) // size + sweeps * ((self.samples + slack) // size) + (tail + slack) // size

    def position(self, epoch: int, offset: int) -> int:
        return epoch * self.epoch_size + offset

    def offset(self, epoch: int, position: int) -> int:
        return position - epoch * self.epoch_size

    def has_more(self, epoch: int, position: int) -> bool:
        return any(self.runs(epoch, position))

    def check_epoch(self, epoch: int) -> None:
        if (epoch + 1) * self.epoch_size > LAST_POSITION:
            raise ArgumentError(
                f"epoch={epoch} of {self.epoch_size} samples ends past position 2**63 - 1, "
                "the end of the timeline. Use a smaller epoch or epoch_size."
            )
        if self.mode == "drop" and not self.steps(epoch):
            raise ArgumentError(
                f"minibatch_mode='drop' would leave epoch {epoch} empty: a sweep ends inside it, and "
                f"neither part fills a minibatch of {self.minibatch_size}. "
                f"Use an epoch_size of {2 * self.minibatch_size - 1} or more, or minibatch_mode='partial'."
            )

    def runs(self, epoch: int, position: int) -> Iterator[Run]:
        """The minibatches from `position` to the end of `epoch`."""
        size, end = self.minibatch_size, (epoch + 1) * self.epoch_size
        while position < end:
            stop = end if self.mode == "full" else min(end, position - position % self.samples + self.samples)
            steps, rest = divmod(stop - position, size)
            if steps:
                yield Run(position, size, steps)
            if rest and self.mode != "drop":
                yield Run(stop - rest, rest, 1)
            position = stop

    def blocks(self, epoch: int, position: int, sizes: Iterator[int]) -> Iterator[list[Run]]:
        """The same minibatches in blocks, each with as many as `sizes` gives next."""
        block: list[Run] = []
        room = next(sizes)
        for start, size, left, _ in self.runs(epoch, position):
            while left >= room:
                yield [*block, Run(start, size, room)]
                start, left = start + size * room, left - room
                block, room = [], next(sizes)
            if left:
                block.append(Run(start, size, left))
                room -= left
        if block:
            yield block

    def sweep_ends(self, run: Run) -> Sequence[int]:
        """The steps of `run` after which nothing more of some sweep is served."""
        start, size, steps, _ = run
        stop = start + size * steps
        if self.mode == "full":
            ends = range(start - start % self.samples + self.samples, stop + 1, self.samples)
            return range(steps) if size >= self.samples else [(end - 1 - start) // size for end in ends]
        left = -stop % self.samples
        if self.mode == "drop":
            left_in_epoch = min(left, -stop % self.epoch_size)
            return [steps - 1] if max(left_in_epoch, left - left_in_epoch) < size else []
        return [] if left else [steps - 1]

    def check_window(self, window: int | None) -> None:
        if self.mode == "drop" and window is not None and (rows := self._starved_window(window)):
            raise ArgumentError(
                f"minibatch_mode='drop' with window={window} and minibatch_size={self.minibatch_size} would "
                f"drop rows {rows[0]} to {rows[-1]} in every sweep. Use a window of {self.minibatch_size} "
                f"or more that leaves no short last one, no window, or minibatch_mode='partial'."
            )

    def _starved_window(self, window: int) -> range | None:
        """A window that lies wholly in positions which every sweep drops."""
        samples, epoch, size = self.samples, self.epoch_size, self.minibatch_size
        if samples % epoch == 0:
            # Every sweep is cut alike, so each epoch's dropped tail stays where it is.
            never_served = epoch % size
            for end in range(epoch, samples + 1, epoch)[: window if window <= never_served else 0]:
                if end % window + window <= never_served:
                    return range(end - end % window - window, end - end % window)
        else:
            # Over the sweeps, an epoch starts at every multiple of `stride`. Only the sweep's tail can starve.
            stride = math.gcd(samples, epoch)
            lengths = range(size + -size % stride, min(samples, epoch + stride) + 1, stride)[:size]
            never_served = min(length - min(length, epoch) // size * size for length in lengths)
        last = range((samples - 1) // window * window, samples)
        return last if len(last) <= never_served else None


def single_steps(runs: Sequence[Run]) -> Iterator[Run]:
    """A run for each minibatch."""
    for start, size, steps, samples in runs:
        for step in range(steps):
            yield Run(start + step * size, size, 1, samples)


def shares_of(runs: Sequence[Run], rank: Rank) -> list[tuple[int, int]]:
    """For each run, its steps and this rank's rows in each."""
    return [(steps, size if rank.total == 1 else len(rank.share(size))) for _, size, steps, _ in runs]


def positions_of(runs: Sequence[Run], rank: Rank, lanes: int = 1) -> Ids:
    """The positions that one rank reads, in order. With several lanes, a minibatch is laid out lane by lane."""
    first, stop = runs[0], runs[-1].stop
    if rank.total == lanes == 1 and (len(runs) == 1 or all(a.stop == b.start for a, b in pairwise(runs))):
        return np.arange(first.start, stop, dtype=np.int64)
    parts = []
    for start, size, steps, _ in runs:
        share = rank.share(size)
        parts.append(np.empty(steps * len(share), np.int64))
        chunk_kernels.lay_out(start, size, steps, share.start, chunk_kernels.lane_residues(lanes), parts[-1])
    return np.concatenate(parts)
