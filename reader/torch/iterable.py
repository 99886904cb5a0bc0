"""A pass over an iterable data set. Each worker has its own copy, and their batches are served in turn."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from reader.errors import DataError, StateError
from reader.execution.base import Executor, prefetched
from reader.torch.iterable_task import Batch, Ended, Opening, Start, TakeBatch
from reader.torch.passes import END, Pass, Progress, Resources, Workers
from reader.torch.randomness import draw_seed
from reader.user_code.generators import mixed
from reader.user_code.private import PrivateGenerators


@dataclass
class _Copy:
    """What has been handed out of one copy of the data set."""

    batches: int = 0
    own_state: dict[str, Any] | None = None
    generators: dict[str, Any] | None = None
    first_columns: list[str | None] | None = None


class _IterableProgress(Progress):
    def __init__(self, workers: int, saved: Mapping[str, Any] | None) -> None:
        # Another number of workers would split the data in another way, so a resumed pass keeps the number it had.
        self.workers: int = saved["workers"] if saved else workers
        self.batches, self.items, self.turn = (saved[key] if saved else 0 for key in ("batches", "items", "turn"))
        self.copies = [_Copy(**own) for own in saved["copies"]] if saved else [_Copy() for _ in range(workers or 1)]

    def state(self) -> dict[str, Any]:
        counts = {"batches": self.batches, "items": self.items, "turn": self.turn, "workers": self.workers}
        return {**counts, "copies": list(map(asdict, self.copies))}


class IterablePass(Pass):
    def __init__(self, loader: Any, resources: Resources, saved: Mapping[str, Any] | None) -> None:
        self._to_skip = saved["batches"] if saved and "copies" not in saved else 0
        saved = None if self._to_skip else saved
        self.progress = self._progress = progress = _IterableProgress(loader.num_workers, saved)
        seed = resources.randomness.call(partial(draw_seed, loader.generator))
        task: Callable[[Start | None], Batch | Ended] = TakeBatch(loader, checks_share=progress.workers > 1)
        if not progress.workers and resources.draws.owns_globals():
            task = partial(_in_private, task, private := PrivateGenerators())
            private.seed(seed)
        self._workers = Workers(loader, resources, task, progress.workers, seed, progress.turn)
        starts = [
            Start(mixed(seed, i), seed + i, own.batches, own.own_state, own.generators)
            for i, own in enumerate(progress.copies)
        ]
        self._coming = prefetched(_submitted(starts, progress.turn, self._workers.executor), self._workers.depth)
        self._started = deque(itertools.islice(self._coming, len(starts) if progress.workers else 0))
        self._length = len(loader.dataset) if progress.workers > 1 and _has_length(loader.dataset) else None
        self._ended: dict[int, int | None] = {}
        self._is_checked, self._may_repeat = bool(saved) or progress.workers < 2, False

    def next(self) -> Any:
        while self._to_skip:
            self._to_skip = 0 if self._read() is END else self._to_skip - 1
        return self._read()

    def _read(self) -> Any:
        progress = self._progress
        if not self._is_checked:
            self._check_first_batches()
        while len(self._ended) < len(progress.copies):
            number, result = self._started.popleft() if self._started else next(self._coming)
            progress.turn = (number + 1) % len(progress.copies)
            answer = result()
            if isinstance(answer, Ended):
                self._ended[number] = answer.content
                continue
            own = progress.copies[number]
            if answer.opening:
                self._note_opening(own, answer.opening)
            own.batches, own.own_state = own.batches + 1, answer.own_state
            progress.batches, progress.items = progress.batches + 1, progress.items + answer.size
            if self._may_repeat and self._length is not None and progress.items > self._length:
                raise _not_split(f"have served more than its {self._length} items")
            return answer.value
        contents = set(self._ended.values())
        if len(self._ended) > 1 and len(contents) == 1 and all(contents):
            raise _not_split("have each served the same items")
        return END

    def _check_first_batches(self) -> None:
        """Look at every worker's first batch before any is handed out. An error keeps its own turn."""
        self._is_checked, openings = True, []
        for index, (number, result) in enumerate(list(self._started)):
            try:
                answer = result()
            except Exception as error:
                self._started[index] = number, partial(_raise, [error])
                return
            self._started[index] = number, partial(next, iter([answer]))
            openings.append(opening := answer.opening if isinstance(answer, Batch) else None)
            self._progress.copies[number].generators = opening.generators if opening else None
        if all(opening and not opening.knows_its_share for opening in openings):
            self._may_repeat = True
            if any(len(set(digests)) == 1 and digests[0] for digests in zip(*(o.columns for o in openings if o))):
                raise _not_split("all begin with the same items")

    def _note_opening(self, own: _Copy, opening: Opening) -> None:
        known = [pair for pair in zip(own.first_columns or (), opening.columns) if pair[0]]
        if known and not any(saved == found for saved, found in known):
            raise StateError(
                "The data set does not repeat the saved pass, so it cannot be resumed by replay. Seed it from "
                "PyTorch's, NumPy's or Python's global generator, or give it state_dict and load_state_dict."
            )
        own.first_columns, own.generators = opening.columns, opening.generators

    def close(self) -> None:
        self._started.clear()
        self._workers.end()


def _submitted(
    starts: list[Start], turn: int, executor: Executor[Start | None, Any]
) -> Iterator[tuple[int, Callable[[], Any]]]:
    """Requests for each copy in turn, without end, from copy number `turn` on."""
    for index in itertools.count(turn):
        number = index % len(starts)
        yield number, executor.submit(starts[number] if index < turn + len(starts) else None)


def _in_private(task: Callable[[Start | None], Any], generators: PrivateGenerators, start: Start | None) -> Any:
    return generators.call(partial(task, start))


def _has_length(dataset: object) -> bool:
    """Some have a `__len__` that only raises."""
    try:
        return isinstance(dataset, Sized) and len(dataset) >= 0
    except (TypeError, NotImplementedError, AssertionError):
        return False


def _raise(error: list[Exception]) -> None:
    raise error.pop()


def _not_split(how: str) -> DataError:
    return DataError(
        f"The workers of this iterable data set {how}, since each has a whole copy of it. Split it in __iter__: with "
        "info = torch.utils.data.get_worker_info(), serve itertools.islice(items, info.id, None, info.num_workers). "
        "Or pass num_workers=1."
    )
