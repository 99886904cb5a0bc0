"""These invariants check how the data is divided among ranks and workers."""

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness import schedule
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Ids, Trace
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation
from reader.testing.invariants.randomness import dropped_samples_vary, is_deterministic
from reader.testing.invariants.sampling import check_fresh_epochs, check_served_once, coverage_cause, starts_afresh


def shards(trial: Trial) -> None:
    """Check that the ranks' shards are disjoint, and together hold every sample."""
    case = trial.case
    if trial.has_fresh_epochs:
        check_fresh_epochs(trial)
    elif case.epoch_size in (None, case.samples) and case.mode != "full":
        for epoch, ids in enumerate(trial.epoch_ids, case.epoch):
            with trial.collect():
                check_served_once(f"Over {case.world_size} ranks, epoch {epoch}", ids, trial, complete=True)
        first, *others = trial.epochs[0]
        if trial.draws_with_replacement and len(first.ids) >= 20 and any(first.batches == o.batches for o in others):
            raise Violation(f"Two ranks draw the same rows: {format_list(first.ids)}.", Cause.RANKS_NOT_SHARDED)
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
    extra = len(ids) - len(positions)
    is_padding = "padding" in trace.allow and 0 < extra < len(trace.epochs) * trace.global_batch_size
    is_uneven = len(missing) or (len(repeated) and not is_padding)
    if (is_uneven and not trace.draws_with_replacement) or (extra and not is_padding):
        raise Violation(
            f"Over {trace.case.world_size} ranks and {len(trace.epochs)} epochs there are {len(ids)} rows for "
            f"{len(positions)} positions: {format_list(ids)}.",
            _cause_over_sweeps(trace, visits, extra, len(sweeps)),
            missing=missing,
            repeated=repeated,
        )


def _cause_over_sweeps(trace: Trace, visits: Ids, extra: int, sweeps: int) -> Cause:
    if 0 < extra < len(trace.epochs) * trace.global_batch_size:
        return Cause.SHARDS_PADDED
    if not extra and starts_afresh(trace):
        return Cause.EPOCHS_START_AFRESH
    return coverage_cause(trace, visits, int(visits.sum())) if sweeps == 1 else Cause.RANK_ENDS_EARLY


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
    """Check that the number of workers changes neither the rows of an epoch nor its minibatches."""
    no_workers = trial.but(num_workers=0)
    exact = is_deterministic(no_workers)
    for epoch, (ids, plain) in enumerate(zip(trial.epoch_ids, no_workers.epoch_ids), trial.case.epoch):
        with trial.collect():
            _check_same_rows(trial, epoch, ids, plain)
    for offset, ((name, found), (_, wanted)) in enumerate(zip(trial.passes(), no_workers.passes())):
        if trial.parts or len(found.ids) != len(wanted.ids) or trial.violations:
            continue
        # Later epochs may differ in order: PyTorch seeds its workers from the generator that also shuffles.
        first = offset < trial.case.world_size or not trial.case.shuffle
        if found.sizes != wanted.sizes or (exact and first and found.batches != wanted.batches):
            raise Violation(
                f"With {trial.case.num_workers} workers {name} is {format_list(found.batches)}, "
                f"but with none it is {format_list(wanted.batches)}.",
                Cause.WORKERS_REORDER,
            )
        if exact and found.batches != wanted.batches:
            trial.note("After the first epoch, the shuffled order depends on the worker count.")
        elif exact and found.noise is not None and wanted.noise is not None and (found.noise != wanted.noise).any():
            trial.note("The augmentation draws depend on the worker count.")


def _check_same_rows(trial: Trial, epoch: int, ids: Ids, plain: Ids) -> None:
    case = trial.case
    visits, expected = (np.bincount(part[part >= 0], minlength=case.samples) for part in (ids, plain))
    is_one_sweep = case.mode == "partial" and (expected == 1).all() and case.epoch_size is None
    # Where each worker cuts its own share, each may drop a short minibatch.
    slack = trial.parts * (trial.global_batch_size - 1) * (case.mode == "drop")
    if not 0 <= len(plain) - len(ids) <= slack or (is_one_sweep and (visits != expected).any()):
        raise Violation(
            f"With {case.num_workers} workers epoch {epoch} has {len(ids)} rows, {format_list(ids)}, but with none it "
            f"has {len(plain)}, {format_list(plain)}.",
            coverage_cause(trial, visits, len(ids)) if is_one_sweep else Cause.WORKERS_CHANGE_LENGTH,
            missing=np.flatnonzero(visits < expected) if is_one_sweep else (),
            repeated=np.flatnonzero(visits > np.maximum(expected, 1)),
        )


def start_methods(trial: Trial) -> None:
    """Check that workers serve the same rows whether they are forked or spawned."""
    spawned, forked = (trial.but(start_method=method).read(1)[0][0] for method in ("spawn", "fork"))
    is_same = spawned.value_defect == forked.value_defect and len(spawned.ids) == len(forked.ids)
    if is_deterministic(trial) and not trial.parts:
        is_same &= spawned.batches == forked.batches
    elif trial.case.mode == "partial" and not trial.draws_with_replacement:
        is_same &= sorted(spawned.ids) == sorted(forked.ids)
    if not is_same:
        found = [str(record.value_defect or format_list(record.batches)) for record in (spawned, forked)]
        raise Violation(f"Spawned workers give: {found[0]}. Forked ones give: {found[1]}.", Cause.START_METHOD_MATTERS)
