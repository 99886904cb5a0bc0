"""This module defines `Invariant`, and the decorator that makes one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, overload

from reader.support.arguments import one_of
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.trial import Trial

InvariantFunction = Callable[[Trial], None]
Need = Literal[
    "batch_size",
    "shuffle",
    "window",
    "seed",
    "mode",
    "epoch",
    "epoch_size",
    "epochs",
    "world_size",
    "num_workers",
    "dtype",
    "device",
    "files",
    "split",
    "start_method",
    "dataset",
    "sequences",
    "rows",
    "labels",
    "gpu",
    "len",
    "state",
    "noise",
]
NEEDS = {
    "batch_size": "a batch_size or minibatch_size parameter",
    "shuffle": "a shuffle parameter",
    "window": "a window parameter",
    "seed": "a seed parameter",
    "mode": "a drop_last or minibatch_mode parameter",
    "epoch": "an epoch parameter",
    "epoch_size": "an epoch_size parameter",
    "epochs": "an epoch parameter, before_epoch, or a loader that can be iterated again",
    "world_size": "rank and world_size parameters",
    "num_workers": "a num_workers parameter",
    "dtype": "a dtype parameter",
    "device": "a device parameter",
    "files": "a files parameter",
    "split": "a split parameter",
    "start_method": "a start_method parameter",
    "dataset": "a dataset parameter",
    "sequences": "a sequences parameter",
    "rows": "a size that counts rows; for a budget of time steps there is `budget`",
    "labels": "a labels parameter",
    "gpu": "minibatches on a GPU, as CuPy arrays or PyTorch tensors (with a device parameter, fix it to 'cuda')",
    "len": "a loader with a len",
    "state": "a loader with state_dict and load_state_dict",
    "noise": "a third item or a noise key in each minibatch, with a random draw for each row",
}


@dataclass(frozen=True)
class Invariant:
    """An invariant is a checking function, with the loaders and cases to which it applies."""

    name: str
    function: InvariantFunction
    needs: tuple[str, ...]
    when: Callable[[Case], bool]
    cases: Callable[[int], Iterable[Case]] | None
    shrinks: bool
    stresses_loader: bool = False
    """This is true if the invariant does more than read epochs, so that a hang in it need not affect the others."""
    abort_cause: Cause | None = None
    """If set, this is the diagnosis for a loader that hangs or crashes under this invariant."""

    def __call__(self, trial: Trial) -> None:
        self.function(trial)


@overload
def invariant(
    function: InvariantFunction,
    *,
    needs: Iterable[Need] = ...,
    when: Callable[[Case], bool] = ...,
    cases: Callable[[int], Iterable[Case]] | None = ...,
    shrinks: bool = ...,
) -> Invariant: ...
@overload
def invariant(
    function: None = None,
    *,
    needs: Iterable[Need] = ...,
    when: Callable[[Case], bool] = ...,
    cases: Callable[[int], Iterable[Case]] | None = ...,
    shrinks: bool = ...,
) -> Callable[[InvariantFunction], Invariant]: ...
def invariant(
    function: InvariantFunction | None = None,
    *,
    needs: Iterable[Need] = (),
    when: Callable[[Case], bool] = lambda case: True,
    cases: Callable[[int], Iterable[Case]] | None = None,
    shrinks: bool = True,
) -> Invariant | Callable[[InvariantFunction], Invariant]:
    """Make an invariant from a function that takes a `Trial` and raises `Violation` or `AssertionError`.

    Parameters
    ----------
    function : callable, optional
        The function, whose name becomes the invariant's. Leave it out to get a decorator.
    needs : iterable of str, optional
        The capabilities without which the invariant is skipped, such as "shuffle", "len" or "state".
    when : callable, optional
        A function that takes a `Case` and returns whether the invariant applies to it.
    cases : callable, optional
        A function that takes a seed and returns the cases to run, in place of the grid and Hypothesis.
    shrinks : bool, default True
        Whether to look for a smaller failing case. Turn it off for a statistical test, since every further try is
        another chance of a false alarm.

    Returns
    -------
    Invariant or callable
        The invariant to pass to `check` in `extra`, or a decorator that makes one.

    Examples
    --------
    >>> from reader.testing import check, invariant
    >>> def make(features, labels):
    ...     yield features, labels
    >>> @invariant(needs=["labels"], when=lambda case: not case.shuffle)
    ... def starts_at_zero(trial):
    ...     assert trial.epochs[0][0].ids[0] == 0
    >>> check(make, only=["starts_at_zero"], extra=[starts_at_zero], effort="quick").passed
    ['starts_at_zero']
    """
    needed = tuple(one_of("needs", need, NEEDS) for need in needs)

    def decorate(function: InvariantFunction) -> Invariant:
        return Invariant(function.__name__, function, needed, when, cases, shrinks)

    return decorate if function is None else decorate(function)
