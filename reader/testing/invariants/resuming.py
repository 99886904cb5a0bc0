"""These invariants check that starting in the middle of a run gives the same minibatches as reading up to there."""

import copy
import pickle
from enum import Enum, auto
from typing import Any, NamedTuple

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, SecondaryViolation, Violation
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
    case = trial.case
    with trial.catch_loader_errors():
        for rank in range(case.world_size):
            reference, checkpoints = _read_and_save(trial, rank, None, [])
            if is_deterministic(trial):
                plain = [ids for ranks in trial.epochs for ids in ranks[rank].batches]
                if [step.ids for step in reference] != plain:
                    raise Violation("Saving the state changes what comes next.", Cause.SAVING_ADVANCES_LOADER)
            slow = case.num_workers > 0 or case.samples > 100
            checkpoints = [checkpoint for checkpoint in checkpoints if checkpoint.steps < len(reference)]
            checkpoints = _evenly_spaced(checkpoints, _MAX_SLOW_CHECKPOINTS if slow else _MAX_CHECKPOINTS)
            # All single restores first, since a fault in one of them is the simpler to show.
            first_restores = [(origin, _check_restore(trial, rank, origin, reference)) for origin in checkpoints]
            for origin, later in first_restores:
                later = [again for again in later if again.steps < len(reference)]
                for again in later[1:2] if slow else later[:2] + later[3:4]:
                    second = again._replace(scenario=_Scenario.SAVED_AFTER_RESTORE, restored_from=origin)
                    _check_restore(trial, rank, second, reference)
            for checkpoint in checkpoints[1:2]:
                kept = checkpoint._replace(state=_SavedState(checkpoint.state.live), scenario=_Scenario.KEPT_IN_MEMORY)
                _check_restore(trial, rank, kept, reference)


def _evenly_spaced(checkpoints: list[_Checkpoint], limit: int) -> list[_Checkpoint]:
    return (
        checkpoints
        if len(checkpoints) <= limit
        else [checkpoints[(2 * i + 1) * len(checkpoints) // (2 * limit)] for i in range(limit)]
    )


def _read_and_save(
    trial: Trial, rank: int, origin: _Checkpoint | None, reference: list[_Step]
) -> tuple[list[_Step], list[_Checkpoint]]:
    """Read from `origin`, or from the start, to the end of the last epoch, and save at every step."""
    session, epoch, done = trial.session(rank), trial.case.epoch, 0
    end = epoch + trial.epoch_count
    if origin:
        epoch, done = origin.epoch + origin.after_loop, origin.steps
    loader = session.loader(epoch)
    if origin:
        loader.load_state_dict(origin.state.read())
    first = (origin or _Checkpoint(_SavedState(None), 0, epoch, False, "before the first minibatch"))._replace(
        state=_saved(loader)
    )
    steps, checkpoints = [], [first._replace(when="at once") if origin else first]
    # Saved on an epoch's last minibatch, a loader may give that epoch's empty rest, or go straight on to the next.
    at_edge = origin is not None and reference[done].epoch > origin.epoch
    may_be_empty = at_edge and origin is not None and not origin.after_loop
    epoch = reference[done].epoch if at_edge else epoch
    while epoch < end:
        count = 0
        for count, minibatch in enumerate(trial.iterate(loader), 1):
            seen = decode([trial.copy_to_host(minibatch)], trial.case)
            steps.append(_Step(epoch, seen.ids.tolist(), b"" if seen.noise is None else seen.noise.tobytes()))
            checkpoints.append(
                _Checkpoint(
                    _saved(loader), done + len(steps), epoch, False, f"after {count} minibatch(es) of epoch {epoch}"
                )
            )
        if count or not may_be_empty:
            # With an epoch parameter, the next epoch is a new object that owes this one nothing.
            if "epoch" not in trial.factory.parameters:
                name = f"after the loop over epoch {epoch}"
                checkpoints.append(_Checkpoint(_saved(loader), done + len(steps), epoch, True, name))
            epoch += 1
        may_be_empty = False
        loader = session.loader(epoch) if epoch < end else None
    return steps, checkpoints


def _saved(loader: Any) -> _SavedState:
    return _SavedState(loader.state_dict())


def _check_restore(trial: Trial, rank: int, checkpoint: _Checkpoint, reference: list[_Step]) -> list[_Checkpoint]:
    """Check the run that resumes from a checkpoint, and return the checkpoints saved during it."""
    found, checkpoints = _read_and_save(trial, rank, checkpoint, reference)
    wanted = reference[checkpoint.steps :]
    if found == wanted:
        return checkpoints
    at = next((i for i, (a, b) in enumerate(zip(found, wanted)) if a != b), min(len(found), len(wanted)))
    epoch = min(steps[at].epoch for steps in (found, wanted) if at < len(steps))
    restored, uninterrupted = ([step.ids for step in steps if step.epoch == epoch] for steps in (found, wanted))
    if restored == uninterrupted:
        raise Violation(
            f"Saved {checkpoint.describe()}, the restored loader has other augmentation draws in epoch {epoch}.",
            Cause.AUGMENTATION_NOT_SAVED,
        )
    restored_ids, expected_ids = (
        [sample for ids in batches for sample in ids] for batches in (restored, uninterrupted)
    )
    if checkpoint.scenario is _Scenario.KEPT_IN_MEMORY:
        cause = Cause.STATE_NOT_COPIED
    elif checkpoint.scenario is _Scenario.SAVED_AFTER_RESTORE:
        cause = Cause.STATE_FORGETS_RESTORE
    elif sorted(restored_ids) == sorted(expected_ids):
        cause = Cause.SHUFFLE_NOT_SAVED
    elif len(restored_ids) < len(expected_ids):
        cause = Cause.STATE_COUNTS_PREFETCHED
    else:
        cause = Cause.POSITION_NOT_RESTORED
    raise (SecondaryViolation if checkpoint.scenario is _Scenario.SAVED_AFTER_RESTORE else Violation)(
        f"Saved {checkpoint.describe()}, the restored loader gives {format_list(restored)} in epoch {epoch}, "
        f"not {format_list(uninterrupted)}.",
        cause,
        missing=sorted(set(expected_ids) - set(restored_ids)),
        repeated=sorted(set(restored_ids) - set(expected_ids)),
    )
