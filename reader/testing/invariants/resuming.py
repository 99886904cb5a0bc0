"""These invariants check that starting in the middle of a run gives the same minibatches as reading up to there."""

import copy
import pickle
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation
from reader.testing.invariants.randomness import is_deterministic

_MAX_CHECKPOINTS, _MAX_SLOW_CHECKPOINTS = 24, 6


class _Scenario(Enum):
    """This says what happened to a state between being saved and being restored."""

    SAVED_ONCE = auto()
    SAVED_AFTER_RESTORE = auto()
    KEPT_IN_MEMORY = auto()


class _Step(NamedTuple):
    epoch: int
    ids: list[int]
    noise: bytes


class _SavedState:
    """This serialises a state at once, as saving to a file would. `live` is the object that the loader returned."""

    def __init__(self, live: object) -> None:
        self.live = live
        try:
            self._pickled, self._copy = pickle.dumps(live), None
        except (pickle.PicklingError, AttributeError, TypeError):
            self._pickled, self._copy = b"", copy.deepcopy(live)

    def read(self) -> object:
        return pickle.loads(self._pickled) if self._pickled else copy.deepcopy(self._copy)


class _Checkpoint(NamedTuple):
    """This is a state saved `steps` steps into the run. `after_loop` is true if the epoch's iterator had finished."""

    state: _SavedState
    steps: int
    epoch: int
    after_loop: bool
    when: str
    scenario: _Scenario = _Scenario.SAVED_ONCE
    restored_from: "_Checkpoint | None" = None
    calls: tuple[str, ...] = ()

    @property
    def place(self) -> tuple[int, bool]:
        return self.steps, self.after_loop

    def describe(self) -> str:
        """Return the words that follow "Saved" in a failure message."""
        if self.restored_from:
            return f"{self.restored_from.when}, restored, and again {self.when}"
        if self.scenario is _Scenario.KEPT_IN_MEMORY:
            return f"{self.when}, and kept in memory while the loader went on"
        return self.when


def start_at_epoch(trial: Trial) -> None:
    """Check that starting at an epoch gives the same minibatches as reading up to it."""
    if not trial.has("epoch") or not is_deterministic(trial):
        if not trial.has("epoch_size"):
            raise CannotTell("needs an epoch_size parameter, or an epoch parameter and a repeatable order")
        return
    last = trial.case.epoch + trial.epoch_count - 1
    reached, started = trial.epochs[-1][0], trial.but(epoch=last).read(1)[0][0]
    if reached.batches != started.batches:
        raise Violation(
            f"Epoch {last} is {format_list(reached.batches)} when read up to, "
            f"but {format_list(started.batches)} when started at.",
            Cause.EPOCH_DEPENDS_ON_HISTORY,
        )


def resume(trial: Trial) -> None:
    """Check that saving at any step and restoring into a new loader, even twice, changes no later minibatch."""
    for rank in trial.ranks:
        with trial.catch_loader_errors():
            reference, checkpoints = _read_and_save(trial, rank, None, [])
        if is_deterministic(trial):
            plain = [ids for ranks in trial.epochs for ids in ranks[rank].batches]
            if [step.ids for step in reference] != plain:
                raise Violation("Saving the state changes what comes next.", Cause.SAVING_ADVANCES_LOADER)
        _check_restores(trial, rank, [c for c in checkpoints if c.steps < len(reference)], reference)


def _check_restores(trial: Trial, rank: int, checkpoints: list[_Checkpoint], reference: list[_Step]) -> None:
    is_slow = trial.case.num_workers > 0 or trial.case.samples > 100
    tried = _evenly_spaced(checkpoints, _MAX_SLOW_CHECKPOINTS if is_slow else _MAX_CHECKPOINTS)
    # First with no saving, since state_dict could hide a fault of the restored loader, or add one.
    plain = [origin for origin in tried if _check_restore(trial, rank, origin, reference) is not None]
    restores = [
        (origin, _check_restore(trial, rank, origin, reference, saves=True)) for origin in plain[:: 1 + is_slow]
    ]
    sound = [(origin, later) for origin, later in restores if later is not None]
    # A second restore tells something new only at a place where a first one works.
    places = {origin.place for origin in (checkpoints if len(plain) == len(tried) else plain)}
    for origin, later in sound:
        later = [again for again in later if again.place in places]
        for again in later[1:2] if is_slow else later[:2] + later[3:4]:
            second = again._replace(scenario=_Scenario.SAVED_AFTER_RESTORE, restored_from=origin)
            _check_restore(trial, rank, second, reference)
    for origin, _ in sound[1:2]:
        kept = origin._replace(state=_SavedState(origin.state.live), scenario=_Scenario.KEPT_IN_MEMORY)
        _check_restore(trial, rank, kept, reference)


def _evenly_spaced(checkpoints: list[_Checkpoint], limit: int) -> list[_Checkpoint]:
    return (
        checkpoints
        if len(checkpoints) <= limit
        else [checkpoints[(2 * i + 1) * len(checkpoints) // (2 * limit)] for i in range(limit)]
    )


def _read_and_save(
    trial: Trial, rank: int, origin: _Checkpoint | None, reference: list[_Step], *, saves: bool = True
) -> tuple[list[_Step], list[_Checkpoint]]:
    """Read from `origin`, or from the start, to the end of the last epoch, and perhaps save at every step."""
    session, epoch, done = trial.session(rank), trial.case.epoch, 0
    end = epoch + trial.epoch_count
    if origin:
        epoch, done = origin.epoch + origin.after_loop, origin.steps
    calls = trial.factory.calls
    calls[:] = origin.calls if origin else ()
    loader = session.restored(epoch, origin.state.read()) if origin else session.loader(epoch)
    steps: list[_Step] = []

    def saved(when: str, *, after_loop: bool = False, taken: int = 0) -> _Checkpoint:
        so_far = [*calls[:-1], f"list(itertools.islice(loader, {taken}))"] if taken else calls
        state, how = _SavedState(loader.state_dict() if saves else None), (*so_far, "state = loader.state_dict()")
        return _Checkpoint(state, done + len(steps), epoch, after_loop, when, calls=how)

    first = saved("at once" if origin else "before the first minibatch")
    calls += ["loader.state_dict()  # And again after each minibatch."] * saves
    checkpoints = [first._replace(epoch=origin.epoch, after_loop=origin.after_loop) if origin else first]
    # Saved on an epoch's last minibatch, a loader may give that epoch's empty rest, or go straight on to the next.
    at_edge = origin is not None and reference[done].epoch > origin.epoch
    may_be_empty = at_edge and origin is not None and not origin.after_loop
    epoch = reference[done].epoch if at_edge else epoch
    while epoch < end:
        count = 0
        for count, minibatch in enumerate(trial.iterate(loader), 1):
            seen = decode([trial.copy_to_host(minibatch)], trial.case)
            steps.append(_Step(epoch, seen.ids.tolist(), b"" if seen.noise is None else seen.noise.tobytes()))
            checkpoints.append(saved(f"after {count} minibatch(es) of epoch {epoch}", taken=count))
        if may_be_empty and count < sum(step.epoch == epoch for step in reference):
            steps[:] = [step._replace(epoch=epoch - 1) for step in steps]  # It is the saved epoch's rest.
        else:
            # With an epoch parameter, the next epoch is a new object that owes this one nothing.
            if not trial.factory.builds_each_epoch:
                checkpoints.append(saved(f"after the loop over epoch {epoch}", after_loop=True))
            epoch += 1
        may_be_empty = False
        loader = session.loader(epoch) if epoch < end else None
    return steps, checkpoints


def _check_restore(
    trial: Trial, rank: int, checkpoint: _Checkpoint, reference: list[_Step], *, saves: bool = False
) -> list[_Checkpoint] | None:
    """Check the run that resumes from a checkpoint. If it is right, return the checkpoints saved during it."""
    known = len(trial.violations)
    with trial.collect(), trial.catch_loader_errors():
        found, checkpoints = _read_and_save(trial, rank, checkpoint, reference, saves=saves)
        for violation in _differences(trial, checkpoint, found, reference[checkpoint.steps :]):
            with trial.collect():  # With no saving, this restore was right.
                raise Violation(violation.what, Cause.SAVING_ADVANCES_LOADER) if saves else violation
    return checkpoints if len(trial.violations) == known else None


def _differences(trial: Trial, checkpoint: _Checkpoint, found: list[_Step], wanted: list[_Step]) -> Iterator[Violation]:
    """Yield a violation for each epoch that differs, since the later ones may do so for reasons of their own."""
    for epoch in sorted({step.epoch for step in found + wanted}):
        ours, theirs = ([step for step in steps if step.epoch == epoch] for steps in (found, wanted))
        if ours == theirs:
            continue
        restored, uninterrupted = [step.ids for step in ours], [step.ids for step in theirs]
        goes_on = bool(found) or epoch == wanted[-1].epoch
        if checkpoint.after_loop and not restored and epoch == wanted[0].epoch and goes_on:
            what = f"Saved {checkpoint.describe()}, the restored loader first gives an empty epoch."
            yield Violation(what, Cause.EMPTY_EPOCH_AFTER_RESTORE)
            return  # All later epochs are shifted by it.
        if restored == uninterrupted:
            what = f"Saved {checkpoint.describe()}, the restored loader has other augmentation draws in epoch {epoch}."
            yield Violation(what, Cause.AUGMENTATION_NOT_SAVED)
            continue
        ids, expected = ([sample for ids in batches for sample in ids] for batches in (restored, uninterrupted))
        if checkpoint.scenario is _Scenario.KEPT_IN_MEMORY:
            cause = Cause.STATE_NOT_COPIED
        elif checkpoint.scenario is _Scenario.SAVED_AFTER_RESTORE:
            cause = Cause.STATE_FORGETS_RESTORE
        elif len(ids) == len(expected) and trial.case.shuffle:
            cause = Cause.SHUFFLE_NOT_SAVED
        elif len(ids) < len(expected):
            cause = Cause.SKIP_OUTLIVES_EPOCH if epoch > checkpoint.epoch else Cause.STATE_COUNTS_PREFETCHED
        else:
            cause = Cause.POSITION_NOT_RESTORED
        yield Violation(
            f"Saved {checkpoint.describe()}, the restored loader gives {format_list(restored)} in epoch {epoch}, "
            f"not {format_list(uninterrupted)}.",
            cause,
            missing=sorted(set(expected) - set(ids)),
            repeated=sorted(set(ids) - set(expected)),
        )
