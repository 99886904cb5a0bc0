"""This invariant checks a state that is loaded on another number of ranks or workers."""

import copy
from collections.abc import Iterator

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode
from reader.testing.harness.trace import Ids
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, LoaderFailure, Violation

_STEPS_BEFORE = 3


def elastic_resume(trial: Trial) -> None:
    """Check that such a state either gives the rest of the epoch, or is refused with an error."""
    saved, targets = _on_ranks(trial, trial.case.world_size), list(_targets(trial))
    if not targets:
        raise CannotTell("needs world_size or num_workers parameters")
    served, states = _read_and_save(saved)
    calls = list(trial.factory.calls)
    if _visits(saved, served, _read_rest(saved, states)).tolist() != [1] * saved.case.samples:
        raise CannotTell("needs a loader that resumes where nothing has changed, as `resume` checks")
    for target, what, cause in targets:
        trial.factory.calls[:] = calls
        try:
            rest = _read_rest(target, states)
        except LoaderFailure:
            trial.note(f"A state is refused on another number of {what.split()[-1]}.")
            continue
        if ((visits := _visits(saved, served, rest)) != 1).any():
            with trial.collect():
                raise Violation(
                    f"Saved after {_STEPS_BEFORE} steps and loaded on {what}, the epoch goes on with "
                    f"{format_list(rest)} and no error. It had served {format_list(served)}.",
                    cause,
                    missing=np.flatnonzero(visits == 0),
                    repeated=np.flatnonzero(visits > 1),
                )


def _targets(trial: Trial) -> Iterator[tuple[Trial, str, Cause]]:
    case, fixed = trial.case, trial.factory.fixed
    if trial.has("world_size") and "world_size" not in fixed and not trial.factory.process and not case.num_workers:
        for count in sorted({1, 2, 3} - {case.world_size}):
            yield _on_ranks(trial, count), f"{count} ranks", Cause.STATE_TIED_TO_RANKS
    if trial.has("num_workers") and "num_workers" not in fixed and case.world_size == 1:
        count = 1 if case.num_workers else 2
        yield trial.but(num_workers=count), f"{count} workers", Cause.STATE_TIED_TO_WORKERS


def _on_ranks(trial: Trial, count: int) -> Trial:
    """The rows of a step over all ranks stay the same."""
    is_divided = trial.per_rank and "batch_size" not in trial.factory.fixed
    return trial.but(world_size=count, batch_size=trial.case.batch_size // (count if is_divided else 1))


def _read_and_save(trial: Trial) -> tuple[Ids, list[object]]:
    batches, states = [], []
    with trial.catch_loader_errors():
        for rank in trial.ranks:
            loader = trial.session(rank).loader(trial.case.epoch)
            for minibatch in trial.iterate(loader, _STEPS_BEFORE):
                batches.append(trial.copy_to_host(minibatch))
                state = copy.deepcopy(loader.state_dict())
            if not batches:
                raise CannotTell("needs a loader that serves rows")
            trial.factory.calls.append("state = loader.state_dict()")
            states.append(state)
    return decode(batches, trial.case).ids, states


def _read_rest(trial: Trial, states: list[object]) -> Ids:
    with trial.catch_loader_errors():
        own = (copy.deepcopy(states[rank % len(states)]) for rank in trial.ranks)
        loaders = (trial.session(rank).restored(trial.case.epoch, state) for rank, state in zip(trial.ranks, own))
        return np.concatenate([trial.observe(loader).ids for loader in loaders])


def _visits(trial: Trial, *parts: Ids) -> Ids:
    ids = np.concatenate(parts)
    return np.bincount(ids[ids >= 0], minlength=trial.case.samples)
