"""This module has Hypothesis strategies that generate cases, for `check` and for your own tests.

Examples
--------
>>> from hypothesis import given
>>> from reader.testing import strategies
>>> @given(strategies.cases())
... def test_window_needs_shuffle(case):
...     assert case.shuffle or case.window is None
>>> test_window_needs_shuffle()
"""

from hypothesis import strategies as st

from reader.testing.harness.case import Case
from reader.testing.harness.grids import MODES

# Small, since loaders scale a seed up and NumPy's old generator stops at 2**32.
SEEDS = 4000


@st.composite
def cases(draw: st.DrawFn, *, max_samples: int = 150, max_world_size: int = 4, max_workers: int = 0) -> Case:
    """Generate cases in which the sizes, order, mode, epoch, ranks and workers all vary.

    Parameters
    ----------
    max_samples : int, default 150
        The largest number of samples.
    max_world_size : int, default 4
        The largest number of ranks.
    max_workers : int, default 0
        The largest number of workers.

    Examples
    --------
    >>> from hypothesis import given
    >>> from reader.testing import strategies
    >>> @given(strategies.cases(max_samples=20))
    ... def test_is_small(case):
    ...     assert case.samples <= 20
    >>> test_is_small()
    """
    samples, shuffle = draw(st.integers(1, max_samples)), draw(st.booleans())
    return Case(
        samples,
        draw(st.integers(1, 8) | st.integers(1, samples + 2)),
        shuffle,
        window=draw(st.none() | st.integers(1, samples + 2)) if shuffle else None,
        seed=draw(st.integers(0, SEEDS - 1)),
        mode=draw(st.sampled_from(MODES)),
        epoch=draw(st.integers(0, 5)),
        epoch_size=draw(st.none() | st.integers(1, 2 * samples + 3)),
        world_size=draw(st.just(1) | st.integers(1, max_world_size)),
        num_workers=draw(st.integers(0, max_workers)),
    )
