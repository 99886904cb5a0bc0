"""The built-in invariants, each with what it needs and where it applies."""

from collections.abc import Callable
from typing import Any

from reader.testing.cases import Case
from reader.testing.grids import grid
from reader.testing.invariant import Invariant, invariant
from reader.testing.invariants import lifetime, randomness, ranks, resuming, samples, steps, uniformity
from reader.testing.invariants.augmentation import augmentation
from reader.testing.invariants.budget import budget
from reader.testing.invariants.stream_safety import stream_safety
from reader.testing.trial import Trial
from reader.testing.verdicts import CannotTell


def _one_rank(case: Case) -> bool:
    return case.world_size == 1


def _ranked(case: Case) -> bool:
    # With one sample, padding and reading everything twice look alike.
    return case.world_size > 1 and case.samples > 1


def _shuffled(case: Case) -> bool:
    return case.shuffle


def _fixed(*cases: Case) -> Callable[[int], list[Case]]:
    return lambda seed: [case.but(seed=seed) for case in cases]


def coverage(trial: Trial) -> None:
    if not _one_rank(trial.case):
        if "world_size" not in trial.subject.fixed:
            raise CannotTell("leaves several ranks to `shards`")
        return ranks.shards(trial)
    samples.coverage(trial)
    return randomness.dropped_samples_vary(trial)


def timeline(trial: Trial) -> None:
    if trial.has("epoch_size"):
        samples.epochs_join(trial)
    resuming.seeking(trial)


def _seeding_cases(seed: int) -> list[Case]:
    # Seed 0 is there because `seed or random` takes it for no seed.
    plain = Case(40, 4, shuffle=True, seed=seed)
    return [plain.but(seed=0), plain, plain.but(window=20), plain.but(world_size=2), plain.but(num_workers=2)]


def _reshuffle_cases(seed: int) -> list[Case]:
    plain = Case(48, 4, shuffle=True, seed=seed)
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
    statistical: dict[str, Any] = {"when": _shuffled, "shrinks": False}
    return [
        invariant(coverage),
        invariant(samples.alignment, needs=["labels"]),
        invariant(samples.values),
        invariant(steps.batch_sizes, needs=["batch_size", "rows"]),
        invariant(budget, needs=["sequences"]),
        invariant(steps.length, needs=["len"]),
        invariant(samples.order, needs=["shuffle"], when=lambda case: not case.shuffle),
        invariant(samples.window, needs=["window"], when=lambda case: case.window is not None),
        invariant(timeline, when=lambda case: _one_rank(case) and not case.num_workers),
        invariant(randomness.reshuffle, needs=["shuffle", "epochs"], cases=_reshuffle_cases, **statistical),
        invariant(randomness.seeding, needs=["seed"], cases=_seeding_cases, shrinks=False),
        invariant(
            uniformity.uniformity,
            needs=["shuffle"],
            cases=_fixed(
                Case(4, 4, shuffle=True),
                many,
                many.but(window=4),
                many.but(window=500),
                Case(10, 10, True, 6),
                many.but(world_size=2),
            ),
            **statistical,
        ),
        invariant(ranks.shards, needs=["world_size"], when=_ranked),
        invariant(ranks.equal_steps, needs=["world_size"], when=_ranked),
        invariant(ranks.workers, needs=["num_workers"], when=lambda case: case.num_workers > 0),
        invariant(resuming.resume, needs=["state"], cases=_resume_cases),
        invariant(
            lifetime.ownership,
            cases=_fixed(
                Case(4, 2), Case(4, 2, shuffle=True), Case(300, 2), long, long.but(num_workers=2, batch_size=8)
            ),
        ),
        invariant(
            augmentation,
            needs=["noise"],
            cases=_fixed(
                Case(96, 8),
                Case(96, 8, shuffle=True),
                Case(192, 8, True, world_size=2),
                Case(96, 8, True, num_workers=2),
            ),
            shrinks=False,
        ),
        invariant(
            lifetime.errors,
            needs=["dataset"],
            cases=_fixed(Case(3, 1), Case(30, 4, True), Case(30, 4, num_workers=1), Case(30, 4, num_workers=2)),
            shrinks=False,
        ),
        invariant(
            stream_safety, needs=["gpu"], cases=_fixed(Case(20_000, 8, shuffle=True), Case(2**20, 2**13)), shrinks=False
        ),
        invariant(lifetime.leaks, cases=_fixed(long, long.but(num_workers=2)), shrinks=False),
    ]


INVARIANTS = {item.name: item for item in _all()}
