"""This module plots the order of samples, in which a window or a weak shuffle is easy to see."""

import os
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from reader.errors import ReaderError
from reader.support.extras import from_extra
from reader.testing.audit.report import Audit
from reader.testing.common.loaders import Factory
from reader.testing.harness.case import Case
from reader.testing.harness.factory import LoaderFactory
from reader.testing.harness.probe import probe
from reader.testing.harness.trace import Ids
from reader.testing.harness.trial import Trial
from reader.testing.harness.violations import Violation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_POINTS = 50_000
_DEFAULT_CASE = Case(2000, 50, shuffle=True)


def plot(
    subject: Factory | Audit, path: str | os.PathLike[str] | IO[bytes] | None = None, *, case: Case = _DEFAULT_CASE
) -> "Figure":
    """Plot each sample's id against its position, and how often each sample is served.

    This needs the `plot` extra.

    Parameters
    ----------
    subject : callable or Audit
        A factory, or the result of `audit`, whose samples are numbered in order of first appearance.
    path : str, path or binary file, optional
        Where to save the figure.
    case : Case, optional
        The settings with which a factory is read. The default is 2,000 shuffled samples in minibatches of 50.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with one panel for the order and one for the counts.

    Examples
    --------
    >>> from reader.testing import Case, plot
    >>> def make(features, labels):
    ...     yield features, labels
    >>> len(plot(make, case=Case(100, 10)).axes)
    2
    """
    figures, ticks = from_extra("matplotlib.figure", "plot"), from_extra("matplotlib.ticker", "plot")
    epochs, samples = _audit_ids(subject) if isinstance(subject, Audit) else _factory_ids(subject, case)
    figure: Figure = figures.Figure(figsize=(11, 4), layout="constrained")
    order, visits = figure.subplots(1, 2, width_ratios=(2, 1))
    start, stride = 0, 1 + sum(len(ids) for ranks in epochs for ids in ranks) // _MAX_POINTS
    for ranks in epochs:
        for rank, ids in enumerate(ranks):
            positions = start + np.arange(len(ids)) * len(ranks) + rank
            label = f"rank {rank}" if not start and len(ranks) > 1 else None
            order.plot(
                positions[::stride],
                ids[::stride],
                ".",
                markersize=2 if samples > 200 else 6,
                color=f"C{rank}",
                label=label,
            )
        start += max(map(len, ranks)) * len(ranks)
        order.axvline(start - 0.5, color="grey", linewidth=0.8)
    if len(epochs[0]) > 1:
        order.legend(markerscale=3)
    axis_label = "sample, by first appearance" if isinstance(subject, Audit) else "sample id"
    order.set(title="Order, with a line at each epoch's end", xlabel="position", ylabel=axis_label)
    served = np.concatenate([ids for ranks in epochs for ids in ranks])
    counts = np.bincount(served[served >= 0], minlength=samples)
    visits.plot(counts, ".", markersize=3)
    visits.set(
        title=f"Visits in {len(epochs)} epoch(s)", xlabel=axis_label, ylabel="visits", ylim=(-0.3, counts.max() + 1)
    )
    visits.yaxis.set_major_locator(ticks.MaxNLocator(integer=True))
    if path is not None:
        figure.savefig(path, dpi=100)
    return figure


def _factory_ids(make: Factory, case: Case) -> tuple[list[list[Ids]], int]:
    with tempfile.TemporaryDirectory() as folder:
        factory = LoaderFactory(make, Path(folder), {})
        probe(factory)
        try:
            return [
                [record.ids for record in ranks] for ranks in Trial(factory, factory.adapt(case)).epochs
            ], case.samples
        except Violation as violation:
            raise ReaderError(f"There is nothing to draw. {violation}") from violation


def _audit_ids(audit: Audit) -> tuple[list[list[Ids]], int]:
    numbers: dict[int, int] = {}
    epochs = [
        [
            np.array([numbers.setdefault(row, len(numbers)) for row in record.rows.tolist()], np.int64)
            for record in ranks
        ]
        for ranks in audit.epochs
    ]
    return epochs, len(numbers)
