"""All the generators that decide a loader's passes, so that a state can say where they stood."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import torch

from reader.errors import StateError
from reader.user_code.generators import plain_state, torch_state
from reader.user_code.private import PrivateGenerators

Result = TypeVar("Result")


def samplers_of(loader: Any) -> Iterator[Any]:
    """The loader's outermost sampler, and each that it wraps."""
    sampler, seen = loader.sampler if loader.batch_sampler is None else loader.batch_sampler, set()
    while sampler is not None and id(sampler) not in seen:
        yield sampler
        seen.add(id(sampler))
        sampler = getattr(sampler, "sampler", None)


def draws_only_at_first(loader: Any) -> bool:
    """Whether all its samplers are PyTorch's own or plain lists, which take their draws before their first index."""
    return all(
        type(s).__module__.startswith("torch.utils.data.") or type(s) in (list, tuple, range)
        for s in samplers_of(loader)
    )


class Randomness:
    """The first pass draws from the global generators as PyTorch's does, and later ones go on from there in private.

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
