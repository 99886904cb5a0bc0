"""These invariants check that a loader which has been iterated over, wholly or in part, starts afresh."""

import numpy as np

from reader.testing.common.formatting import format_list
from reader.testing.harness.causes import Cause
from reader.testing.harness.decoding import decode
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell, Violation


def after_break(trial: Trial) -> None:
    """Check that the epoch after a loop that was left early is whole."""
    _check_next_pass(trial, 2, "After a loop that was left at its second minibatch")


def second_pass(trial: Trial) -> None:
    """Check that a loader which is built for one epoch is whole when it is iterated over again."""
    if not trial.factory.builds_each_epoch:
        raise CannotTell("needs a loader that is built for each epoch, since `coverage` reads this one again")
    _check_next_pass(trial, None, "After a whole pass")


def _check_next_pass(trial: Trial, steps: int | None, when: str) -> None:
    case, usual = trial.case, trial.epochs[0][trial.ranks[0]]
    with trial.catch_loader_errors():
        session = trial.session()
        loader = session.loader(case.epoch)
        if hasattr(loader, "__next__"):
            raise CannotTell("needs a loader that is no iterator, since one of those is meant to go on where it was")
        before = decode(list(map(trial.copy_to_host, trial.iterate(loader, steps))), case).ids
        ids = trial.observe(session.same_loader(case.epoch + 1)).ids
    if steps and trial.has("state") and sorted([*before, *ids]) == list(range(case.samples)):
        return trial.note("After a break, the next loop gives the rest of that epoch, as it does after a restore.")
    has_same_rows = len(set(usual.ids.tolist())) == case.samples and not trial.draws_with_replacement
    if len(ids) != len(usual.ids):
        is_whole = False
    elif has_same_rows and not case.shuffle and not trial.parts:
        is_whole = np.array_equal(ids, usual.ids) or not np.array_equal(usual.ids, trial.epochs[-1][0].ids)
    else:
        is_whole = not has_same_rows or set(ids.tolist()) == set(usual.ids.tolist())
    # Where later epochs are wrong in any case, that is for `coverage` to report.
    if not is_whole and len(set(map(len, trial.epoch_ids))) == 1:
        visits = np.bincount(ids[ids >= 0], minlength=case.samples)
        raise Violation(
            f"{when}, the same loader serves {len(ids)} rows for {case.samples} samples: {format_list(ids)}.",
            Cause.PASS_CONTINUES,
            missing=np.flatnonzero(visits == 0),
            repeated=np.flatnonzero(visits > 1),
        )
    return None
