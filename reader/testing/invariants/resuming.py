"""Starting in the middle equals reading up to it."""

import copy
import pickle
from typing import Any, NamedTuple

from reader.testing.decoding import decode
from reader.testing.invariants.randomness import repeats_itself
from reader.testing.trial import Trial
from reader.testing.verdicts import CannotTell, Lesser, Violation, brief

_MOST_STOPS, _MOST_COSTLY_STOPS = 24, 6
_KEPT = "and kept in memory while the loader went on"


class _Step(NamedTuple):
    epoch: int
    ids: list[int]
    noise: bytes


class _State:
    """Written out at once, as to a file. `live` is the object that the loader gave."""

    def __init__(self, live: Any) -> None:
        self.live = live
        try:
            self._pickled, self._copy = pickle.dumps(live), None
        except (pickle.PicklingError, AttributeError, TypeError):
            self._pickled, self._copy = b"", copy.deepcopy(live)

    def read(self) -> Any:
        return pickle.loads(self._pickled) if self._pickled else copy.deepcopy(self._copy)


class _Stop(NamedTuple):
    """A saved state, `steps` into the whole run. It is `after_loop` if the epoch's iterator had finished."""

    state: "_State"
    steps: int
    epoch: int
    after_loop: bool
    name: str


def seeking(trial: Trial) -> None:
    """Starting at an epoch equals reading up to it."""
    if not trial.has("epoch") or not repeats_itself(trial):
        if not trial.has("epoch_size"):
            raise CannotTell("needs an epoch_size parameter, or an epoch parameter and a repeatable order")
        return
    last = trial.case.epoch + trial.epoch_count - 1
    reached, started = trial.epochs[-1][0], trial.but(epoch=last).read(1)[0][0]
    if reached.batches != started.batches:
        raise Violation(
            f"Epoch {last} is {brief(reached.batches)} when read up to, but {brief(started.batches)} when started at.",
            "the position or the generator is carried over from earlier epochs, and not worked out from the epoch.",
        )


def resume(trial: Trial) -> None:
    """Cut at any step and restored in a new object, twice over, the stream is unchanged."""
    case = trial.case
    with trial.driving():
        for rank in range(case.world_size):
            whole, stops = _run(trial, rank, None, [])
            if repeats_itself(trial):
                plain = [ids for ranks in trial.epochs for ids in ranks[rank].batches]
                if [step.ids for step in whole] != plain:
                    raise Violation("Saving the state changes what comes next.", "state_dict moves the loader on.")
            costly = case.num_workers > 0 or case.samples > 100
            stops = [stop for stop in stops if stop.steps < len(whole)]
            stops = _spread(stops, _MOST_COSTLY_STOPS if costly else _MOST_STOPS)
            # All single restores first, since a fault in one of them is the simpler to show.
            for stop, later in [(stop, _restore(trial, rank, stop, whole)) for stop in stops]:
                later = [again for again in later if again.steps < len(whole)]
                for again in later[1:2] if costly else later[:2] + later[3:4]:
                    _restore(trial, rank, again._replace(name=f"{stop.name}, restored, and again {again.name}"), whole)
            for stop in stops[1:2]:
                _restore(trial, rank, stop._replace(state=_State(stop.state.live), name=f"{stop.name}, {_KEPT}"), whole)


def _spread(stops: list[_Stop], most: int) -> list[_Stop]:
    return stops if len(stops) <= most else [stops[(2 * i + 1) * len(stops) // (2 * most)] for i in range(most)]


def _run(trial: Trial, rank: int, origin: _Stop | None, whole: list[_Step]) -> tuple[list[_Step], list[_Stop]]:
    """Read to the end of the last epoch, saving at every step."""
    session, epoch, done = trial.session(rank), trial.case.epoch, 0
    end = epoch + trial.epoch_count
    if origin:
        epoch, done = origin.epoch + origin.after_loop, origin.steps
    loader = session.loader(epoch)
    if origin:
        loader.load_state_dict(origin.state.read())
    first = (origin or _Stop(_State(None), 0, epoch, False, "before the first minibatch"))._replace(
        state=_saved(loader)
    )
    steps, stops = [], [first._replace(name="at once") if origin else first]
    # Saved on an epoch's last minibatch, a loader may give that epoch's empty rest, or go straight on to the next.
    at_edge = origin is not None and whole[done].epoch > origin.epoch
    may_be_empty = at_edge and origin is not None and not origin.after_loop
    epoch = whole[done].epoch if at_edge else epoch
    while epoch < end:
        count = 0
        for count, minibatch in enumerate(trial.iterate(loader), 1):
            seen = decode([trial.copy(minibatch)], trial.case)
            steps.append(_Step(epoch, seen.ids.tolist(), b"" if seen.noise is None else seen.noise.tobytes()))
            stops.append(
                _Stop(_saved(loader), done + len(steps), epoch, False, f"after {count} minibatch(es) of epoch {epoch}")
            )
        if count or not may_be_empty:
            # With an epoch parameter, the next epoch is a new object that owes this one nothing.
            if "epoch" not in trial.subject.parameters:
                name = f"after the loop over epoch {epoch}"
                stops.append(_Stop(_saved(loader), done + len(steps), epoch, True, name))
            epoch += 1
        may_be_empty = False
        loader = session.loader(epoch) if epoch < end else None
    return steps, stops


def _saved(loader: Any) -> _State:
    return _State(loader.state_dict())


def _restore(trial: Trial, rank: int, stop: _Stop, whole: list[_Step]) -> list[_Stop]:
    found, stops = _run(trial, rank, stop, whole)
    wanted = whole[stop.steps :]
    if found == wanted:
        return stops
    at = next((i for i, (a, b) in enumerate(zip(found, wanted)) if a != b), min(len(found), len(wanted)))
    epoch = min(steps[at].epoch for steps in (found, wanted) if at < len(steps))
    ours, theirs = ([step.ids for step in steps if step.epoch == epoch] for steps in (found, wanted))
    if ours == theirs:
        raise Violation(
            f"Saved {stop.name}, the restored loader has other augmentation draws in epoch {epoch}.",
            "the augmentation's generator is not part of the state.",
        )
    flat, due = ([sample for ids in batches for sample in ids] for batches in (ours, theirs))
    if _KEPT in stop.name:
        cause = "state_dict returns an object that the loader goes on changing."
    elif ", restored, " in stop.name:
        cause = "a restored loader's own state does not count what came before the restore."
    elif sorted(flat) == sorted(due):
        cause = "the shuffle's generator or epoch is not part of the state, or is saved after it has moved on."
    elif len(flat) < len(due):
        cause = "the state counts samples that were only prefetched or buffered, or the skip outlives its epoch."
    else:
        cause = "the position is saved too early or not restored, or the order is drawn afresh."
    raise (Lesser if ", restored, " in stop.name else Violation)(
        f"Saved {stop.name}, the restored loader gives {brief(ours)} in epoch {epoch}, not {brief(theirs)}.",
        cause,
        missing=sorted(set(due) - set(flat)),
        repeated=sorted(set(flat) - set(due)),
    )
