"""The reader as users call it, in CNTK's style or by iteration."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Never, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from reader import cntk
from reader.backends.base import Backend
from reader.backends.cpu.builder import BlockBuilder, calls_users_code, first_row
from reader.backends.cuda.backend import GpuMode
from reader.backends.devices import open_backend, resolve_device, staying_on_host
from reader.backends.export import Output, open_export
from reader.batching.schedule import REQUEST_DATA_SIZE, Mode
from reader.batching.timeline import Timeline
from reader.errors import ArgumentError
from reader.launcher import RankOption, checked_rank
from reader.minibatch import NO_ROWS, Matrix, Minibatch
from reader.order import OrderFactory, choose_order
from reader.schema import Count, Stream
from reader.serving.assembly import Assembler, StreamAssembler
from reader.serving.checkpoint import Checkpoints
from reader.serving.cursor import Cursor, Status
from reader.serving.fetch import Fetcher, open_fetcher
from reader.serving.items import ItemAssembler, ItemBuilder
from reader.serving.pipeline import Pipeline
from reader.serving.prefetch import Builder, Prefetcher, WorkerKind, Workers
from reader.sources.base import checked_ids
from reader.sources.custom import AnySource, as_source
from reader.sources.files import FilePath, FilePaths
from reader.sources.labels.classes import names_by_id
from reader.support.arguments import one_of, suggest, whole_number
from reader.support.callers import BareLoader, caller
from reader.support.dtypes import FloatType
from reader.transforms.base import Chain
from reader.transforms.batch import BatchFunction, BatchTransform
from reader.transforms.layout import Layout
from reader.transforms.plan import plan_streams
from reader.tuples import Tuples

__all__ = ["REQUEST_DATA_SIZE", "DataReader"]

Option = TypeVar("Option")
_PYTORCH_OPTIONS = {
    "batch_size": "minibatch_size, which is the total over all ranks",
    "drop_last": "minibatch_mode='drop'",
    "collate_fn": "collate",
    "sampler": "shard='auto' for a DistributedSampler, or order= for another",
    "batch_sampler": "count= and sort_by_length= to batch by length, or order=",
    "generator": "seed",
    "pin_memory": "device='cuda'",
    "worker_init_fn": "none, since draws are seeded for each sample",
}
_STREAM_OPTIONS = ("transforms", "batch_transform", "dtype", "layout", "output")
_BUILT = ("_options", "source", "_rank", "_device", "_pipeline", "streams", "_cursor", "_checkpoints")


class DataReader(BareLoader):
    """Serve a source in minibatches, exactly and resumably.

    Training reads an endless line of positions. The sample at a position depends only on the source's length, the
    seed and the order options, and never on threads, ranks or sizes. Each `for` over the reader is the next epoch.

    Parameters
    ----------
    source : Source
        From `reader.sources`, or your own object with `streams`, `__len__` and `read(ids)`.
    minibatch_size : int, optional
        Rows in a minibatch, over all ranks. It may be left to `StartMinibatchLoop`.
    epoch_size : int, optional
        Samples in an epoch, over all ranks. By default one sweep, which holds each sample once.
    shuffle : bool
        Whether to permute each sweep afresh.
    window : int, optional
        Permute only within runs of this many rows.
    replacement : bool
        Whether each position is an independent draw.
    chunk, lanes : int, optional
        For data in storage: the rows that are read together, and the most ranks that fetch no row twice. Converted
        data brings its own, and `chunk=False` gives the ordinary shuffle.
    order : type of Order, optional
        An order of your own, in place of the options above.
    seed : int
        Decides the order and every random draw. From 0 to 2**64 - 1.
    minibatch_mode : {"partial", "full", "drop"}
        At the end of an epoch or a sweep: serve a short minibatch, fill it from the next sweep, or leave it out.
    count : {"samples", "rows", "padded"}, optional
        What `minibatch_size` counts where rows are sequences: their steps, the sequences, or the sequences times the
        longest. By default steps, and a size below the median length is then an error.
    sort_by_length : bool or int
        Sort each run of this many shuffled sequences, to cut padding. True sorts each window.
    transforms : mapping, optional
        From a stream's name to a transform, a function of (row, generator), or a list of them.
    batch_transform : callable or list of callables, optional
        `function(batch, generator)` gets all streams of one minibatch as host arrays, and returns a mapping.
    dtype : {"float16", "bfloat16", "float32", "float64"} or mapping, optional
        The type of `features` and of every floating stream, or a type for each stream that is named.
    layout : {"NCHW", "NHWC"} or mapping, optional
        Where images have their channels.
    device : str
        "cpu" gives NumPy arrays, and "cuda" or "cuda:N" gives CuPy's. "auto" takes a GPU if there is one.
    gpu_mode : {"auto", "resident", "streamed"}
        Whether the data is uploaded once or block by block.
    host_streams : collection of str
        Streams that stay on the host.
    output : {"torch", "jax"}, optional
        Give that framework's arrays, with no copy where it allows.
    shard : (int, int) or "auto", optional
        This process's rank and the number of ranks. "auto" asks the launcher.
    collate : callable, optional
        `function(items)` joins a data set's items in place of the streams' stacking. Its result is what is served.
    num_workers : int, optional
        Workers that read ahead. 0 reads only when asked. By default our own code gets threads, and yours runs in the
        caller's thread.
    workers : {"thread", "process"}, optional
        Where `num_workers` run your code: by default on threads, where its global random draws do not repeat.
    persistent_workers : bool
        Whether worker processes outlive an epoch. They then do not see later changes to the data set.

    Attributes
    ----------
    source : Source
        What is read.
    streams : tuple of Stream
        The names, shapes and types that are served, before any `batch_transform`.

    Examples
    --------
    >>> import numpy as np
    >>> from reader import DataReader, sources
    >>> data = sources.arrays(features=np.zeros((10, 3)), labels=np.arange(10))
    >>> train = DataReader(data, 4, seed=7, dtype="float32")
    >>> [minibatch["features"].shape for minibatch in train]
    [(4, 3), (4, 3), (2, 3)]
    >>> resumed = DataReader(data, 4, seed=7, dtype="float32")
    >>> resumed.load_state_dict(train.state_dict())
    >>> resumed.epoch
    1
    """

    def __init__(
        self,
        source: AnySource,
        minibatch_size: int | None = None,
        *,
        epoch_size: int | None = REQUEST_DATA_SIZE,
        shuffle: bool = True,
        window: int | None = None,
        replacement: bool = False,
        chunk: int | Literal[False] | None = None,
        lanes: int | None = None,
        order: OrderFactory | None = None,
        seed: int = 0,
        minibatch_mode: Mode = "partial",
        count: Count | None = None,
        sort_by_length: bool | int = False,
        transforms: Mapping[str, Chain] | None = None,
        batch_transform: BatchFunction | Sequence[BatchFunction] | None = None,
        dtype: FloatType | Mapping[str, FloatType] | None = None,
        layout: Layout | Mapping[str, Layout] | None = None,
        device: str = "cpu",
        gpu_mode: GpuMode = "auto",
        host_streams: Collection[str] = (),
        output: Output | None = None,
        shard: tuple[int, int] | Literal["auto"] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        num_workers: int | None = None,
        workers: WorkerKind | None = None,
        persistent_workers: bool = False,
        **unknown: Never,
    ) -> None:
        for name in unknown:
            raise _unknown_option(name)
        # What a pickled copy is built from. The cursor has the sizes.
        self._options: dict[str, Any] = {
            "shuffle": shuffle, "window": window, "replacement": replacement, "chunk": chunk, "lanes": lanes,
            "order": order, "seed": seed, "minibatch_mode": minibatch_mode, "count": count,
            "sort_by_length": sort_by_length, "transforms": _own(transforms), "batch_transform": batch_transform,
            "dtype": _own(dtype), "layout": _own(layout), "device": device, "gpu_mode": gpu_mode,
            "host_streams": host_streams, "output": output, "shard": shard, "collate": collate,
            "num_workers": num_workers, "workers": workers, "persistent_workers": persistent_workers,
        }  # fmt: skip
        self.source = data = as_source(source)
        defaults = data.access.order_defaults
        chosen = choose_order(len(data), seed, shuffle, window, replacement, chunk, lanes, own=order, defaults=defaults)
        epoch_size = REQUEST_DATA_SIZE if epoch_size is None else whole_number("epoch_size", epoch_size, 1)
        self._rank: RankOption = (
            shard if shard is None or (isinstance(shard, str) and shard == "auto") else checked_rank(shard)
        )
        asked, self._device = Workers.checked(num_workers, workers, persistent_workers), resolve_device(device)
        fetcher = Fetcher(data)
        if collate is None:
            plans = plan_streams(
                data.schema, transforms, dtype, layout, chosen.seed, partial(first_row, data, chosen.seed)
            )
            on_batch = BatchTransform(batch_transform, chosen.seed) if batch_transform else None
            export, on_host = open_export(output, self._device), staying_on_host(plans, host_streams)
            backend = open_backend(data, plans, export, gpu_mode, on_host, transforms_batches=bool(on_batch))
            # Windows of rows and pinned memory are this process's, so workers elsewhere do without them.
            if here := not (asked.kind == "process" and calls_users_code(data.access, plans)):
                fetcher = open_fetcher(data, chosen, works_ahead=num_workers != 0)
            builder: Builder = BlockBuilder(data, backend.host_plans, backend.pools if here else {}, fetcher.locate)
            assembler: Assembler = StreamAssembler(plans, backend, on_batch, export, on_host)
        else:
            _check_collate(collate, self._options)
            plans, backend, builder, assembler = {}, Backend({}), ItemBuilder(data, collate), ItemAssembler()

        multiple = max([1, *(plan.padding.multiple for plan in plans.values() if plan.padding)])
        timeline = Timeline(data, chosen, minibatch_mode, count, sort_by_length, multiple)
        self._pipeline = Pipeline(
            timeline, fetcher, Prefetcher(builder, data.access, backend, asked), backend, assembler
        )
        self.streams: tuple[Stream, ...] = assembler.streams
        self._cursor = Cursor(self._pipeline, minibatch_size, epoch_size, self._rank)
        self._checkpoints = Checkpoints(data, timeline)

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
            if name not in list(inspect.signature(cls).parameters)[1:-1]:
                raise _unknown_option(name)
        return cls(**cntk.reader_arguments(config, file, section, overrides))

    # CNTK's style

    def StartMinibatchLoop(self, mbSize: int, epoch: int, epochSize: int | None = None) -> None:
        """Move to the start of `epoch`. The sizes stay in force for later loops."""
        self._cursor.start(mbSize, epoch, epochSize, self._rank)

    def StartDistributedMinibatchLoop(
        self, mbSize: int, epoch: int, rank: int, ranks: int, epochSize: int | None = None
    ) -> None:
        """As `StartMinibatchLoop`, for one rank's share. Both sizes are totals over all ranks."""
        self._cursor.start(mbSize, epoch, epochSize, checked_rank((rank, ranks)))

    def GetMinibatch(self, *matrices: Matrix) -> Minibatch | None:
        """The next minibatch, or None once the epoch is over. `matrices` are pointed at the streams in order."""
        ready = self._cursor.ready
        if not ready and not self._cursor.refill():
            return None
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
        self._cursor.begin_loop()
        return self._cursor.iterate()

    def tuples(self, *names: str) -> Tuples:
        """A view of this reader that iterates as tuples of the named streams, or of all."""
        if self._options["collate"]:
            raise ArgumentError("With collate= there are no streams to name. Iterate over the reader itself.")
        if self._options["batch_transform"]:  # It decides which streams there are.
            return Tuples(self, list(names))
        known = [stream.name for stream in self.streams]
        return Tuples(self, [one_of("stream", name, known) for name in names] or known)

    def _rows_at(self, ids: ArrayLike, position: int, seed: int) -> Minibatch:
        """The rows that a PyTorch sampler chose, with the draws of this position and the following ones."""
        chosen = checked_ids(ids, len(self.source))
        positions = np.arange(position, position + len(chosen), dtype=np.int64)
        minibatch: Minibatch = self._pipeline.minibatch_of(self._cursor.schedule, chosen, positions, seed)
        return minibatch

    def __len__(self) -> int:
        """The number of minibatches in the whole current or coming epoch."""
        self._greet(caller())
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
        return self._device

    @property
    def gpu_mode(self) -> str | None:
        """Either "resident" or "streamed"; None on the host."""
        return self._pipeline.backend.mode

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
        return self._checkpoints.save(self._cursor.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the first sample that the saved reader had not handed out."""
        self._cursor.restore(self._checkpoints.load(state))

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy is built afresh from the options, and then restored as from a state."""
        cursor, own = self._cursor, {name: value for name, value in vars(self).items() if name not in _BUILT}
        state = cursor.state()
        was_left = cursor.status is Status.LEFT and cursor.epoch != state.epoch
        return self.source, self._options, cursor.epoch_size, cursor.rank, state, was_left, own

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        source, options, epoch_size, rank, state, was_left, own = pickled
        DataReader.__init__(self, source, state.minibatch_size, epoch_size=epoch_size, **options)
        self._cursor.rank = rank
        if state.offset:
            self._cursor.restore(state)
        else:
            self._cursor.set_epoch(state.epoch)
        if was_left:
            self._cursor.leave()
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


class _UnknownOption(ArgumentError, TypeError):
    """Also a TypeError, as an unexpected keyword is in any other call."""


def _unknown_option(name: str) -> ArgumentError:
    if name in _PYTORCH_OPTIONS:
        return _UnknownOption(
            f"{name}= is an option of PyTorch's DataLoader. The equivalent here is {_PYTORCH_OPTIONS[name]}. "
            "Or use reader.torch.DataLoader, which takes all of PyTorch's options."
        )
    return _UnknownOption(
        f"option={name!r} is unknown. {suggest(name, list(inspect.signature(DataReader).parameters)[1:-1])}"
    )


def _check_collate(collate: object, options: Mapping[str, Any]) -> None:
    if not callable(collate):
        raise ArgumentError(f"collate={collate!r} must be a function of a list of items.")
    given = [name for name in _STREAM_OPTIONS if options[name]] + ["device"] * (options["device"] != "cpu")
    if given:
        raise ArgumentError(
            f"collate= makes the whole minibatch, so it cannot go with {given[0]}=. Do that in the function."
        )


def _own(option: Option) -> Option:
    """A dict is copied, so that later changes to it do not reach a pickled reader."""
    return copy.copy(option) if isinstance(option, dict) else option
