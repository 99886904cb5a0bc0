"""These invariants check the number and the sizes of minibatches."""

import itertools

from reader.testing.common.formatting import format_list
from reader.testing.harness import schedule
from reader.testing.harness.causes import Cause
from reader.testing.harness.trace import Trace
from reader.testing.harness.violations import Violation


def batch_sizes(trace: Trace) -> None:
    """Check that no minibatch is too large or empty, and that one is short only where that is allowed."""
    case = trace.case
    for epoch, ranks in enumerate(trace.epochs, case.epoch):
        if case.world_size > 1 and trace.per_rank:
            for rank, record in enumerate(ranks):
                _check_rank_sizes(f"Epoch {epoch} on rank {rank}", record.sizes, trace)
        else:
            totals = [sum(step) for step in itertools.zip_longest(*(record.sizes for record in ranks), fillvalue=0)]
            _check_totals(epoch, totals, trace)


def length(trace: Trace) -> None:
    """Check that `len(loader)` is the number of minibatches that the loader then yields."""
    for name, record in trace.passes():
        if record.length not in (None, len(record.sizes)):
            raise Violation(
                f"len says {record.length}, but {name} has {len(record.sizes)} minibatches.", Cause.WRONG_LEN
            )


def _check_totals(epoch: int, sizes: list[int], trace: Trace) -> None:
    case, size = trace.case, trace.global_batch_size
    position = 0 if trace.has_fresh_epochs else schedule.epoch_span(case, size, epoch).start
    spare = trace.parts if trace.parts > 1 and case.mode == "partial" else 0
    for step, rows in enumerate(sizes, 1):
        crosses = position // case.samples < (position + rows - 1) // case.samples
        position += rows
        may_be_short = case.mode == "partial" and (step == len(sizes) or position % case.samples == 0)
        if 0 < rows < size and spare:  # Each worker may end with a short one.
            may_be_short, spare = True, spare - 1
        name = f"Epoch {epoch}"
        if rows > size or not rows or (rows < size and not may_be_short):
            raise _wrong_size(name, sizes, step, case.batch_size)
        if crosses and case.mode == "partial" and case.epoch_size and trace.cuts_at_sweeps:
            raise Violation(
                f"{name} has the sizes {format_list(sizes)}, and minibatch {step} runs over the end of a sweep.",
                Cause.CROSSES_SWEEP_END,
            )


def _check_rank_sizes(name: str, sizes: list[int], trace: Trace) -> None:
    case = trace.case
    ends_each_part = sum(rows < case.batch_size for rows in sizes) <= trace.parts
    for step, rows in enumerate(sizes, 1):
        # Empty minibatches may follow, which keep the ranks in step.
        may_be_short = case.mode == "partial" and (
            case.epoch_size is not None or ends_each_part or not any(sizes[step:])
        )
        if rows > case.batch_size or (rows < case.batch_size and not may_be_short):
            raise _wrong_size(name, sizes, step, case.batch_size)


def _wrong_size(name: str, sizes: list[int], step: int, size: int) -> Violation:
    rows = sizes[step - 1]
    if rows > size:
        cause = Cause.REMAINDER_MERGED
    elif not rows:
        cause = Cause.EXTRA_EMPTY_MINIBATCH
    elif step == len(sizes):
        cause = Cause.DROP_LAST_IGNORED
    else:
        cause = Cause.SHORT_MINIBATCH_PER_PART
    return Violation(f"{name} has the sizes {format_list(sizes)}: minibatch {step} has {rows} rows, not {size}.", cause)
