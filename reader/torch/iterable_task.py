"""The task that takes batches from one copy of an iterable data set, and can bring it back to any of them."""

import copy
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from reader.torch import collate, worker
from reader.user_code.generators import global_generators, mixed, plain_state
from reader.user_code.items import blame, content_of, item_digest, leaves


class Start(NamedTuple):
    """The first request of a pass. Later ones are None."""

    seed: int
    worker_seed: int
    """What a new worker would have been seeded with."""
    batches: int
    """How many this copy has already given."""
    own_state: dict[str, Any] | None
    generators: dict[str, Any] | None


class Opening(NamedTuple):
    """What a copy tells of its first batch, with the first that it gives."""

    columns: list[str | None]
    """A digest for each leaf of the items, or None for one that tells nothing."""
    knows_its_share: bool
    generators: dict[str, Any] | None
    """Where the global generators stood, if that does not follow from the seed."""


class Batch(NamedTuple):
    value: Any
    size: int
    own_state: dict[str, Any] | None
    opening: Opening | None


class Ended(NamedTuple):
    content: int | None
    """A digest of all items in any order, if this is a worker that never asked which it is."""


class TakeBatch:
    """With `checks_share`, it also gathers what shows that several workers serve the same items."""

    def __init__(self, loader: Any, checks_share: bool) -> None:
        self._dataset, self._size, self._drop_last = loader.dataset, loader.batch_size, loader.drop_last
        self._collate, self._checks_share, self._passes = collate.quickened(loader.collate_fn), checks_share, 0
        self._has_init = loader.worker_init_fn is not None
        self._replayed: Opening | None = None

    def __call__(self, start: Start | None) -> Batch | Ended:
        if start is not None:
            self._begin(start)
        try:
            items = self._take()
        except Exception as error:
            blame(error, f"batch {self._batches} of the data set", None)
            raise
        if not items or (self._drop_last and len(items) < self._size):
            return Ended(self._content if self._is_suspect else None)
        opening, self._replayed = self._open(items) if self._batches == 1 else self._replayed, None
        return Batch(self._collate(items if self._size else items[0]), len(items), self._own_state, opening)

    def _begin(self, start: Start) -> None:
        self._generators, self._seed, self._batches, self._content = global_generators(), start.seed, 0, 0
        self._iterator: Iterator[Any] = iter(())
        # A persistent worker starts as a new one would, unless `worker_init_fn` may have chosen its seeds.
        is_seeded = not start.generators and not (self._passes and self._has_init)
        for generator in self._generators:
            if start.generators:
                generator.set_state(start.generators[generator.name])
            elif is_seeded and self._passes:
                generator.seed(start.worker_seed)
        self._first_states = None if is_seeded else {g.name: plain_state(g.get_state()) for g in self._generators}
        self._passes, self._own_state, self._draws = self._passes + 1, start.own_state, False
        self._replayed = None
        saved = copy.deepcopy(start.own_state or {})
        if "dataset" in saved:
            self._dataset.load_state_dict(saved["dataset"])
        self._iterator = iter(self._dataset)
        self._holders = {"dataset": self._dataset, "iterator": self._iterator}
        if self._iterator is self._dataset:
            del self._holders["iterator"]
        self._holders = {name: holder for name, holder in self._holders.items() if hasattr(holder, "load_state_dict")}
        if _has_shuffle_buffer(getattr(self._dataset, "_ex_iterable", None)):
            self._holders = {}
        if "iterator" in saved:
            self._holders["iterator"].load_state_dict(saved["iterator"])
        if saved:
            self._batches, self._draws = start.batches, saved["one_early"]
            list(itertools.islice(self._iterator, saved["one_early"]))
            # A data set that has reached its end may have reset its state for the next pass.
            self._iterator = iter(()) if saved["ended"] else self._iterator
        while self._batches < start.batches and (items := self._take()):
            self._replayed = self._open(items) if self._batches == 1 else self._replayed
            self._collate(items if self._size else items[0])  # It may draw too.

    def _take(self) -> list[Any]:
        self._batches += 1
        items = self._take_with_state() if self._holders else list(itertools.islice(self._iterator, self._size or 1))
        if len(items) < (self._size or 1):
            self._iterator = iter(())  # Some iterators would start again.
        if self._is_suspect:
            self._content += sum(int(item_digest(item), 16) for item in items)
        return items

    def _take_with_state(self) -> list[Any]:
        """Each later batch has its own seed, since a data set's state holds nothing of the global generators.

        One that draws from them may do so as it starts, which a resumed one must repeat under the pass's own seed. So
        its state is taken one item early, and resuming reads that item again before the next batch is seeded.
        """
        for generator in self._generators if self._batches > 1 else ():
            generator.seed(mixed(self._seed, self._batches))
        marks = [generator.mark() for generator in self._generators]
        items = list(itertools.islice(self._iterator, (self._size or 1) - 1))
        early = self._snapshot(one_early=True) if self._draws or self._batches == 1 else None
        items += itertools.islice(self._iterator, len(items) + 1 == (self._size or 1))
        self._draws = self._draws or marks != [generator.mark() for generator in self._generators]
        is_full = len(items) == (self._size or 1)
        self._own_state = early if self._draws and early and is_full else self._snapshot(one_early=False)
        self._own_state["ended"] = not is_full
        return items

    def _snapshot(self, *, one_early: bool) -> dict[str, Any]:
        return {"one_early": one_early, **{name: copy.deepcopy(h.state_dict()) for name, h in self._holders.items()}}

    @property
    def _is_suspect(self) -> bool:
        return self._checks_share and not worker.knows_its_share()

    def _open(self, items: list[Any]) -> Opening:
        columns = [list(map(content_of, column)) for column in itertools.zip_longest(*map(leaves, items))]
        # A leaf with few values, such as a label in sorted data, may well agree between shares.
        whole = item_digest(items) if any(any(column) for column in columns) else None
        digests = [item_digest(column) if len(set(column)) > 3 else None for column in columns]
        return Opening([whole, *digests], not self._is_suspect, self._first_states)


def _has_shuffle_buffer(step: Any) -> bool:
    """Whether a Hugging Face stream has one. Its state leaves the buffer's rows out, so it is replayed instead."""
    inner = getattr(step, "ex_iterables", None) or [getattr(step, "ex_iterable", None)]
    return step is not None and ("BufferShuffled" in type(step).__name__ or any(map(_has_shuffle_buffer, inner)))
