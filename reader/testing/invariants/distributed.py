"""These invariants check how the data is divided among ranks and workers."""

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness import schedule
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Ids, Trace
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation
from reader.testing.invariants.randomness import dropped_samples_vary, is_deterministic
from reader.testing.invariants.sampling import check_served_once, coverage_cause


def shards(trial: Trial) -> None:
    """Check that the ranks' shards are disjoint, and together hold every sample."""
    case = trial.case
    if case.epoch_size in (None, case.samples) and case.mode != "full":
        for epoch, ids in enumerate(trial.epoch_ids, case.epoch):
            check_served_once(f"Over {case.world_size} ranks, epoch {epoch}", ids, trial, complete=True)
        dropped_samples_vary(trial)
    else:
        schedule.check_under_any_sweep_rule(
            trial, lambda positions: _check_visit_counts(trial, np.concatenate(positions))
        )


def _check_visit_counts(trace: Trace, positions: Ids) -> None:
    """Check only how often each sample is served, since a step may span two sweeps and be sharded in any way."""
    samples, ids = trace.case.samples, np.concatenate(trace.epoch_ids)
    sweeps = np.unique(positions // samples, return_counts=True)[1]
    visits = np.bincount(ids[ids >= 0], minlength=samples)
    missing, repeated = np.flatnonzero(visits < (sweeps == samples).sum()), np.flatnonzero(visits > len(sweeps))
    if len(missing) or len(repeated) or len(ids) != len(positions):
        raise Violation(
            f"Over {trace.case.world_size} ranks and {len(trace.epochs)} epochs there are {len(ids)} rows for "
            f"{len(positions)} positions: {format_list(ids)}.",
            coverage_cause(trace, visits, len(ids)) if len(sweeps) == 1 else Cause.RANK_ENDS_EARLY,
            missing=missing,
            repeated=repeated,
        )


def equal_steps(trace: Trace) -> None:
    """Check that all ranks take the same number of steps."""
    for epoch, ranks in enumerate(trace.epochs, trace.case.epoch):
        counts = [len(record.sizes) for record in ranks]
        if min(counts) != max(counts):
            raise Violation(
                f"In epoch {epoch} the ranks take {counts} steps, so some would wait for ever in a collective.",
                Cause.UNEVEN_SHARDS,
            )


def workers(trial: Trial) -> None:
    """Check that the number of workers does not change the minibatches."""
    no_workers = trial.but(num_workers=0)
    exact = is_deterministic(no_workers)
    for offset, ((name, found), (_, wanted)) in enumerate(zip(trial.passes(), no_workers.passes())):
        # Later epochs may differ in order: PyTorch seeds its workers from the generator that also shuffles.
        first = offset < trial.case.world_size or not trial.case.shuffle
        if found.sizes != wanted.sizes or (exact and first and found.batches != wanted.batches):
            raise _worker_violation(trial, name, found.ids, wanted.ids, found.batches, wanted.batches)
        if exact and found.batches != wanted.batches:
            trial.note("After the first epoch, the shuffled order depends on the worker count.")
        elif exact and found.noise is not None and wanted.noise is not None and (found.noise != wanted.noise).any():
            trial.note("The augmentation draws depend on the worker count.")
    if trial.case.mode == "partial" and trial.case.epoch_size is None and trial.case.world_size == 1:
        for (name, found), (_, wanted) in zip(trial.passes(), no_workers.passes()):
            if sorted(found.ids) != sorted(wanted.ids) == list(range(trial.case.samples)):
                raise _worker_violation(trial, name, found.ids, wanted.ids, found.batches, wanted.batches)


def _worker_violation(
    trial: Trial, name: str, ids: Ids, plain: Ids, found: list[list[int]], wanted: list[list[int]]
) -> Violation:
    visits, expected = (np.bincount(part[part >= 0], minlength=trial.case.samples) for part in (ids, plain))
    same_samples = (visits == expected).all()
    return Violation(
        f"With {trial.case.num_workers} workers {name} is {format_list(found)}, "
        f"but with none it is {format_list(wanted)}.",
        Cause.WORKERS_REORDER if same_samples else coverage_cause(trial, visits, len(ids)),
        missing=np.flatnonzero(visits < expected),
        repeated=np.flatnonzero(visits > expected),
    )
