"""This module lists the built-in invariants, each with what it needs and where it applies."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.grids import grid
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import CannotTell
from reader.testing.invariants import (
    batching,
    distributed,
    passes,
    randomness,
    resources,
    resuming,
    sampling,
    uniformity,
)
from reader.testing.invariants.augmentation import augmentation
from reader.testing.invariants.budget import budget
from reader.testing.invariants.definition import Invariant, invariant
from reader.testing.invariants.elastic import elastic_resume
from reader.testing.invariants.file_order import file_order
from reader.testing.invariants.held_out import held_out
from reader.testing.invariants.stream_safety import stream_safety


def _one_rank(case: Case) -> bool:
    return case.world_size == 1


def _several_ranks(case: Case) -> bool:
    # With one sample, padding and reading everything twice look alike.
    return case.world_size > 1 and case.samples > 1


def _shuffled(case: Case) -> bool:
    return case.shuffle


def _with_seed(*cases: Case) -> Callable[[int], list[Case]]:
    return lambda seed: [case.but(seed=seed) for case in cases]


def coverage(trial: Trial) -> None:
    """Check that a sweep serves each sample once, and that the dropped samples vary when shuffled."""
    if not _one_rank(trial.case):
        if "world_size" not in trial.factory.fixed:
            raise CannotTell("leaves several ranks to `shards`")
        return distributed.shards(trial)
    sampling.coverage(trial)
    return randomness.dropped_samples_vary(trial)


def timeline(trial: Trial) -> None:
    """Check that epochs of any size join into sweeps, and that any epoch can be started directly."""
    if trial.has("epoch_size"):
        with trial.collect():
            sampling.epochs_follow_timeline(trial)
    resuming.start_at_epoch(trial)


def _seeding_cases(seed: int) -> list[Case]:
    # Seed 0 is there because `seed or random` takes it for no seed.
    plain = Case(40, 4, shuffle=True, seed=seed)
    return [plain.but(seed=0), plain, plain.but(window=20), plain.but(world_size=2), plain.but(num_workers=2)]


def _reshuffle_cases(seed: int) -> list[Case]:
    plain = Case(48, 4, shuffle=True, seed=seed, files=5)  # With 12, each file would be one minibatch.
    changes: list[dict[str, Any]] = [{}, {"seed": 0}, {"mode": "drop"}, {"window": 16}, {"epoch_size": 24}]
    return [*(plain.but(**change) for change in changes), plain.but(samples=96, world_size=2), plain.but(num_workers=2)]


def _resume_cases(seed: int) -> list[Case]:
    shuffled = Case(7, 2, shuffle=True, seed=seed)
    return [
        shuffled,
        *grid([2, 4, 5], [2], mode=["partial"], seed=[seed]),
        *(shuffled.but(mode=mode) for mode in ("drop", "full")),
        shuffled.but(world_size=2),
        shuffled.but(samples=10, batch_size=3, world_size=3),
        shuffled.but(epoch_size=5, window=3, epoch=1),
        shuffled.but(samples=23, batch_size=5),
        shuffled.but(samples=1500, batch_size=100),
        shuffled.but(samples=12, num_workers=2),
    ]


def _all() -> list[Invariant]:
    many = Case(3000, 100, shuffle=True)
    long = Case(600, 2, shuffle=True)
    plain, shuffled, large = Case(48, 4), Case(48, 4, shuffle=True), Case(6000, 100, shuffle=True)
    again = _with_seed(plain, shuffled, Case(40, 4, shuffle=True, num_workers=2))
    even = Case(72, 6, shuffle=True)
    statistical: dict[str, Any] = {"when": _shuffled, "shrinks": False}
    return [
        invariant(coverage),
        invariant(sampling.alignment, needs=["labels"]),
        invariant(sampling.values),
        invariant(batching.batch_sizes, needs=["batch_size", "rows"]),
        invariant(budget, needs=["sequences"]),
        invariant(batching.length, needs=["len"]),
        invariant(sampling.order, needs=["shuffle"], when=lambda case: not case.shuffle),
        invariant(sampling.window, needs=["window"], when=lambda case: case.window is not None),
        invariant(timeline, when=lambda case: _one_rank(case) and not case.num_workers),
        invariant(randomness.reshuffle, needs=["shuffle", "epochs"], cases=_reshuffle_cases, **statistical),
        invariant(randomness.seeding, needs=["seed"], cases=_seeding_cases, shrinks=False),
        invariant(
            uniformity.uniformity,
            needs=["shuffle"],
            cases=_with_seed(
                Case(4, 4, shuffle=True),
                many,
                many.but(window=4),
                many.but(window=500),
                Case(10, 10, True, 6),
                many.but(world_size=2),
            ),
            **statistical,
        ),
        invariant(
            file_order, needs=["shuffle", "epochs"], cases=_with_seed(large, large.but(num_workers=2)), **statistical
        ),
        replace(invariant(passes.after_break, cases=again, shrinks=False), stresses_loader=True),
        replace(invariant(passes.second_pass, needs=["epoch"], cases=again, shrinks=False), stresses_loader=True),
        invariant(
            held_out,
            needs=["split"],
            cases=_with_seed(plain, shuffled, shuffled.but(world_size=2), shuffled.but(num_workers=2)),
        ),
        invariant(distributed.shards, needs=["world_size"], when=_several_ranks),
        invariant(distributed.equal_steps, needs=["world_size"], when=_several_ranks),
        invariant(distributed.workers, needs=["num_workers"], when=lambda case: case.num_workers > 0),
        replace(
            invariant(
                distributed.start_methods,
                needs=["start_method", "num_workers"],
                cases=_with_seed(Case(24, 4, shuffle=True, num_workers=2, start_method="spawn")),
                shrinks=False,
            ),
            stresses_loader=True,
        ),
        replace(invariant(resuming.resume, needs=["state"], cases=_resume_cases), stresses_loader=True),
        replace(
            invariant(
                elastic_resume,
                needs=["state"],
                cases=_with_seed(even.but(shuffle=False), even, even.but(world_size=2), even.but(num_workers=2)),
                shrinks=False,
            ),
            stresses_loader=True,
        ),
        replace(
            invariant(
                resources.ownership,
                cases=_with_seed(
                    Case(4, 2), Case(4, 2, shuffle=True), Case(300, 2), long, long.but(num_workers=2, batch_size=8)
                ),
            ),
            stresses_loader=True,
        ),
        invariant(
            augmentation,
            needs=["noise"],
            cases=_with_seed(
                Case(96, 8),
                Case(96, 8, shuffle=True),
                Case(192, 8, True, world_size=2),
                Case(96, 8, True, num_workers=2),
            ),
            shrinks=False,
        ),
        replace(
            invariant(
                resources.errors,
                needs=["dataset"],
                cases=_with_seed(Case(3, 1), Case(30, 4, True), Case(30, 4, num_workers=1), Case(30, 4, num_workers=2)),
                shrinks=False,
            ),
            stresses_loader=True,
            abort_cause=Cause.WAITS_FOR_DEAD_WORKER,
        ),
        invariant(
            stream_safety,
            needs=["gpu"],
            cases=_with_seed(Case(20_000, 8, shuffle=True), Case(2**20, 2**13)),
            shrinks=False,
        ),
        replace(
            invariant(resources.leaks, cases=_with_seed(long, long.but(num_workers=2)), shrinks=False),
            stresses_loader=True,
        ),
    ]


class Registry(dict[str, Invariant]):
    """This maps the name of each built-in invariant to the invariant, in the order in which they run.

    Examples
    --------
    >>> from reader.testing import INVARIANTS
    >>> list(INVARIANTS)[:3]
    ['coverage', 'alignment', 'values']
    >>> INVARIANTS["resume"].needs
    ('state',)
    """


INVARIANTS = Registry((item.name, item) for item in _all())
