"""The reader as users call it, in CNTK's style or by iteration."""

import copy
import inspect
import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, Self

from reader import cntk
from reader.devices import Placement
from reader.errors import ArgumentError
from reader.launcher import checked_shard
from reader.minibatch import NO_ROWS, Matrix, Minibatch
from reader.serving.checkpoint import Checkpoints
from reader.serving.cursor import Cursor
from reader.serving.pipeline import Pipeline
from reader.sources.base import Stream
from reader.sources.files import FilePath, FilePaths
from reader.sources.foreign import as_source
from reader.sources.labels.classes import names_by_id
from reader.support.arguments import one_of, whole_number
from reader.timeline import MODES, REQUEST_DATA_SIZE, Order, Timeline
from reader.timeline.order import suited_limits

__all__ = ["REQUEST_DATA_SIZE", "DataReader"]

_MOST_WORKERS = 1024
_BUILT = ("_arguments", "source", "_shard", "_pipeline", "streams", "_cursor", "_checkpoints")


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
        chunk: int | Literal[False] | None = None,
        lanes: int | None = None,
        sort_by_length: bool | int = False,
    ) -> None:
        self._arguments = {name: copy.copy(v) if isinstance(v, dict) else v for name, v in locals().items()}
        del self._arguments["self"]
        self.source = as_source(source)
        limits = suited_limits(self.source.order_defaults if shuffle and not replacement else {}, window, chunk, lanes)
        order = Order.checked(len(self.source), seed, shuffle, replacement=replacement, **limits)
        mode = one_of("minibatch_mode", minibatch_mode, MODES)
        timeline = Timeline(order, self.source.lengths(), mode, sort_by_length)
        epoch_size = REQUEST_DATA_SIZE if epoch_size is None else whole_number("epoch_size", epoch_size, 1)
        self._shard = shard if shard is None or (isinstance(shard, str) and shard == "auto") else checked_shard(shard)
        if num_workers is not None:
            num_workers = whole_number("num_workers", num_workers, 0, _MOST_WORKERS)
        placement = Placement(device, gpu_mode, host_streams, output)
        self._pipeline = Pipeline(self.source, timeline, transforms, dtype, layout, placement, num_workers)
        self.streams: tuple[Stream, ...] = self._pipeline.cutter.streams
        """The streams as they are served."""
        self._cursor = Cursor(self._pipeline, minibatch_size, epoch_size, self._shard)
        self._checkpoints = Checkpoints(self.source, timeline)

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
        self._cursor.start(mbSize, epoch, epochSize, self._shard)

    def StartDistributedMinibatchLoop(
        self, mbSize: int, epoch: int, rank: int, ranks: int, epochSize: int | None = None
    ) -> None:
        """As `StartMinibatchLoop`, for one rank's share. Both sizes are totals over all ranks."""
        self._cursor.start(mbSize, epoch, epochSize, checked_shard((rank, ranks)))

    def GetMinibatch(self, *matrices: Matrix) -> Minibatch | None:
        """The next minibatch, or None once the epoch is over. `matrices` are pointed at the streams in order."""
        ready = self._cursor.ready
        if not ready:
            if not self._cursor.current_loop().refill():
                return None
            ready = self._cursor.ready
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

    def GetLabelMapping(self) -> Mapping[int, str]:
        """Label id to class name; empty if the source has no classes."""
        return names_by_id(self.source.classes or ())

    # Iteration

    def __iter__(self) -> Iterator[Minibatch]:
        self._cursor.fresh_loop()
        return self._iterate()

    def _iterate(self) -> Iterator[Minibatch]:
        # Asked again, since set_epoch or load_state_dict may come between iter() and the first next().
        loop = self._cursor.fresh_loop()
        ready = loop.ready
        try:
            while ready or loop.refill():
                yield ready.pop()
        except GeneratorExit:
            loop.left_at = loop.position
            raise

    def tuples(self, *names: str) -> "Tuples":
        """A view of this reader that iterates as tuples of the named streams, or of all."""
        known = [stream.name for stream in self.streams]
        return Tuples(self, [one_of("stream", name, known) for name in names] or known)

    def __len__(self) -> int:
        """The number of minibatches in the whole current or coming epoch."""
        return self._cursor.schedule.steps(self.epoch)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch of the next minibatch. After a `break`, that is the one the next `for` gives."""
        return self._cursor.epoch

    @property
    def device(self) -> str:
        """Where the minibatches are: "cpu", or such as "cuda:0"."""
        return self._pipeline.device_name

    @property
    def gpu_mode(self) -> str | None:
        """Either "resident" or "streamed"; None on the host."""
        return getattr(self._pipeline.device, "mode", None)

    @property
    def wait_seconds(self) -> float:
        """How long callers have waited for minibatches, in all. Work that a GPU has queued is not counted."""
        return self._cursor.waited

    def set_epoch(self, epoch: int) -> None:
        self._cursor.set_epoch(whole_number("epoch", epoch))

    @property
    def sampler(self) -> Self:
        """Lightning, and loops written for PyTorch, call `loader.sampler.set_epoch`."""
        return self

    batch_sampler = None
    """Lightning reads this wherever it finds a `sampler`."""

    # State

    def state_dict(self) -> dict[str, Any]:
        """A small JSON-safe dict, the same on every rank."""
        return self._checkpoints.save(self._cursor.place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the first sample that the saved reader had not handed out."""
        self._cursor.restore(self._checkpoints.load(state))

    def __getstate__(self) -> tuple[Any, ...]:
        """Threads, kernels and devices are built afresh from the arguments."""
        own = {name: value for name, value in vars(self).items() if name not in _BUILT}
        return self._arguments, self._cursor.snapshot(), own

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        arguments, snapshot, own = state
        DataReader.__init__(self, **arguments)
        self._cursor.adopt(snapshot)
        vars(self).update(own)

    def close(self) -> None:
        """Stop the threads and give back spare memory. The position is kept, and reading again restarts them."""
        self._cursor.pause()
        self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<DataReader at epoch {self.epoch} of {self.source}>"


class Tuples:
    """What `DataReader.tuples` returns. Each pass is the reader's next epoch."""

    def __init__(self, reader: DataReader, names: list[str]) -> None:
        self._reader, self._names = reader, names
        self.set_epoch, self.sampler, self.batch_sampler = reader.set_epoch, reader, None
        self.state_dict, self.load_state_dict = reader.state_dict, reader.load_state_dict

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        streams = map(operator.itemgetter(*self._names), self._reader)
        return zip(streams) if len(self._names) == 1 else streams

    def __len__(self) -> int:
        return len(self._reader)
