"""How the work is shared among ranks and workers."""

import numpy as np

from reader.testing import model
from reader.testing.invariants.randomness import dropped_samples_vary, repeats_itself
from reader.testing.invariants.samples import likely_cause, require_once
from reader.testing.trace import Ids, Trace
from reader.testing.trial import Trial
from reader.testing.verdicts import Violation, brief


def shards(trial: Trial) -> None:
    """The ranks' shares are disjoint, and together complete."""
    case = trial.case
    if case.epoch_size in (None, case.samples) and case.mode != "full":
        for epoch, ids in enumerate(trial.epoch_ids, case.epoch):
            require_once(f"Over {case.world_size} ranks, epoch {epoch}", ids, trial, whole=True)
        dropped_samples_vary(trial)
    else:
        model.under_some_convention(trial, lambda positions: _visits_fit(trial, np.concatenate(positions)))


def _visits_fit(trace: Trace, positions: Ids) -> None:
    """A step may straddle two sweeps, and its rows may be dealt in any way, so only the counts are known."""
    samples, ids = trace.case.samples, np.concatenate(trace.epoch_ids)
    sweeps = np.unique(positions // samples, return_counts=True)[1]
    visits = np.bincount(ids[ids >= 0], minlength=samples)
    missing, repeated = np.flatnonzero(visits < (sweeps == samples).sum()), np.flatnonzero(visits > len(sweeps))
    if len(missing) or len(repeated) or len(ids) != len(positions):
        raise Violation(
            f"Over {trace.case.world_size} ranks and {len(trace.epochs)} epochs there are {len(ids)} rows for "
            f"{len(positions)} positions: {brief(ids)}.",
            likely_cause(trace, visits, len(ids)) if len(sweeps) == 1 else "a rank ends early, or the shares overlap.",
            missing=missing,
            repeated=repeated,
        )


def equal_steps(trace: Trace) -> None:
    """All ranks take the same number of steps."""
    for epoch, ranks in enumerate(trace.epochs, trace.case.epoch):
        counts = [len(one.sizes) for one in ranks]
        if min(counts) != max(counts):
            raise Violation(
                f"In epoch {epoch} the ranks take {counts} steps, so some would wait for ever in a collective.",
                "each rank cuts its own uneven share into minibatches, or leaves out an empty one.",
            )


def workers(trial: Trial) -> None:
    """The worker count changes nothing."""
    alone = trial.but(num_workers=0)
    exact = repeats_itself(alone)
    for turn, ((name, found), (_, wanted)) in enumerate(zip(trial.passes(), alone.passes())):
        # Later epochs may differ in order: PyTorch seeds its workers from the generator that also shuffles.
        first = turn < trial.case.world_size or not trial.case.shuffle
        if found.sizes != wanted.sizes or (exact and first and found.batches != wanted.batches):
            raise _changed(trial, name, found.ids, wanted.ids, found.batches, wanted.batches)
        if exact and found.batches != wanted.batches:
            trial.note("After the first epoch, the shuffled order depends on the worker count.")
        elif exact and found.noise is not None and wanted.noise is not None and (found.noise != wanted.noise).any():
            trial.note("The augmentation draws depend on the worker count.")
    if trial.case.mode == "partial" and trial.case.epoch_size is None and trial.case.world_size == 1:
        for (name, found), (_, wanted) in zip(trial.passes(), alone.passes()):
            if sorted(found.ids) != sorted(wanted.ids) == list(range(trial.case.samples)):
                raise _changed(trial, name, found.ids, wanted.ids, found.batches, wanted.batches)


def _changed(
    trial: Trial, name: str, ids: Ids, plain: Ids, found: list[list[int]], wanted: list[list[int]]
) -> Violation:
    visits, due = (np.bincount(part[part >= 0], minlength=trial.case.samples) for part in (ids, plain))
    alike = (visits == due).all()
    return Violation(
        f"With {trial.case.num_workers} workers {name} is {brief(found)}, but with none it is {brief(wanted)}.",
        "each worker cuts its own share, or results are taken as they finish."
        if alike
        else likely_cause(trial, visits, len(ids)),
        missing=np.flatnonzero(visits < due),
        repeated=np.flatnonzero(visits > due),
    )
