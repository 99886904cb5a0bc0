"""Each fault is caught by its own invariant, and sound loaders pass."""

import numpy as np
import pytest

from fixtures import sound
from fixtures.broken import BROKEN
from reader.testing import INVARIANTS, check
from reader.testing.invariants import uniformity

# tests/gpu has the specimens for the other.
ON_THE_HOST = [name for name in INVARIANTS if name != "stream_safety"]


def name_of(make):
    return make.__name__


def test_every_invariant_has_a_broken_reader():
    assert set(BROKEN.values()) == set(ON_THE_HOST)
    assert len(BROKEN) >= 30


@pytest.mark.parametrize("make", BROKEN, ids=name_of)
@pytest.mark.slow
def test_the_right_invariant_catches_it(make):
    name = BROKEN[make]
    findings = check(make, only=[name], timeout=2)[name].findings
    assert findings
    assert all(finding.cause for finding in findings)
    # Otherwise the specimen is merely buggy.
    is_caught = any(not finding.breakdown for finding in findings)
    assert is_caught or make.__name__ in ("never_ends", "waits_for_a_dead_worker"), findings


@pytest.mark.parametrize("make", sound.GENERATORS + sound.OURS[2:], ids=name_of)
@pytest.mark.slow
def test_a_sound_loader_passes(make):
    report = check(make)
    assert report.ok, report
    assert {"coverage", "values", "ownership", "leaks"} <= set(report.passed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "lacks"), [(sound.OURS[0], ()), (sound.OURS[1], ("second_pass",))], ids=["for", "CNTK"]
)
def test_our_reader_passes_all_that_its_factory_allows(make, lacks):
    report, skipped = check(make), ("budget", "held_out", "start_methods", *lacks)
    assert report.passed == [name for name in ON_THE_HOST if name not in skipped], report


@pytest.mark.slow
@pytest.mark.long
def test_our_reader_passes_on_sequences():
    report = check(sound.ours_on_sequences)
    skipped = ["batch_sizes", "held_out", "start_methods", "augmentation", "errors", "stream_safety"]
    assert (report.failed, report.skipped) == ([], skipped), report


@pytest.mark.parametrize(("draws", "cells"), [(480, 24), (12 * 3000, 3000)])
def test_the_smallest_counts_keep_the_false_alarm_rate(draws, cells):
    random, runs = np.random.default_rng(0), 12_000_000 // cells
    fair = np.full(cells, 1 / cells)
    assert not uniformity.is_nonuniform(random.multinomial(draws, fair, runs), cells - 1).any()
    half = np.where(np.arange(cells) % 2, 0, 2 / cells)
    assert uniformity.is_nonuniform(random.multinomial(draws, half, 100), cells - 1).all()
