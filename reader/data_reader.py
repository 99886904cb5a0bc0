"""The reader: one cursor on the timeline, driven in CNTK's style or by iteration."""

import inspect
import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

from reader import cntk
from reader.arguments import one_of, whole_number
from reader.checkpoint import Checkpoints, Place
from reader.devices import Placement, first_row, open_device
from reader.devices.outputs import exporter
from reader.errors import ArgumentError, StateError
from reader.feed import Feed
from reader.launcher import Launcher, checked_shard
from reader.loop import Loop
from reader.minibatch import NO_ROWS, Matrix, Minibatch
from reader.sources.base import Stream
from reader.sources.files import FilePath, FilePaths
from reader.sources.foreign import as_source
from reader.timeline import MODES, REQUEST_DATA_SIZE, Order, Schedule, Shard
from reader.transforms import plan_streams, with_layout
from reader.transforms.images import with_images

__all__ = ["REQUEST_DATA_SIZE", "DataReader"]

_MOST_WORKERS = 1024


class DataReader:
    """Serves a source in minibatches. docs/reading.md describes every option."""

    def __init__(
        self,
        source: Any,
        minibatch_size: int | None = None,
        *,
        epoch_size: int | None = REQUEST_DATA_SIZE,
        shuffle: bool = True,
        window: int | None = None,
        replacement: bool = False,
        minibatch_mode: str = "partial",
        seed: int = 0,
        transforms: Mapping[str, Any] | None = None,
        dtype: Any = None,
        device: str = "cpu",
        output: str | None = None,
        shard: tuple[int, int] | str | None = None,
        num_workers: int | None = None,
        layout: str | Mapping[str, str] | None = None,
        gpu_mode: str = "auto",
        host_streams: Collection[str] = (),
    ) -> None:
        self.source = as_source(source)
        self._order = Order.checked(len(self.source), seed, shuffle, window, replacement)
        self._mode = one_of("minibatch_mode", minibatch_mode, MODES)
        self._epoch_size = REQUEST_DATA_SIZE if epoch_size is None else whole_number("epoch_size", epoch_size, 1)
        self._schedule = None if minibatch_size is None else self._plan(minibatch_size, self._epoch_size)
        self._own_shard = (
            shard if shard is None or (isinstance(shard, str) and shard == "auto") else checked_shard(shard)
        )
        self._shard: Shard | str | None = self._own_shard
        self._launcher = Launcher()
        if num_workers is not None:
            num_workers = whole_number("num_workers", num_workers, 0, _MOST_WORKERS)
        served, transforms = with_images(self.source, transforms, self._order.seed)
        plans = with_layout(plan_streams(served, transforms, dtype, self._order.seed, first_row), layout)
        self.streams: tuple[Stream, ...] = tuple(plan[-1].output for plan in plans.values())
        """The streams as they are served."""
        self._device = open_device(served, plans, Placement(device, gpu_mode, host_streams, output), num_workers)
        self._export = exporter(output)
        self._checkpoints = Checkpoints(self.source, self._order)
        # Where the next loop starts. While there is a loop, it knows better.
        self._epoch = self._offset = 0
        self._restored_epoch_size: int | None = None
        self._loop: Loop | None = None
        self._ready: list[Minibatch] = []

    @classmethod
    def from_config(
        cls,
        text: str,
        *,
        file: FilePaths | None = None,
        section: str | None = None,
        root: FilePath | None = None,
        variables: Mapping[str, Any] | None = None,
        **overrides: Any,
    ) -> Self:
        """A reader from CNTK config text. `overrides` are arguments of `DataReader`, and win over the text."""
        return cls._configured(cntk.parse_text(text, root, variables), file, section, overrides)

    @classmethod
    def from_config_file(
        cls,
        path: FilePath,
        *,
        file: FilePaths | None = None,
        section: str | None = None,
        root: FilePath | None = None,
        variables: Mapping[str, Any] | None = None,
        **overrides: Any,
    ) -> Self:
        """As `from_config`. Relative paths start at `root`, or else at the config file's folder."""
        return cls._configured(cntk.parse_file(path, root, variables), file, section, overrides)

    @classmethod
    def _configured(cls, config: cntk.Section, file: Any, section: str | None, overrides: dict[str, Any]) -> Self:
        for name in overrides:
            one_of("option", name, list(inspect.signature(cls).parameters)[1:])
        return cls(**cntk.reader_arguments(config, file, section, overrides))

    # CNTK's style

    def StartMinibatchLoop(self, mbSize: int, epoch: int, epochSize: int | None = None) -> None:
        """Move to the start of `epoch`. The sizes stay in force for later loops."""
        self._start(mbSize, epoch, epochSize, self._own_shard)

    def StartDistributedMinibatchLoop(
        self, mbSize: int, epoch: int, rank: int, ranks: int, epochSize: int | None = None
    ) -> None:
        """As `StartMinibatchLoop`, for one rank's share. Both sizes are totals over all ranks."""
        self._start(mbSize, epoch, epochSize, checked_shard((rank, ranks)))

    def GetMinibatch(self, *matrices: Matrix) -> Minibatch | None:
        """The next minibatch, or None once the epoch is over. `matrices` are pointed at the streams in order."""
        ready = self._ready
        if not ready:
            if not self._current_loop().refill():
                return None
            ready = self._ready
        minibatch = ready.pop()
        try:
            if len(matrices) == 2 == len(minibatch):  # The usual call, at a third of the loop's cost.
                matrices[0]._rows, matrices[1]._rows = minibatch.values()
            elif matrices:
                streams = iter(minibatch.values())
                for matrix in matrices:
                    matrix._rows = next(streams, NO_ROWS)
        except AttributeError:
            ready.append(minibatch)
            given = ", ".join(type(matrix).__name__ for matrix in matrices)
            raise ArgumentError(f"GetMinibatch takes Matrix objects, but was given {given}.") from None
        return minibatch

    def GetLabelMapping(self) -> dict[int, str]:
        """Label id to class name; empty if the source has no classes."""
        return dict(enumerate(self.source.classes or ()))

    # Iteration

    def __iter__(self) -> Iterator[Minibatch]:
        self._fresh_loop()
        return self._iterate()

    def tuples(self, *names: str) -> "Tuples":
        """A view of this reader that iterates as tuples of the named streams, or of all."""
        known = [stream.name for stream in self.streams]
        return Tuples(self, [one_of("stream", name, known) for name in names] or known)

    def __len__(self) -> int:
        """The number of minibatches in the whole current or coming epoch."""
        return self._sized().steps(self.epoch)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch of the next minibatch. After a `break`, that is the one the next `for` gives."""
        loop = self._loop
        return loop.epoch + 1 if loop and loop.left_at == loop.position else self._place()[0]

    @property
    def device(self) -> str:
        """Where the minibatches are: "cpu", or such as "cuda:0"."""
        return self._device.name

    @property
    def gpu_mode(self) -> str | None:
        """Either "resident" or "streamed"; None on the host."""
        return getattr(self._device, "mode", None)

    def set_epoch(self, epoch: int) -> None:
        epoch = whole_number("epoch", epoch)
        restoring = self._keeps_restored(epoch)
        self._move(epoch, self._offset if restoring else 0, restoring=restoring)

    # State

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-safe dict, the same on every rank."""
        schedule = self._schedule
        sizes = (schedule.epoch_size, schedule.minibatch_size) if schedule else (None, None)
        return self._checkpoints.save(Place(*self._place(), *sizes))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the first sample that the saved reader had not handed out."""
        place = self._checkpoints.load(state)
        schedule, epoch_size = self._schedule, self._epoch_size
        if schedule is None and place.minibatch_size and place.epoch_size:
            # This reader leaves its sizes to StartMinibatchLoop, so the saved ones hold until then.
            sweep = Schedule(self._order.samples, self._order.samples, place.minibatch_size, self._mode)
            if epoch_size == REQUEST_DATA_SIZE and sweep.epoch_size != place.epoch_size:
                epoch_size = place.epoch_size
            schedule = self._plan(place.minibatch_size, epoch_size)
        _check_bounds(place.epoch_size, schedule)
        self._move(place.epoch, place.offset, restoring=False)
        self._schedule, self._epoch_size, self._restored_epoch_size = schedule, epoch_size, place.epoch_size

    def close(self) -> None:
        """Stop the threads and give back spare memory. The position is kept, and reading again restarts them."""
        if self._loop:
            self._loop.pause()
        self._device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<DataReader at epoch {self.epoch} of {self.source}>"

    # The cursor

    def _plan(self, minibatch_size: int, epoch_size: int) -> Schedule:
        samples = self._order.samples
        size = whole_number("minibatch_size", minibatch_size, 1)
        schedule = Schedule(samples, samples if epoch_size == REQUEST_DATA_SIZE else epoch_size, size, self._mode)
        schedule.check_window(self._order.window)
        return schedule

    def _sized(self) -> Schedule:
        if self._schedule is None:
            raise _NoSize("There is no minibatch size yet. Pass minibatch_size, or call StartMinibatchLoop.")
        return self._schedule

    def _place(self) -> tuple[int, int]:
        loop = self._loop
        if loop is None:
            return self._epoch, self._offset
        if loop.touched and loop.finished:
            return loop.epoch + 1, 0
        return loop.epoch, loop.position - loop.epoch * loop.schedule.epoch_size

    def _keeps_restored(self, epoch: int) -> bool:
        restored = self._restored_epoch_size is not None and epoch == self._epoch
        return restored and not (self._loop and self._loop.touched)

    def _move(self, epoch: int, offset: int, *, restoring: bool) -> None:
        if self._loop:
            self._loop.replace()
        self._loop, self._ready, self._epoch, self._offset = None, [], epoch, offset
        if not restoring:
            self._restored_epoch_size = None

    def _start(self, minibatch_size: int, epoch: int, epoch_size: int | None, shard: Shard | str | None) -> None:
        epoch = whole_number("epoch", epoch)
        epoch_size = self._epoch_size if epoch_size is None else whole_number("epochSize", epoch_size, 1)
        schedule = self._plan(minibatch_size, epoch_size)
        if restoring := self._keeps_restored(epoch):
            _check_bounds(self._restored_epoch_size, schedule)
        offset = self._offset if restoring else 0
        # Built before anything changes, since it may refuse.
        loop = Loop(
            Feed(self._order, schedule, self._launcher.resolve(shard), self._device, self._export), epoch, offset
        )
        self._move(epoch, offset, restoring=restoring)
        self._schedule, self._epoch_size, self._shard = schedule, epoch_size, shard
        self._loop, self._ready = loop, loop.ready

    def _current_loop(self) -> Loop:
        if self._loop is None:
            feed = Feed(self._order, self._sized(), self._launcher.resolve(self._shard), self._device, self._export)
            self._loop = Loop(feed, self._epoch, self._offset)
            self._ready = self._loop.ready
        return self._loop

    def _fresh_loop(self) -> Loop:
        if self._loop and self._loop.touched:
            self._move(self._loop.epoch + 1, 0, restoring=False)
        return self._current_loop()

    def _iterate(self) -> Iterator[Minibatch]:
        # Asked again, since set_epoch or load_state_dict may come between iter() and the first next().
        loop = self._fresh_loop()
        ready = loop.ready
        try:
            while ready or loop.refill():
                yield ready.pop()
        except GeneratorExit:
            loop.left_at = loop.position
            raise


class Tuples:
    """What `DataReader.tuples` returns. Each pass is the reader's next epoch."""

    def __init__(self, reader: DataReader, names: list[str]) -> None:
        self._reader, self._names = reader, names
        self.set_epoch = reader.set_epoch
        self.state_dict, self.load_state_dict = reader.state_dict, reader.load_state_dict

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        streams = map(operator.itemgetter(*self._names), self._reader)
        return zip(streams) if len(self._names) == 1 else streams

    def __len__(self) -> int:
        return len(self._reader)


class _NoSize(ArgumentError, TypeError):
    """Also a TypeError, which is how `len` says that there is no length."""


def _check_bounds(saved_epoch_size: int | None, schedule: Schedule | None) -> None:
    if schedule and saved_epoch_size not in (None, schedule.epoch_size):
        raise StateError(
            f"The state's epochs have other bounds: epoch_size was {saved_epoch_size} and is "
            f"{schedule.epoch_size} (minibatch_mode='full' rounds it up to a multiple of minibatch_size). "
            f"Use epoch_size={saved_epoch_size}, or call StartMinibatchLoop with it before loading."
        )
