"""What `accelerator.prepare` and `skip_first_batches` return for a loader of ours."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from accelerate import PartialState
from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
from accelerate.utils import broadcast_object_list
from torch.utils.data import IterableDataset

from reader.errors import ArgumentError, StateError
from reader.support.callers import caller, calling_object
from reader.torch.randomness import derived_seed, draw_loader_seed, samplers_of
from reader.trainers.accelerate.rebuilding import Tagged, skipped_batches
from reader.trainers.accelerate.shares import UnpaddedShard

_TRAINER = "transformers.trainer"
_Base = DataLoaderShard if TYPE_CHECKING else object


class _OwnEpoch(int):
    """An epoch number that Accelerate read from the loader, which counts for itself, and so need not be told."""

    def __add__(self, other: int) -> "_OwnEpoch":
        return _OwnEpoch(int(self) + other)


@dataclass
class _Position:
    """How far the training loop has come. The loader itself is a batch ahead, since Accelerate looks for the end."""

    state: dict[str, Any] | None = None
    """None between passes, where the loader's own state is right."""
    steps: int = 0
    is_last: bool = False
    ended_after: int | None = None
    """The length of the epoch at whose last step a loaded state was saved."""
    was_left: bool = False
    """Whether the last loop was left early. After a loaded state, `skip_first_batches` goes back into that epoch."""
    passes_skipped: int = 0
    """With no length, the Trainer resumes in its epoch 0 however many passes lie behind."""
    accumulation: int | None = None
    """The Trainer's, if that is what runs the loop."""


class Prepared(_Base):  # type: ignore[misc, valid-type]
    """Each pass depends only on the seed and the epoch, so that a run resumes from its count of steps."""

    base_dataloader: Any

    def __init__(self, dataset: Any, *, timeout: Tagged, use_stateful_dataloader: bool = False, **arguments: Any):
        origin, skipped = timeout.loader, skipped_batches(arguments)
        base = origin.base_dataloader if isinstance(origin, Prepared) else origin
        arguments |= {"timeout": Tagged(timeout, base), "iteration": _OwnEpoch(), "skip_batches": 0}
        super().__init__(dataset, **arguments)
        self.use_stateful_dataloader = True  # So that `save_state` keeps the seed and the epoch.
        self.rows: int | None = None
        """How many items the batch that was last handed out has, if that is known."""
        if skipped is None:
            self._position, self._skipped, self._saves_position = _Position(), 0, use_stateful_dataloader
            self._trainers_length: int | None = None
            if (loader := self.base_dataloader)._seed() is None:
                # The Trainer saves no seed of ours, so what the script has drawn before must not matter.
                self._share_seed((derived_seed if calling_object(_TRAINER) else draw_loader_seed)(loader))
        else:
            self.base_dataloader, self._position, self._skipped = base, origin._position, origin._skipped + skipped
            self._saves_position, self._trainers_length = origin._saves_position, origin._trainers_length

    def _share_seed(self, seed: int) -> None:
        self.base_dataloader._start_at(broadcast_object_list([seed])[0], 0)

    @property
    def timeout(self) -> float:
        return Tagged(self.base_dataloader.timeout, self)

    def __len__(self) -> int:
        whole: int = super().__len__()
        if caller().startswith("transformers.trainer") and self._trainers_length is None:
            self._trainers_length = whole
        return max(0, whole - self._skipped)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)

    # Epochs

    @property
    def iteration(self) -> int:
        return _OwnEpoch(self.base_dataloader._next_epoch())

    @iteration.setter
    def iteration(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        if isinstance(epoch, _OwnEpoch):
            return
        position, is_trainers = self._position, caller() == _TRAINER
        self.base_dataloader.set_epoch(epoch + position.passes_skipped * is_trainers)
        position.state, position.ended_after, position.was_left = None, None, False
        if is_trainers:
            position.accumulation = calling_object(_TRAINER).args.gradient_accumulation_steps
        if is_trainers and self._trainers_length is not None and (length := super().__len__()) != self._trainers_length:
            raise ArgumentError(
                f"Epoch {epoch} has {length} batches, but the Trainer takes {self._trainers_length} from every "
                "epoch, so rows would be lost. Give the batch sampler one length for all epochs."
            )

    def set_sampler(self, sampler: Any) -> None:
        """Accelerate's seedable sampler brings the user's `data_seed`."""
        super().set_sampler(sampler)
        self._share_seed(sampler.initial_seed)

    # Reading

    def __iter__(self) -> Iterator[Any]:
        loader, position, skipped = self.base_dataloader, self._position, self._skipped
        ended_after, position.ended_after = position.ended_after, None
        if ended_after == skipped:
            return
        if skipped and position.was_left and position.state is None:
            self.set_epoch(loader._next_epoch() - 1)
        for sampler in samplers_of(loader):
            if hasattr(sampler, "initial_seed"):  # The seedable one, whose seed is not in Accelerate's checkpoints.
                sampler.initial_seed = loader._seed()
        if not isinstance(loader.dataset, IterableDataset) or (loader._loaded or {}).get("pass"):
            loader._skip(skipped * self._batches_per_step())
            yield from self._pass()
            return
        while True:  # Where an iterable data set's pass ends shows only by reading it.
            yield from itertools.islice(self._pass(), skipped, None)
            if not position.accumulation or not 0 < position.steps <= skipped:
                return
            skipped = max(0, skipped - position.steps - -position.steps % position.accumulation)
            position.passes_skipped += 1

    def _pass(self) -> Iterator[Any]:
        loader, position = self.base_dataloader, self._position
        loader._skip(0)  # So that the state is of the coming pass, and not of one that was left.
        position.state = start = loader.state_dict()
        position.steps = start["pass"]["batches"] // self._batches_per_step() if start["pass"] else 0
        position.is_last = position.was_left = False
        try:
            for batch in super().__iter__():
                position.steps, position.is_last = position.steps + 1, self.end_of_dataloader
                if (shard := self._shard()) is not None:
                    is_filled = self.end_of_dataloader and shard.fillers
                    self.remainder = shard.num_processes - shard.fillers if is_filled else 0
                yield batch
            self.set_epoch(loader._next_epoch())  # A rank that is sent its batches never finishes its own pass.
        except GeneratorExit:
            position.was_left = True
            raise
        finally:
            self.end()

    def _batches_per_step(self) -> int:
        return 1

    def _shard(self) -> UnpaddedShard | None:
        outermost = next(samplers_of(self.base_dataloader))
        return outermost if isinstance(outermost, UnpaddedShard) else None

    def is_filler(self) -> bool:
        """Whether the latest batch only keeps the ranks level, with a row that another rank has too."""
        return bool((shard := self._shard()) is not None and 0 < self.remainder <= shard.process_index)

    def usual_rows(self) -> int | None:
        if (shard := self._shard()) is None or shard.batch_size is None:
            return None
        return int(shard.batch_size // (shard.num_processes if shard.split_batches else 1))

    # State

    def _update_state_dict(self) -> None:
        """Accelerate calls this before it looks ahead. Only an iterable data set needs more than a count."""
        if (loader := self.base_dataloader)._current is not None:
            self.rows = None if isinstance(self, DataLoaderDispatcher) else loader._latest_rows()
            if PartialState().num_processes == 1:
                self._position.state = loader.state_dict()

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch that was handed out. It is the same on all ranks, as they write one file."""
        position = self._position
        state: dict[str, Any] = copy.deepcopy(position.state or self.base_dataloader.state_dict())
        following = {**state["random"], "epoch": state["random"]["epoch"] + 1}
        if position.state and position.is_last:
            state |= {"random": following, "pass": None, "ended_after": position.steps}
        elif position.state and position.steps and PartialState().num_processes > 1:
            state["pass"] = {"batches": position.steps * self._batches_per_step()}
        if caller() == "accelerate.checkpointing" and not self._saves_position:
            # The user's loop skips what was done, as with any loader.
            state |= {"pass": None, "sampler": {"epoch": None, "state": None}}
            state |= {"random": following, "was_left": True} if position.was_left and not position.is_last else {}
        return {**state, "layout": self._layout()}

    def _layout(self) -> list[int | None]:
        return [PartialState().num_processes, self.base_dataloader.batch_size]

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict.get("pass") and state_dict.get("layout", self._layout()) != self._layout():
            raise StateError(
                f"The state is from the middle of an epoch, where the processes and the batch size were "
                f"{state_dict['layout']}. They are {self._layout()} now. Use the same, or a state from an epoch's end."
            )
        self.base_dataloader.load_state_dict(state_dict)
        self._position.state, self._position.ended_after = None, state_dict.get("ended_after")
        self._position.was_left = state_dict.get("was_left", False)


class Shard(Prepared, DataLoaderShard):  # type: ignore[misc]
    """Each rank reads its own batches."""


class Dispatcher(Prepared, DataLoaderDispatcher):  # type: ignore[misc]
    """Rank 0 reads for all."""

    def _batches_per_step(self) -> int:
        return 1 if self.split_batches or self.submesh_tp else int(self.state.num_processes)
