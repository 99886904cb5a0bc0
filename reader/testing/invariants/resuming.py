"""Starting in the middle equals reading up to it."""

import copy
import pickle
from typing import Any, NamedTuple

from reader.testing.common.formatting import format_list
from reader.testing.harness.decoding import decode
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, SecondaryViolation, Violation
from reader.testing.invariants.randomness import is_deterministic

_MAX_CHECKPOINTS, _MAX_SLOW_CHECKPOINTS = 24, 6
_KEPT = "and kept in memory while the loader went on"


class _Step(NamedTuple):
    epoch: int
    ids: list[int]
    noise: bytes


class _SavedState:
    """Written out at once, as to a file. `live` is the object that the loader gave."""

    def __init__(self, live: Any) -> None:
        self.live = live
        try:
            self._pickled, self._copy = pickle.dumps(live), None
        except (pickle.PicklingError, AttributeError, TypeError):
            self._pickled, self._copy = b"", copy.deepcopy(live)

    def read(self) -> Any:
        return pickle.loads(self._pickled) if self._pickled else copy.deepcopy(self._copy)


class _Checkpoint(NamedTuple):
    """A saved state, `steps` into the whole run. It is `after_loop` if the epoch's iterator had finished."""

    state: _SavedState
    steps: int
    epoch: int
    after_loop: bool
    name: str


def start_at_epoch(trial: Trial) -> None:
    """Starting at an epoch equals reading up to it."""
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
            "the position or the generator is carried over from earlier epochs, and not worked out from the epoch.",
        )


def resume(trial: Trial) -> None:
    """Cut at any step and restored in a new object, twice over, the stream is unchanged."""
    case = trial.case
    with trial.catch_loader_errors():
        for rank in range(case.world_size):
            reference, checkpoints = _read_and_save(trial, rank, None, [])
            if is_deterministic(trial):
                plain = [ids for ranks in trial.epochs for ids in ranks[rank].batches]
                if [step.ids for step in reference] != plain:
                    raise Violation("Saving the state changes what comes next.", "state_dict moves the loader on.")
            slow = case.num_workers > 0 or case.samples > 100
            checkpoints = [checkpoint for checkpoint in checkpoints if checkpoint.steps < len(reference)]
            checkpoints = _evenly_spaced(checkpoints, _MAX_SLOW_CHECKPOINTS if slow else _MAX_CHECKPOINTS)
            # All single restores first, since a fault in one of them is the simpler to show.
            for checkpoint, later in [
                (checkpoint, _check_restore(trial, rank, checkpoint, reference)) for checkpoint in checkpoints
            ]:
                later = [again for again in later if again.steps < len(reference)]
                for again in later[1:2] if slow else later[:2] + later[3:4]:
                    _check_restore(
                        trial,
                        rank,
                        again._replace(name=f"{checkpoint.name}, restored, and again {again.name}"),
                        reference,
                    )
            for checkpoint in checkpoints[1:2]:
                _check_restore(
                    trial,
                    rank,
                    checkpoint._replace(state=_SavedState(checkpoint.state.live), name=f"{checkpoint.name}, {_KEPT}"),
                    reference,
                )


def _evenly_spaced(checkpoints: list[_Checkpoint], limit: int) -> list[_Checkpoint]:
    return (
        checkpoints
        if len(checkpoints) <= limit
        else [checkpoints[(2 * i + 1) * len(checkpoints) // (2 * limit)] for i in range(limit)]
    )


def _read_and_save(
    trial: Trial, rank: int, origin: _Checkpoint | None, reference: list[_Step]
) -> tuple[list[_Step], list[_Checkpoint]]:
    """Read to the end of the last epoch, saving at every step."""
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
    steps, checkpoints = [], [first._replace(name="at once") if origin else first]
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
    found, checkpoints = _read_and_save(trial, rank, checkpoint, reference)
    wanted = reference[checkpoint.steps :]
    if found == wanted:
        return checkpoints
    at = next((i for i, (a, b) in enumerate(zip(found, wanted)) if a != b), min(len(found), len(wanted)))
    epoch = min(steps[at].epoch for steps in (found, wanted) if at < len(steps))
    restored, uninterrupted = ([step.ids for step in steps if step.epoch == epoch] for steps in (found, wanted))
    if restored == uninterrupted:
        raise Violation(
            f"Saved {checkpoint.name}, the restored loader has other augmentation draws in epoch {epoch}.",
            "the augmentation's generator is not part of the state.",
        )
    restored_ids, expected_ids = (
        [sample for ids in batches for sample in ids] for batches in (restored, uninterrupted)
    )
    if _KEPT in checkpoint.name:
        cause = "state_dict returns an object that the loader goes on changing."
    elif ", restored, " in checkpoint.name:
        cause = "a restored loader's own state does not count what came before the restore."
    elif sorted(restored_ids) == sorted(expected_ids):
        cause = "the shuffle's generator or epoch is not part of the state, or is saved after it has moved on."
    elif len(restored_ids) < len(expected_ids):
        cause = "the state counts samples that were only prefetched or buffered, or the skip outlives its epoch."
    else:
        cause = "the position is saved too early or not restored, or the order is drawn afresh."
    raise (SecondaryViolation if ", restored, " in checkpoint.name else Violation)(
        f"Saved {checkpoint.name}, the restored loader gives {format_list(restored)} in epoch {epoch}, "
        f"not {format_list(uninterrupted)}.",
        cause,
        missing=sorted(set(expected_ids) - set(restored_ids)),
        repeated=sorted(set(restored_ids) - set(expected_ids)),
    )
