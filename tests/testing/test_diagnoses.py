"""A diagnosis follows from what happened, whatever words the user's paths, errors or states hold."""

import json
import os
import threading

import numpy as np
import pytest

from fixtures import sound
from fixtures.broken import cutting, lifetimes, resuming
from reader.testing import Case, Violation, audit, check, invariant
from reader.testing.harness.causes import Cause
from reader.testing.harness.defects import DefectKind

MISLEADING = "made no progress, restored, and kept in memory while the loader went on FAILED  skipped: unknown"


def raise_misleading_error():
    raise RuntimeError(MISLEADING)


def factory_in_a_misleading_file(statement):
    """The message of a hang or a crash quotes the path of the loader's file."""
    scope = {"os": os, "threading": threading, "raise_misleading_error": raise_misleading_error}
    exec(
        compile(f"def make(features):\n    yield features\n    {statement}", f"/{MISLEADING}/loader.py", "exec"), scope
    )
    return scope["make"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("os.abort()", Cause.CRASH),
        ("threading.Event().wait()", Cause.HANG),
        ("raise_misleading_error()", Cause.LOADER_RAISED),
    ],
    ids=["crash", "hang", "error"],
)
def test_crashes_hangs_and_errors_are_told_apart(statement, cause):
    report = check(factory_in_a_misleading_file(statement), only=["coverage"], timeout=0.5, isolate=True)
    finding = report["coverage"].finding
    assert MISLEADING in finding.what
    assert finding.cause is cause


def test_a_hang_after_a_failed_read_has_its_own_cause():
    finding = check(lifetimes.waits_for_a_dead_worker, only=["errors"], timeout=1)["errors"].finding
    assert finding.cause is Cause.WAITS_FOR_DEAD_WORKER


@pytest.mark.parametrize(
    ("loader", "cause", "words"),
    [
        (resuming.HandsOutItsLiveState, Cause.STATE_NOT_COPIED, "kept in memory"),
        (resuming.CountsFromTheLastRestore, Cause.STATE_FORGETS_RESTORE, "restored, and again"),
        (resuming.CountsWhatItPrefetched, Cause.STATE_COUNTS_PREFETCHED, "the restored loader gives"),
        (resuming.ForgetsItsAugmentation, Cause.AUGMENTATION_NOT_SAVED, "other augmentation draws"),
    ],
)
def test_each_fault_in_resuming_has_its_own_cause(loader, cause, words):
    finding = check(type(MISLEADING, (loader,), {}), only=["resume"])["resume"].finding
    assert finding.cause is cause
    assert words in finding.what


def test_a_users_cause_stays_their_own_text():
    def always_fails(trial):
        raise Violation(MISLEADING, MISLEADING)

    finding = check(sound.slices, only=["always_fails"], extra=[always_fails])["always_fails"].finding
    assert (finding.cause, finding.kind, finding.breakdown) == (MISLEADING, MISLEADING, False)


def test_a_cause_is_plain_text_in_json():
    report = json.loads(json.dumps(check(cutting.pads_the_tail, only=["coverage"]).to_dict()))
    assert report["invariants"]["coverage"]["finding"]["cause"] == "the last minibatch is padded with repeats."


def test_report_lines_carry_their_status():
    def remarks(trial):
        trial.note(MISLEADING)

    report = check(cutting.pads_the_tail, only=["coverage", "shards", "remarks"], extra=[remarks], effort="quick")
    lines = report.lines()
    assert [line.status for line in lines if line.status] == ["failed", "skipped", "passed", "failed"]
    assert [line.status for line in lines if MISLEADING in line.text] == [None]
    assert "\n".join(line.text for line in lines) == str(report)


def test_equal_defects_compare_equal_even_with_nan():
    @invariant
    def repeatable(trial):
        first, second = (trial.read(1)[0][0].value_defect for _ in range(2))
        assert first.kind is DefectKind.WRONG_FEATURES
        assert first == second

    def make(features, labels):
        yield features * np.nan, labels

    assert check(make, only=["repeatable"], extra=[repeatable], case=Case(3, 3)).passed == ["repeatable"]


def test_an_audit_is_not_swayed_by_the_text_of_rows():
    result = audit([{"text": [f"{MISLEADING} padded augmented {i}"]} for i in range(20)], shuffled=False)
    assert (result.problems, result.unknown) == ([], ["class_mix"])
