"""This module lists the predefined cases: an exhaustive small grid, a few large ones, and some with workers."""

import itertools
from collections.abc import Iterator, Sequence

from reader.testing.harness.case import Case, Mode

MODES: tuple[Mode, ...] = ("partial", "drop", "full")


def grid(
    samples: Sequence[int] = range(1, 8),
    batch_size: Sequence[int] = range(1, 5),
    *,
    shuffle: Sequence[bool] = (False, True),
    mode: Sequence[Mode] = MODES,
    window: Sequence[int | None] = (None,),
    epoch: Sequence[int] = (0,),
    epoch_size: Sequence[int | None] = (None,),
    world_size: Sequence[int] = (1,),
    num_workers: Sequence[int] = (0,),
    seed: Sequence[int] = (0,),
    files: Sequence[int | None] = (None,),
) -> list[Case]:
    """List a case for every combination of the given values, with the simplest first.

    Each parameter holds the values to try for the field of `Case` with the same name.

    Parameters
    ----------
    samples, batch_size : sequence of int
        The sizes of the data and of a minibatch. By default they run from 1 to 7 and from 1 to 4.
    shuffle : sequence of bool
        Whether to shuffle. By default both values are tried.
    mode : sequence of {"partial", "drop", "full"}
        The minibatch modes. By default all three are tried.
    window, epoch_size : sequence of int or None
        The sizes of a shuffle window and of an epoch. A window is combined only with ``shuffle=True``.
    epoch, world_size, num_workers, seed : sequence of int
        The first epochs, the numbers of ranks and workers, and the seeds.
    files : sequence of int or None
        The numbers of files.

    Returns
    -------
    list of Case
        The cases, for example for `pytest.mark.parametrize`.

    Examples
    --------
    >>> from reader.testing import grid
    >>> grid([5], [2, 3], shuffle=[False], mode=["partial"])
    [Case(samples=5, batch_size=2), Case(samples=5, batch_size=3)]
    """
    axes = samples, batch_size, shuffle, window, seed, mode, epoch, epoch_size, world_size, num_workers
    cases = (Case(*values, files=count) for values in itertools.product(*axes) for count in files)
    return sorted((case for case in cases if case.shuffle or case.window is None), key=lambda case: case.complexity)


def small_cases(capabilities: set[str], seed: int, *, full_product: bool) -> Iterator[Case]:
    """Yield the core grid with each further setting in turn, or with all at once if `full_product` is set."""
    extra_axes: dict[str, tuple[int | None, ...]] = {
        "window": (None, 2, 3),
        "epoch": (0, 2),
        "epoch_size": (None, 2, 5, 9),
        "world_size": (1, 2, 3),
        "files": (None, 1, 2, 3),
    }
    extra_axes = {name: values for name, values in extra_axes.items() if name in capabilities}
    modes = MODES if "mode" in capabilities else MODES[:1]
    for axes in (
        [extra_axes] if full_product or not extra_axes else [{name: values} for name, values in extra_axes.items()]
    ):
        yield from grid(seed=(seed,), mode=modes, **axes)  # type: ignore[arg-type]


def required_cases(seed: int) -> list[Case]:
    """Return the cases that run at any effort. The large ones exceed common buffer sizes."""
    cases = [
        *grid([10, 12], [4], seed=[seed]),
        *grid([10], [2, 3], world_size=[2, 3], mode=MODES[:2], seed=[seed]),
        *grid([10], [3], epoch_size=[7, 23], epoch=[0, 1], seed=[seed]),
        *grid([10], [4], shuffle=[True], window=[4, 5], epoch_size=[None, 4], mode=["partial", "full"], seed=[seed]),
        Case(24, 8, shuffle=True, seed=seed, window=3),
        Case(10, 3, epoch_size=16, world_size=2),
        Case(11, 2, shuffle=True, seed=seed, world_size=4, epoch=1),
        Case(2, 1, world_size=3),
        Case(19, 2, world_size=8),
        Case(1031, 50),
        Case(2049, 64, shuffle=True, seed=seed),
        Case(1200, 64, shuffle=True, seed=seed, window=300, epoch_size=1000),
        Case(1033, 32, shuffle=True, seed=seed, mode="drop", world_size=2),
        Case(4099, 128, shuffle=True, seed=seed),
        Case(2**16 + 100, 4096, shuffle=True, seed=seed),
        Case(4, 2, num_workers=2),
        Case(11, 2, num_workers=2),
        Case(11, 2, num_workers=2, epoch_size=6),
        Case(11, 2, num_workers=2, files=3),
        Case(10, 2, world_size=2, files=3),
        Case(10, 4, shuffle=True, seed=seed, mode="drop", files=1),
        Case(12, 4, duplicates=True),
        Case(30, 4, shuffle=True, seed=seed, duplicates=True),
        Case(30, 4, shuffle=True, seed=seed, mode="drop", duplicates=True),
        Case(11, 3, num_workers=1, shuffle=True, seed=seed),
        Case(29, 2, num_workers=3, shuffle=True, seed=seed, mode="drop"),
        Case(2, 1, num_workers=3),
        Case(17, 5, num_workers=2, shuffle=True, seed=seed),
        Case(10, 2, num_workers=2, shuffle=True, seed=seed, world_size=2),
    ]
    return sorted(cases, key=lambda case: case.complexity)
