"""This module works out which positions each minibatch should hold.

A position counts samples from the start of training, and a sweep is one full pass over the data. No code is shared
with the reader's timeline, so that a bug there cannot hide itself.
"""

from collections.abc import Callable, Iterator

import numpy as np

from reader.testing.harness.case import Case
from reader.testing.harness.trace import Ids, Trace
from reader.testing.harness.violations import Violation


def epoch_span(case: Case, size: int, epoch: int) -> range:
    """Return an epoch's positions, for minibatches of `size` rows over all ranks."""
    length = case.epoch_size or case.samples
    while case.mode == "full" and length % size:
        length += 1
    return range(epoch * length, (epoch + 1) * length)


def batch_ranges(case: Case, size: int, epoch: int, *, at_sweeps: bool = True) -> Iterator[range]:
    """Yield the positions of each minibatch. With `at_sweeps`, a minibatch stops at the end of a sweep."""
    span = epoch_span(case, size, epoch)
    start = span.start
    while start < span.stop:
        stop = min(start + size, span.stop)
        if at_sweeps and case.mode != "full":
            stop = min(stop, (start // case.samples + 1) * case.samples)
        if case.mode != "drop" or stop - start == size:
            yield range(start, stop)
        start = stop


def may_be_rejected(case: Case, size: int, epochs: range) -> bool:
    """Return whether a loader may raise here, because dropping could leave an epoch or a window unread."""
    if case.mode != "drop":
        return False
    narrowest = case.window and min(case.window, case.samples % case.window or case.window)
    return bool(narrowest and narrowest < size) or not all(any(batch_ranges(case, size, epoch)) for epoch in epochs)


def sweep_rules(trace: Trace) -> list[bool]:
    """Return the values of `at_sweeps` that this loader is allowed to follow."""
    return [True] if trace.cuts_at_sweeps or trace.case.epoch_size is None else [True, False]


def positions(trace: Trace, *, at_sweeps: bool) -> list[Ids]:
    """Return, for each epoch, the positions that it should serve."""
    case, size = trace.case, trace.global_batch_size
    found = []
    for epoch in range(case.epoch, case.epoch + len(trace.epochs)):
        if case.mode == "drop":
            starts = np.array([cut.start for cut in batch_ranges(case, size, epoch, at_sweeps=at_sweeps)], np.int64)
            found.append((starts[:, None] + np.arange(size)).ravel())
        else:
            span = epoch_span(case, size, epoch)
            found.append(np.arange(span.start, span.stop))
    return found


def check_under_any_sweep_rule(trace: Trace, check: Callable[[list[Ids]], None]) -> None:
    """Call `check` with each epoch's positions, and raise only if it fails for every allowed sweep rule."""
    violations = []
    for at_sweeps in sweep_rules(trace):
        try:
            return check(positions(trace, at_sweeps=at_sweeps))
        except Violation as violation:
            violations.append(violation)
    raise violations[0]
