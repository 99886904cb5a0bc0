"""This module sorts the passes that were seen into training and evaluation, and joins those of the ranks."""

import collections
import dataclasses
from collections.abc import Hashable
from functools import cached_property

from reader.testing.audit.reading import Ranks, Reading
from reader.testing.watch.watcher import History, Pass, Timing


@dataclasses.dataclass
class Use:
    """The passes that a job made over one loader for one purpose, by rank and then in order of time."""

    role: str
    """This is "training", "evaluation", or "other" where the signs disagree."""
    model: Hashable
    """What stands for the model that it trains or evaluates, so that the folds of a cross-validation stay apart."""
    passes: list[list[Pass]]
    timings: list[Timing]

    @property
    def first(self) -> Pass:
        return self.passes[0][0]

    @property
    def epochs(self) -> list[Ranks]:
        return [[own.record for own in ranks] for ranks in zip(*self.passes)]

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.epochs)


def jobs_of(histories: list[History]) -> list[list[History]]:
    """Group processes, given in the order in which they began, into jobs that have each rank once."""
    jobs: list[dict[int, History]] = []
    for history in histories:
        fitting = (job for job in jobs if history.rank not in job and next(iter(job.values())).ranks == history.ranks)
        if (job := next(fitting, None)) is None:
            jobs.append(job := {})
        job[history.rank] = history
    return [[job[rank] for rank in sorted(job)] for job in jobs]


def uses_of(job: list[History]) -> list[Use]:
    """Ranks run the same code, so a use is the same on each if it comes at the same turn at the same line."""
    joined: dict[Hashable, Use] = {}
    for history in job:
        turns = collections.Counter[Hashable]()
        for use in _own_uses(history):
            design = use.first.record.design
            # Ranks may train on parts of unequal length, and one of them may evaluate more than the others.
            key = use.first.place.site, use.role, design.share[1], None if use.role == "training" else design.samples
            turns[key] += 1
            if (known := joined.setdefault((key, turns[key]), use)) is not use:
                known.passes += use.passes
                known.timings += use.timings
    return list(joined.values())


def _own_uses(history: History) -> list[Use]:
    passes = sorted((own for kept in history.passes.values() for own in kept), key=lambda own: own.began)
    has_optimizer = any(own.optimizer for own in passes)
    roles = [own.role or _role(own, passes, has_optimizer=has_optimizer) for own in passes]
    training = {own.loader for own, role in zip(passes, roles) if role == "training"}
    uses: dict[Hashable, Use] = {}
    for own, role in zip(passes, roles):
        model: Hashable
        if role == "training":
            model = own.optimizer if has_optimizer else own.loader
            # With no optimizer to tell, a new loader may be a new run. One for a rank is more likely a new epoch.
            key = own.place, None if own.role or (own.record.design.share[1] > 1 and not has_optimizer) else model
        elif own.loader in training:
            continue
        else:
            model = own.latest_optimizer if has_optimizer else own.latest_shuffled
            key = own.place, None if own.role else model
        use = Use(role, "named" if own.role else model, [[]], [history.timings[own.place]])
        uses.setdefault((role, key), use).passes[0].append(own)
    # An evaluation before any training tells nothing that a later one does not.
    paired = {use.first.place for use in uses.values() if use.role == "evaluation" and use.model}
    return [use for use in uses.values() if use.model or use.role != "evaluation" or use.first.place not in paired]


def _role(own: Pass, passes: list[Pass], *, has_optimizer: bool) -> str:
    is_in_order = own.record.design.shuffles is False
    if not has_optimizer:
        return "evaluation" if is_in_order or not own.has_gradients else "training"
    if not own.optimizer:
        return "evaluation"
    # It may be a validation loader that gives one minibatch after each step.
    beside_shuffled = any(other.optimizer == own.optimizer and other.record.design.shuffles for other in passes)
    return "other" if not own.has_gradients or (is_in_order and beside_shuffled) else "training"
