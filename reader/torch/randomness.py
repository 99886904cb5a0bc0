"""All the generators that decide a loader's passes, so that a state can say where they stood."""

import inspect
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeGuard, TypeVar

import numpy as np
import torch

from reader.errors import StateError
from reader.user_code.generators import mixed, plain_state, torch_state
from reader.user_code.private import PrivateGenerators

Result = TypeVar("Result")


def samplers_of(loader: Any) -> Iterator[Any]:
    """The loader's outermost sampler, and each that it wraps."""
    sampler, seen = loader.sampler if loader.batch_sampler is None else loader.batch_sampler, set()
    while sampler is not None and id(sampler) not in seen:
        yield sampler
        seen.add(id(sampler))
        sampler = _wrapped_by(sampler)


def _wrapped_by(sampler: Any) -> Any:
    if isinstance(sampler, torch.utils.data.DistributedSampler):  # Lightning's wrapper poses as its data set.
        return vars(sampler.dataset).get("_sampler") if hasattr(sampler.dataset, "_sampler_list") else None
    inner = getattr(sampler, "batch_sampler", None)
    return getattr(sampler, "sampler", None) if inner is None else inner


def draws_only_at_first(loader: Any) -> bool:
    """Whether all its samplers are PyTorch's own or plain lists, which take their draws before their first index."""
    return all(
        type(s).__module__.startswith("torch.utils.data.") or type(s) in (list, tuple, range)
        for s in samplers_of(loader)
    )


class Randomness:
    """The first pass draws from the global generators as PyTorch's does, and later ones from seeds of its own.

    So a state settles every later epoch, whatever else the training loop draws.
    """

    def __init__(self) -> None:
        self._private, self._creator = PrivateGenerators(), threading.get_ident()
        self._torch_seed: int | None = None
        self._held_at_start: list[Any] = []

    def begin(self, loader: Any) -> None:
        """Start a pass. If the user has seeded PyTorch anew since the last, it is drawn from that seed."""
        if self._torch_seed not in (None, torch.initial_seed()):
            self._private.forget("torch")
        self._torch_seed = torch.initial_seed()
        self._private.begin()
        self._held_at_start = [_state_of(generator) for generator in _held_generators(loader)]

    def call(self, function: Callable[[], Result]) -> Result:
        """Run code that draws for a pass. On a thread beside the training loop, the global generators are not ours."""
        is_ours = threading.get_ident() in (self._creator, threading.main_thread().ident)
        return self._private.call(function) if is_ours else function()

    def at_start(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the state at the start of the current pass, even once another has begun."""
        own, held = self._private.at_start, self._held_at_start
        return lambda: {"global": plain_state(own), "held": list(map(plain_state, held))}

    def now(self, loader: Any) -> dict[str, Any]:
        """The state for a pass that has not begun."""
        names = {"torch"} if draws_only_at_first(loader) else {"torch", "numpy", "random"}
        if self._torch_seed not in (None, torch.initial_seed()):
            self._private.forget("torch")
        self._torch_seed = torch.initial_seed()
        self._private.begin()
        held = [plain_state(_state_of(generator)) for generator in _held_generators(loader)]
        return {"global": self._private.state(names), "held": held}

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        held = _held_generators(loader)
        if len(held) != len(state["held"]):
            raise StateError(
                f"The state is of a loader with {len(state['held'])} generator(s), and this one has {len(held)}. "
                "Build this one as that one was."
            )
        for generator, own in zip(held, state["held"]):
            _set_state(generator, own)
        self._private.load(state["global"])
        self._torch_seed = None


class EpochRandomness(Randomness):
    """Each pass is drawn from a seed and its epoch's number alone, so any epoch can be started without the others."""

    def __init__(self, seed: int, epoch: int) -> None:
        super().__init__()
        self.seed, self.epoch = seed, epoch
        """`epoch` is that of the next pass."""
        self._announced: int | None = None

    def begin(self, loader: Any) -> None:
        if self._announced != self.epoch:  # Otherwise what the user has told them since stands.
            self.announce(loader)
        seed = mixed(self.seed, self.epoch)
        self._private.seed(seed)
        for index, generator in enumerate(_held_generators(loader)):
            self.call(partial(_seed, generator, mixed(seed, index)))  # It may be a global one.
        self.epoch += 1

    def announce(self, loader: Any) -> None:
        """Tell the next epoch's number to the samplers and the data set that ask for it."""
        self._announced = self.epoch
        for listener in (*samplers_of(loader), loader.dataset):
            if _takes_one_argument(set_epoch := getattr(listener, "set_epoch", None)):
                set_epoch(self.epoch)

    def at_start(self) -> Callable[[], dict[str, Any]]:
        return partial(dict, seed=self.seed, epoch=self.epoch - 1)

    def now(self, loader: Any) -> dict[str, Any]:
        return {"seed": self.seed, "epoch": self.epoch}

    def load(self, loader: Any, state: Mapping[str, Any]) -> None:
        self.seed, self.epoch = state["seed"], state["epoch"]
        self.announce(loader)


def _takes_one_argument(function: Any) -> TypeGuard[Callable[[int], object]]:
    try:
        inspect.signature(function).bind(0)
    except TypeError:
        return False
    return True


def randomness_for(state: Mapping[str, Any]) -> Randomness:
    """One of the class that saved this state, and that is yet to load it."""
    return EpochRandomness(state["seed"], state["epoch"]) if "epoch" in state else Randomness()


def draw_seed(generator: Any) -> int:
    """The seed of one pass, drawn as PyTorch draws it."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def derived_seed(loader: Any) -> int:
    """As `draw_loader_seed`, but what the script has drawn from PyTorch's generator does not change it."""
    return draw_loader_seed(loader) if _held_generators(loader) else int(torch.initial_seed())


def draw_loader_seed(loader: Any) -> int:
    """A seed for all epochs, from the first generator that the loader holds, or else from PyTorch's."""
    generator = next(iter(_held_generators(loader)), None)
    if isinstance(generator, np.random.Generator | np.random.RandomState):
        return int.from_bytes(generator.bytes(7))
    return generator.getrandbits(56) if isinstance(generator, random.Random) else draw_seed(generator)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    else:
        generator.seed(seed & 0xFFFFFFFF)


def _held_generators(loader: Any) -> list[Any]:
    """The `generator` argument, and any that a sampler or an iterable data set has as an attribute."""
    holders = [*samplers_of(loader), *([loader.dataset] * isinstance(loader.dataset, torch.utils.data.IterableDataset))]
    values = [loader.generator, *(value for holder in holders for value in getattr(holder, "__dict__", {}).values())]
    kinds = torch.Generator, np.random.Generator, np.random.RandomState
    return list({id(v): v for v in values if isinstance(v, kinds) or type(v) is random.Random}.values())


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    else:
        generator.set_state(torch_state(state))
