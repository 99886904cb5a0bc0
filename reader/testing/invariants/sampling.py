"""These invariants check which samples are served, in what order, and with what values."""

import math

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness import schedule
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import EpochRecord, Ids, Trace
from reader.testing.harness.violations import CannotTell, Violation


def coverage(trace: Trace) -> None:
    """Check that a sweep holds each sample once, apart from those that may be dropped."""
    if trace.has_fresh_epochs:
        return check_fresh_epochs(trace)
    return schedule.check_under_any_sweep_rule(trace, lambda positions: _check_each_once(trace, positions))


def alignment(trace: Trace) -> None:
    """Check that a row's features and label come from the same sample."""
    for name, record in trace.passes():
        if record.alignment_defect:
            raise Violation(f"In {name}, {record.alignment_defect}.", Cause.LABELS_SEPARATED)


def values(trace: Trace) -> None:
    """Check that values, shapes and dtypes arrive unchanged."""
    for name, record in trace.passes():
        if record.value_defect:
            raise Violation(f"In {name}, {record.value_defect}.", Cause.VALUES_ALTERED)


def order(trace: Trace) -> None:
    """Check that an unshuffled loader serves the samples in storage order."""

    def in_storage_order(positions: list[Ids]) -> None:
        for (name, record), wanted in zip(trace.passes(), positions):
            # Rows too many or too few are a matter for coverage.
            ids, wanted = _ordered_ids(record, trace)[: len(wanted)], wanted[: len(record.ids)] % trace.case.samples
            if (ids != wanted).any():
                at = int(np.argmax(ids != wanted))
                raise Violation(
                    f"Unshuffled, {name} has {format_list(ids[at:])} from row {at} on, not {format_list(wanted[at:])}.",
                    Cause.NOT_IN_STORAGE_ORDER,
                )

    _need_one_timeline(trace)
    if trace.case.world_size > 1:
        return _check_shards_ascend(trace, 1, "unshuffled", Cause.SAMPLER_ALWAYS_SHUFFLES)
    return schedule.check_under_any_sweep_rule(trace, in_storage_order)


def window(trace: Trace) -> None:
    """Check that shuffling moves no sample out of its window."""
    samples, size = trace.case.samples, trace.case.window or trace.case.samples

    def within_windows(positions: list[Ids]) -> None:
        for (name, record), expected in zip(trace.passes(), positions):
            ids = _ordered_ids(record, trace)[: len(expected)]
            first = expected[: len(record.ids)] % samples // size * size
            outside = (ids < first) | (ids >= first + size)
            if outside.any():
                at = int(outside.argmax())
                raise Violation(
                    f"Row {at} of {name} is sample {ids[at]}, but lies in the window of samples {first[at]} "
                    f"to {min(first[at] + size, samples) - 1}.",
                    Cause.WINDOW_IGNORED,
                )

    _need_one_timeline(trace)
    if trace.case.world_size > 1:
        return _check_shards_ascend(trace, size, f"with windows of {size}", Cause.WINDOW_IGNORED_ON_RANKS)
    return schedule.check_under_any_sweep_rule(trace, within_windows)


def _need_one_timeline(trace: Trace) -> None:
    if trace.has_fresh_epochs or trace.parts > 1:
        raise CannotTell("needs a case whose order the declared design leaves fixed")


def _ordered_ids(record: EpochRecord, trace: Trace) -> Ids:
    """Return the ids, with each minibatch's sequences sorted, since a loader may order those by length."""
    if not trace.case.sequences:
        return record.ids
    return np.array([sequence for ids in record.batches for sequence in sorted(ids)], np.int64)


def _check_shards_ascend(trace: Trace, size: int, how: str, cause: Cause) -> None:
    """Check that no rank goes back to an earlier run of `size` rows, however the sweep is sharded."""
    if trace.case.epoch_size or trace.case.mode == "full" or any(len(set(ids)) < len(ids) for ids in trace.epoch_ids):
        raise CannotTell("needs epochs that are single sweeps, with no repeats")
    for name, record in trace.passes():
        if (np.diff(_ordered_ids(record, trace) // size) < 0).any():
            raise Violation(f"Even {how}, {name} goes back in the data: {format_list(record.ids)}.", cause)


def epochs_follow_timeline(trace: Trace) -> None:
    """Check that each epoch holds `epoch_size` samples, and that the epochs join into whole sweeps."""

    def check_lengths(positions: list[Ids]) -> None:
        for epoch, (ids, wanted) in enumerate(zip(trace.epoch_ids, positions), trace.case.epoch):
            is_padded = "padding" in trace.allow and 0 < len(ids) - len(wanted) < trace.global_batch_size
            if len(ids) != len(wanted) and not is_padded:
                raise Violation(
                    f"Epoch {epoch} holds {len(ids)} samples, not {len(wanted)}: {format_list(ids)}.",
                    Cause.EPOCH_SIZE_IGNORED,
                )
        _check_each_once(trace, positions)

    if trace.has_fresh_epochs:
        return check_fresh_epochs(trace)
    return schedule.check_under_any_sweep_rule(trace, check_lengths)


def sweeps_differ(trace: Trace) -> None:
    """Check that no two sweeps have the same order."""
    case = trace.case
    size = min(case.window or case.samples, case.samples)
    if case.samples // size * math.lgamma(size + 1) < math.log(1e14):
        raise CannotTell("needs enough samples in a window that equal orders cannot be chance")
    seen: dict[bytes, int] = {}
    for sweep, ids, complete in _sweeps(trace, schedule.positions(trace, at_sweeps=True)):
        if complete and seen.setdefault(ids.tobytes(), sweep) != sweep:
            stored = (np.diff(ids) > 0).all()
            raise Violation(
                f"Sweeps {seen[ids.tobytes()]} and {sweep} have the same order: {format_list(ids)}.",
                Cause.NEVER_SHUFFLED if stored else Cause.EPOCH_NOT_IN_SHUFFLE,
            )


def _sweeps(trace: Trace, positions: list[Ids]) -> list[tuple[int, Ids, bool]]:
    """Return each sweep's number and ids, and whether all of it should have been served."""
    case = trace.case
    if case.epoch_size in (None, case.samples) and case.mode != "full":
        return [(sweep, ids, True) for sweep, ids in enumerate(trace.epoch_ids, case.epoch)]
    ids, expected = np.concatenate(trace.epoch_ids), np.concatenate(positions)
    count = min(len(ids), len(expected))
    ids, sweep_of = ids[:count], expected[:count] // case.samples
    sweeps, starts = np.unique(sweep_of, return_index=True)
    return [(int(n), part, len(part) == case.samples) for n, part in zip(sweeps, np.split(ids, starts[1:]))]


def _check_each_once(trace: Trace, positions: list[Ids]) -> None:
    case = trace.case
    for sweep, ids, complete in _sweeps(trace, positions):
        try:
            check_served_once(f"Sweep {sweep}", ids, trace, complete=complete)
        except Violation as found:
            if starts_afresh(trace):
                raise Violation(found.what, Cause.EPOCHS_START_AFRESH, repeated=found.repeated) from None
            raise
    served, expected = sum(map(len, trace.epoch_ids)), sum(map(len, positions))
    if served < expected and case.mode != "drop":
        raise Violation(f"{len(positions)} epochs hold {served} samples, not {expected}.", Cause.EPOCH_ENDS_EARLY)


def check_fresh_epochs(trace: Trace) -> None:
    """Check that each epoch, taken alone, has its size and spreads its rows evenly over the samples."""
    case, size = trace.case, trace.global_batch_size
    wanted = len(schedule.epoch_span(case, size, 0))
    lack = max(trace.parts, 1) * (size - 1) * -(-wanted // case.samples) * (case.mode == "drop")
    excess = (size - 1) * ("padding" in trace.allow)
    for epoch, ids in enumerate(trace.epoch_ids, case.epoch):
        if not wanted - lack <= len(ids) <= wanted + excess:
            raise Violation(f"Epoch {epoch} holds {len(ids)} samples, not {wanted}.", Cause.EPOCH_SIZE_IGNORED)
        visits = np.bincount(ids[ids >= 0], minlength=case.samples)
        over, under = visits + (-wanted // case.samples), wanted // case.samples - visits
        is_even = over.clip(0).sum() <= max(len(ids) - wanted, 0) and under.clip(0).sum() <= max(wanted - len(ids), 0)
        if not (is_even or trace.draws_with_replacement):
            raise Violation(
                f"Epoch {epoch} serves {len(ids)} rows of {case.samples} samples unevenly: {format_list(ids)}.",
                coverage_cause(trace, visits, len(ids)),
                missing=np.flatnonzero(under > 0),
                repeated=np.flatnonzero(over > 0),
            )


def starts_afresh(trace: Trace) -> bool:
    """Return whether the epochs have a size of their own, and would be right if each began a new pass."""
    try:
        check_fresh_epochs(trace)
    except Violation:
        return False
    return trace.case.epoch_size not in (None, trace.case.samples)


def check_served_once(name: str, ids: Ids, trace: Trace, *, complete: bool) -> None:
    """Check that no id repeats and, if the sweep is `complete`, that only droppable ones are missing."""
    case, size = trace.case, trace.global_batch_size
    visits = np.bincount(ids[ids >= 0], minlength=case.samples)
    repeated, missing = np.flatnonzero(visits > 1), np.flatnonzero(visits == 0)
    allowed = 0 if case.mode != "drop" else case.samples % size if case.world_size == 1 else size - 1
    if case.mode == "drop" and trace.parts > 1:
        allowed = trace.parts * (size - 1)
    extra = int(visits.sum()) - (case.samples - len(missing))
    if trace.draws_with_replacement:  # Only the count is promised.
        lost, extra = case.samples - len(ids), len(ids) - case.samples
    else:
        lost = len(missing)
    if case.world_size > 1 and len(ids) <= size and (visits == case.world_size).all():
        return  # In one step, padding and reading everything on each rank look alike. Larger cases tell.
    # Padding fills the last step, and no more.
    if extra <= (-case.samples % size if "padding" in trace.allow else 0) and (not complete or lost <= allowed):
        return
    raise Violation(
        f"{name} serves {len(ids)} rows for {case.samples} samples: {format_list(ids)}.",
        coverage_cause(trace, visits, len(ids)),
        missing=missing if complete else (),
        repeated=repeated,
    )


def coverage_cause(trace: Trace, visits: Ids, rows: int) -> Cause:
    """Diagnose missing or repeated samples from the number of times that each was served."""
    case = trace.case
    copies, lost = int(visits.max()), int((visits == 0).sum())
    if not rows and not (case.samples < trace.global_batch_size and not len(trace.epoch_ids[0])):
        return Cause.LOADER_EXHAUSTED
    if rows > visits.sum():
        return Cause.PADDING_ROWS
    if copies < 2:
        if case.world_size > 1:
            return Cause.RANK_REMAINDER_DROPPED
        if lost == case.samples % case.batch_size:
            return Cause.LAST_MINIBATCH_DROPPED
        return Cause.OFF_BY_ONE
    if copies == case.num_workers and (visits == copies).all():
        return Cause.WORKERS_NOT_SHARDED
    if copies == case.world_size and (visits == copies).all():
        return Cause.RANKS_NOT_SHARDED
    extra = rows - (case.samples - lost)
    is_slight = extra < trace.global_batch_size or case.num_workers < 2
    if is_slight and (not lost or (case.mode == "drop" and extra <= -case.samples % case.world_size)):
        return Cause.SHARDS_PADDED if case.world_size > 1 else Cause.LAST_MINIBATCH_PADDED
    if any(len(set(record.ids.tolist())) < len(record.ids) for _, record in trace.passes()) and case.num_workers < 2:
        return Cause.SAMPLED_WITH_REPLACEMENT
    if case.world_size > 1:
        return Cause.RANKS_OVERLAP
    if case.num_workers > 1:
        return Cause.WORKERS_OVERLAP
    return Cause.SAMPLED_WITH_REPLACEMENT
