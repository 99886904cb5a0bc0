"""The `DataLoader` class, its iterator and its state."""

import copy
import importlib
import weakref
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch.utils.data import IterableDataset, IterDataPipe, MapDataPipe, default_collate

from reader.errors import ArgumentError, LoopError, StateError
from reader.support.arguments import whole_number
from reader.support.callers import caller, greet_lightning
from reader.torch.delivery import checked_device
from reader.torch.iterable import IterablePass
from reader.torch.map_style import MapPass
from reader.torch.passes import END, Pass, Progress, Resources
from reader.torch.randomness import EpochRandomness, derived_seed, randomness_for
from reader.torch.sampling import load_sampler_settings, sampler_settings, sampler_with_epoch

if TYPE_CHECKING:
    from reader.transforms.base import Chain

FORMAT, VERSION = "minibatch-reader DataLoader", 1


class _Current(NamedTuple):
    """The latest pass, unless it has ended."""

    progress: Progress
    random: Callable[[], dict[str, Any]]
    sampler: dict[str, Any]


class _Default(int):
    """PyTorch's `prefetch_factor`, marked so that a loader which a trainer rebuilds knows that nobody chose it."""


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """PyTorch's `DataLoader`, faster, and with a state that resumes in mid-epoch with the same augmentation.

    What the data set and `collate_fn` draw from the global generators of `random`, NumPy and PyTorch depends only on
    the seed and the sample's position, and not on the number of workers.

    Parameters
    ----------
    dataset : Dataset, IterableDataset or Source
        As in PyTorch, or one of `reader.sources`, whose batches are dicts of tensors.
    batch_size, shuffle, sampler, batch_sampler, drop_last, collate_fn, generator
        As in PyTorch. `batch_size` is this rank's, and without a `generator` the seed comes from PyTorch's.
    num_workers, timeout, worker_init_fn, multiprocessing_context, persistent_workers
        As in PyTorch.
    prefetch_factor : int, optional
        Batches that each worker reads ahead. By default 2, or more if they are quick and small.
    pin_memory, pin_memory_device
        As in PyTorch. The copy is made in the caller's thread.
    in_order : bool
        Accepted. Batches always come in order.
    transforms : mapping, optional
        As for `DataReader`. A tuple's first two parts are named `features` and `labels`.
    device : str or torch.device, optional
        "cuda" or "cuda:N" gives batches on that GPU, copied while it works on the step before.

    Examples
    --------
    >>> from reader.torch import DataLoader
    >>> loader = DataLoader(range(10), batch_size=4)
    >>> next(iter(loader))
    tensor([0, 1, 2, 3])
    >>> resumed = DataLoader(range(10), batch_size=4)
    >>> resumed.load_state_dict(loader.state_dict())
    >>> list(resumed)
    [tensor([4, 5, 6, 7]), tensor([8, 9])]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        transforms: "Mapping[str, Chain] | None" = None,
        device: Any = None,
    ) -> None:
        super().__init__(
            dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory, drop_last,
            timeout, worker_init_fn, multiprocessing_context, generator, prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers, pin_memory_device=pin_memory_device, in_order=in_order,
        )  # fmt: skip
        if transforms and isinstance(dataset, IterableDataset):
            raise ArgumentError("transforms= needs a source or a map-style data set, but this one is iterable.")
        greet_lightning()  # Here too, for a subclass with its own `__len__`.
        self.transforms = self._transforms = transforms  # A subclass may use the public name for its own.
        self.device = self._device = checked_device(device)
        self.groups_batches = prefetch_factor is None or isinstance(prefetch_factor, _Default)
        if self.groups_batches and num_workers:
            self.prefetch_factor: int = _Default(self.prefetch_factor)
        self._has_own_order = sampler is not None or batch_sampler is not None
        self._resources = Resources()
        self._current: _Current | None = None
        self._loaded: dict[str, Any] | None = None
        self._may_be_spent = False
        self._live: weakref.ref[_Iterator] | None = None

    def __iter__(self) -> Any:
        if not self._has_state():
            if self._device:
                raise ArgumentError("A DataPipe runs on PyTorch's own iterator, which takes no device=.")
            return super().__iter__()
        if (self.timeout and not self.num_workers) or self.prefetch_factor == 0:
            raise _Misuse("timeout needs num_workers > 0, and prefetch_factor must be greater than 0.")
        if self.persistent_workers and self._live and (older := self._live()):
            older.close(replaced=True)
        iterator = _Iterator(self)
        self._live = weakref.ref(iterator)
        return iterator

    def __len__(self) -> int:
        greet_lightning()
        length: int = super().__len__()
        return length

    @property
    def timeout(self) -> float:
        """As it was passed. It is also how Accelerate learns that the loader it rebuilds is ours."""
        seconds: float = vars(self)["timeout"]
        if caller() == "accelerate.data_loader" and self._has_state():
            seconds = importlib.import_module("reader.trainers.accelerate").tagged_timeout(self, seconds)
        return seconds

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.__dict__["timeout"] = seconds

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch's. From now on, each pass depends only on the seed and its epoch.

        Parameters
        ----------
        epoch : int
            It is handed on to any sampler or data set that has `set_epoch`, and goes up by one with each pass. A
            position that was loaded is kept if it lies in this epoch.
        """
        loaded, seed = self._loaded, self._seed()
        if seed is None and loaded and loaded["pass"]:
            raise StateError("The loaded state is from a loop that did not call set_epoch, so this one must not.")
        self._start_at(derived_seed(self) if seed is None else seed, epoch := whole_number("epoch", epoch))
        if loaded and loaded["random"].get("epoch") == epoch:
            self._loaded = loaded

    def state_dict(self) -> dict[str, Any]:
        """Say where the loader stands: after the last batch that was handed out.

        Returns
        -------
        dict
            Plain values, apart from any state that your own sampler or data set gives.
        """
        if not self._has_state():
            raise StateError("A DataPipe runs on PyTorch's own iterator, which has no state.")
        if self._loaded is not None:
            return copy.deepcopy(self._loaded)
        state: dict[str, Any] = {"format": FORMAT, "version": VERSION, "kind": self._kind().__name__}
        if (current := self._current) is None:
            return {
                **state,
                "random": self._resources.randomness.now(self),
                "sampler": sampler_settings(self),
                "pass": None,
            }
        progress = current.progress.state() if current.progress.batches else None
        return {**state, "random": current.random(), "sampler": current.sampler, "pass": progress}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next pass go on from a saved state, on any number of workers.

        Parameters
        ----------
        state_dict : mapping
            What `state_dict` gave. If that was after an epoch's last batch, the next pass is the next epoch.
        """
        if not isinstance(state_dict, Mapping) or state_dict.get("format") != FORMAT:
            raise StateError(f"This {type(state_dict).__name__} is not a state_dict() of reader.torch.DataLoader.")
        if state_dict.get("version") != VERSION:
            raise StateError(f"The state has version {state_dict.get('version')!r}. Upgrade minibatch-reader.")
        is_whole = {"kind", "random", "sampler", "pass"} <= state_dict.keys()
        if not is_whole or (state_dict["pass"] and state_dict["kind"] != self._kind().__name__):
            raise StateError("The state is damaged, or is of a loader over another kind of data set.")
        loaded = {**copy.deepcopy(dict(state_dict)), "kind": self._kind().__name__}
        randomness = randomness_for(loaded["random"])
        randomness.load(self, loaded["random"])
        load_sampler_settings(self, loaded["sampler"])
        self._resources.randomness, self._loaded, self._current, self._may_be_spent = randomness, loaded, None, True

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts afresh, as one of PyTorch's does."""
        return {**vars(self), "_resources": copy.copy(self._resources), "_current": None, "_live": None}

    # For `reader.trainers`

    def _has_state(self) -> bool:
        """PyTorch shards and seeds a DataPipe by its own rules."""
        return not isinstance(self.dataset, IterDataPipe | MapDataPipe)

    def _seed(self) -> int | None:
        """The seed of all epochs, once they are numbered."""
        return getattr(self._resources.randomness, "seed", None)

    def _next_epoch(self) -> int:
        return getattr(self._resources.randomness, "epoch", 0)

    def _start_at(self, seed: int, epoch: int) -> None:
        self._resources.randomness = randomness = EpochRandomness(seed, epoch)
        self._loaded, self._current, self._may_be_spent = None, None, False
        randomness.announce(self)

    def _latest_rows(self) -> int | None:
        """How many items the latest batch was made of, if that is known."""
        return self._current.progress.rows() if self._current and self._current.progress.batches else None

    def _skip(self, batches: int) -> None:
        """Have the next pass start after so many of its batches, unless a loaded state already says so."""
        self._current = None
        if batches and ((state := self.state_dict())["pass"] or {}).get("batches") != batches:
            self._loaded = {**state, "pass": {"batches": batches}}
        self._may_be_spent &= not batches

    # Passes

    def _kind(self) -> type[Pass]:
        if isinstance(self.dataset, IterableDataset):
            return IterablePass
        is_source = hasattr(self.dataset, "streams") and not hasattr(self.dataset, "__getitem__")
        if not (self._transforms or is_source):
            return MapPass
        from reader.torch.from_source import ReaderPass, SampledPass  # Only now, since it loads Numba.

        is_plain = not self._has_own_order and self.collate_fn is default_collate and self.batch_size
        return ReaderPass if is_plain and len(self) and not self.worker_init_fn else SampledPass

    def _start_pass(self) -> Pass:
        loaded, self._loaded, randomness = self._loaded, None, self._resources.randomness
        self._may_be_spent = False
        with_epoch, saved = sampler_with_epoch(self), loaded and loaded["pass"]
        asked_epoch = with_epoch and with_epoch.epoch
        if loaded:  # Again, since the generators may have been drawn from since.
            randomness.load(self, loaded["random"])
        if loaded and saved:
            load_sampler_settings(self, loaded["sampler"])
        randomness.begin(self)
        settings = sampler_settings(self)
        started = self._kind()(self, self._resources, saved)
        if saved and with_epoch is not None and asked_epoch != settings["epoch"]:
            with_epoch.set_epoch(asked_epoch)
        self._current = _Current(started.progress, randomness.at_start(), settings)
        return started


class _Misuse(ArgumentError, AssertionError):
    """Also an AssertionError, which is what PyTorch raises."""


class _Iterator:
    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._is_resumed, self._was_replaced = loader, loader._may_be_spent, False
        self._pass: Pass | None = None
        self._pass = loader._start_pass()
        self._deliver = self._pass.delivery(loader)

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        while self._pass is not None:
            try:
                batch = self._pass.next()
            except StopIteration as error:
                raise RuntimeError(
                    "The data set or collate_fn raised StopIteration, which would end the epoch early."
                ) from error
            if batch is not END:
                self._is_resumed = False
                return self._deliver(batch) if self._deliver else batch
            self._end()
        if self._was_replaced:
            raise LoopError("A newer loop has taken over this loader's persistent workers. Use a second loader.")
        raise StopIteration

    def _end(self) -> None:
        loader = self._loader
        if self._pass and loader._current and loader._current.progress is self._pass.progress:
            loader._current = None
        self.close()
        if self._is_resumed:  # The state was saved after the last batch.
            self._is_resumed, self._pass = False, loader._start_pass()

    def close(self, *, replaced: bool = False) -> None:
        started, self._pass = self._pass, None
        if started is not None:
            self._was_replaced = replaced
            started.close()

    def __getstate__(self) -> None:
        raise NotImplementedError("A DataLoader's iterator cannot be pickled. Save the loader's state_dict().")
