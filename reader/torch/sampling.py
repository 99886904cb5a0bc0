"""Takes one pass's keys from the user's sampler, and brings it back to any point of that pass."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from reader.errors import StateError
from reader.torch.passes import END, Progress
from reader.torch.randomness import Randomness, draw_seed, draws_only_at_first, samplers_of
from reader.user_code.items import item_digest


class Keys(NamedTuple):
    """One batch's keys, or with `batch_size=None` one key."""

    keys: Any
    position: int
    """How many keys come before them in the pass."""
    stop: int
    sampler_state: Any


def stateful_sampler(loader: Any) -> Any:
    """The outermost sampler that has a state of its own, if any."""
    return next((s for s in samplers_of(loader) if hasattr(s, "state_dict") and hasattr(s, "load_state_dict")), None)


def sampler_with_epoch(loader: Any) -> Any:
    """A sampler such as `DistributedSampler`, if any."""
    return next(
        (s for s in samplers_of(loader) if hasattr(s, "set_epoch") and type(getattr(s, "epoch", None)) is int), None
    )


def sampler_settings(loader: Any) -> dict[str, Any]:
    """What the samplers say of themselves before a pass."""
    stateful, with_epoch = stateful_sampler(loader), sampler_with_epoch(loader)
    return {
        "epoch": None if with_epoch is None else with_epoch.epoch,
        "state": None if stateful is None else copy.deepcopy(stateful.state_dict()),
    }


def load_sampler_settings(loader: Any, settings: Mapping[str, Any]) -> None:
    if settings["state"] is not None and (stateful := stateful_sampler(loader)) is not None:
        stateful.load_state_dict(copy.deepcopy(settings["state"]))
    if settings["epoch"] is not None and (with_epoch := sampler_with_epoch(loader)) is not None:
        with_epoch.set_epoch(settings["epoch"])


class SamplerProgress(Progress):
    def __init__(self) -> None:
        self.first: Any = None
        self.last: Keys | None = None
        self.first_digest: str | None = None

    def note(self, keys: Keys) -> None:
        if not self.batches:
            self.first = keys.keys
        self.batches, self.last = self.batches + 1, keys

    def rows(self) -> int | None:
        return len(self.last.keys) if self.last and type(self.last.keys) is list else None

    def state(self) -> dict[str, Any]:
        assert self.last is not None
        keys, _, stop, sampler_state = self.last
        digests = [self.first_digest or item_digest(self.first), item_digest(keys)]
        return {"batches": self.batches, "position": stop, "keys": digests, "sampler": sampler_state}


class Sampling:
    """Iterates over `Keys`. Skipped ones are drawn again, but their items are not read."""

    def __init__(self, loader: Any, randomness: Randomness, saved: Mapping[str, Any] | None) -> None:
        self._sampler, self._is_batched = next(samplers_of(loader)), loader.batch_sampler is not None
        self._stateful, self._randomness, self._generator = stateful_sampler(loader), randomness, loader.generator
        self._is_guarded = not draws_only_at_first(loader)
        self.progress, before = SamplerProgress(), sampler_settings(loader)["state"]
        self.coming = self._keys(randomness.call(self._begin), 0)
        if saved is None:
            return
        for keys in itertools.islice(self.coming, saved["batches"]):
            self.progress.note(keys)
        if "keys" not in saved:
            return
        if self.progress.batches == saved["batches"] and self.progress.state()["keys"] == saved["keys"]:
            return
        if self._stateful is None or saved["sampler"] == before:
            raise StateError(
                "The sampler does not repeat the saved pass. Build the loader with the data set, batch size and "
                "sampler that it had. One that is seeded from the clock or the system needs state_dict and "
                "load_state_dict."
            )
        # The sampler knows its own position.
        self._stateful.load_state_dict(copy.deepcopy(saved["sampler"]))
        self.progress.batches, self.progress.first_digest = saved["batches"], saved["keys"][0]
        self.progress.last = Keys(None, 0, saved["position"], saved["sampler"])
        self._iterator = iter(self._sampler)
        self.coming = self._keys(self._next(), saved["position"])

    def _begin(self) -> Any:
        """In PyTorch's order, so that one seed gives the batches that it gives there."""
        self._iterator = iter(self._sampler)
        self.seed = draw_seed(self._generator)
        return next(self._iterator, END)

    def _next(self) -> Any:
        return self._randomness.call(partial(next, self._iterator, END))

    def _keys(self, first: Any, position: int) -> Iterator[Keys]:
        return _numbered(
            first,
            self._iterator,
            self._randomness if self._is_guarded else None,
            self._stateful,
            self._is_batched,
            position,
        )


def _numbered(
    keys: Any, rest: Iterator[Any], randomness: Randomness | None, stateful: Any, is_batched: bool, position: int
) -> Iterator[Keys]:
    following = partial(next, rest, END)
    while keys is not END:
        if is_batched:  # A sampler may refill one list.
            keys = list(keys) if type(keys) is list or not hasattr(keys, "__len__") else keys
        stop = position + (len(keys) if is_batched else 1)
        yield Keys(keys, position, stop, None if stateful is None else copy.deepcopy(stateful.state_dict()))
        keys, position = randomness.call(following) if randomness else following(), stop
