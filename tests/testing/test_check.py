"""Options, reports, and loaders that misbehave."""

import ctypes
import functools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import find, settings
from typer.testing import CliRunner

from fixtures import sound
from fixtures.broken import cutting, shuffles
from reader import ArgumentError, FactoryError
from reader.cli import app
from reader.testing import Case, Violation, check, grid, invariant, plot, strategies

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def test_a_failure_shows_the_smallest_case_its_ids_and_a_cause():
    report = check(cutting.pads_the_tail, only=["coverage", "shards"])
    finding = report["coverage"].finding
    assert (report.ok, bool(report), report.failed, report.passed) == (False, False, ["coverage"], [])
    assert (finding.case.samples, finding.case.batch_size, finding.repeated) == (1, 2, (0,))
    for part in ("Case(samples=1, batch_size=2)", "Repeated ids: [0]", "padded", "skipped: needs rank and world_size"):
        assert part in str(report)


def test_a_large_failure_is_shrunk_to_its_edge():
    finding = check(cutting.loses_a_row_of_each_chunk, only=["coverage"])["coverage"].finding
    assert (finding.case.samples, finding.missing) == (1024, (1023,))


def test_one_fault_fails_one_invariant():
    assert check(shuffles.ignores_the_seed).failed == ["seeding"]
    assert check(shuffles.reseeds_alike_in_each_pass).failed == ["reshuffle"]
    assert check(shuffles.darknet_swaps_with_any_position).failed == ["uniformity"]


def test_the_script_reproduces_a_closure_in_a_script_with_no_guard(tmp_path):
    (tmp_path / "train.py").write_text(
        "import numpy as xp\n"
        "from reader.testing import check\n"
        "def bounds(count, size):\n"
        "    return xp.arange(0, count - size + 1, size)\n"
        "def outer(step):\n"
        "    def make(features, labels, batch_size):\n"
        "        for s in bounds(len(labels), batch_size):\n"
        "            yield features[s:s + batch_size:step], labels[s:s + batch_size]\n"
        "    return make\n"
        "open('again.py', 'w').write(check(outer(1), only=['coverage'])['coverage'].script)\n"
    )
    assert python("train.py", cwd=tmp_path).returncode == 0
    (tmp_path / "train.py").unlink()
    assert "FAILED coverage" in python("again.py", cwd=tmp_path).stderr


def test_the_script_imports_a_factory_that_can_be(tmp_path):
    script = check(cutting.ignores_drop_last, only=["batch_sizes"])["batch_sizes"].script
    assert "from fixtures.broken.cutting import ignores_drop_last as make" in script
    assert "FAILED batch_sizes" in python("-c", script, cwd=tmp_path).stderr


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("mishap", "isolate", "message"),
    [
        (lambda: 1 / 0, True, "ZeroDivisionError"),
        (lambda: sys.exit(0), False, "SystemExit"),
        (lambda: os._exit(0), True, "status 0"),
        (lambda: ctypes.string_at(0), True, "SIGSEGV at .*test_check.py"),
        (threading.Event().wait, True, "no progress for 1 s at .*test_check.py"),
        (spin, False, "no progress for 1 s at .*test_check.py"),
    ],
)
def test_a_hang_or_a_crash_is_a_failure(mishap, isolate, message):
    def make(features, labels, batch_size):
        yield from sound.slices(features, labels, batch_size)
        if len(labels) == 5:
            mishap()

    report = check(make, only=["coverage", "values", "leaks"], timeout=1, isolate=isolate)
    assert (report.failed, report.passed) == (["coverage"], ["values", "leaks"])
    assert report["coverage"].finding.case.samples == 5
    with pytest.raises(AssertionError, match=message):
        raise AssertionError(report["coverage"].finding.what)


def test_a_loader_that_never_starts_passes_nothing():
    report = check(lambda features: threading.Event().wait(), timeout=0.1)
    assert (report.failed, report.passed) == (["coverage"], [])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        ([1, 2], "use audit"),
        (lambda features, batchsize: [], "Did you mean 'batch_size'"),
        (lambda batch_size: [], "takes no data"),
        (lambda features, rank: [], "world_size"),
        (lambda features, labels: None, "returned a NoneType"),
        (lambda features, labels: [features], "a minibatch is a ndarray"),
        (lambda features, labels: [{"x": features, "y": labels}], r"keys \['x', 'y'\]"),
    ],
)
def test_a_wrong_factory_is_shown_the_right_form(make, message):
    with pytest.raises(FactoryError, match=f"(?s){message}.*def make"):
        check(make)


@pytest.mark.parametrize(
    "options",
    [{"only": ["covrage"]}, {"effort": "huge"}, {"expected_failures": {"order": ""}}, {"only": []}, {"timeout": 0}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(ArgumentError):
        check(sound.slices, **options)


def test_expected_failures():
    expected = {"coverage": "pads on purpose", "values": "once cast"}
    report = check(cutting.pads_the_tail, only=list(expected), expected_failures=expected)
    assert (report.ok, report.expected_failures, report.unexpected_passes) == (True, ["coverage"], ["values"])
    assert "PASSED UNEXPECTEDLY" in str(report)


def test_a_fixed_knob_is_respected():
    report = check(functools.partial(sound.plain, shuffle=False, drop_last=True), effort="quick")
    assert report.ok, report
    assert "shuffle=False" in report["uniformity"].reason


@pytest.mark.parametrize(
    "fixed", [{"minibatch_mode": "drop"}, {"window": 7}, {"window": 100}, {"world_size": 2}], ids=str
)
@pytest.mark.slow
@pytest.mark.long
def test_fixing_any_knob_raises_no_alarm(fixed):
    report = check(sound.ours, fixed=fixed, effort="quick", only=["coverage", "reshuffle", "uniformity", "window"])
    assert (report.ok, "coverage" in report.passed) == (True, True), report


def test_users_invariants():
    def even_minibatches(trial):
        assert all(size % 2 == 0 for size in trial.epochs[0][0].sizes)

    @invariant(needs=["shuffle"], when=lambda case: case.samples > 2)
    def starts_at_zero(trial):
        if any(ranks[0].ids[:1].any() for ranks in trial.read(20)):
            raise Violation("It starts elsewhere.", "it shuffles.")

    options = {"extra": [even_minibatches, starts_at_zero], "only": ["even_minibatches", "starts_at_zero"]}
    assert check(sound.slices, **options).skipped == ["starts_at_zero"]
    report = check(sound.plain, **options)
    assert [outcome.finding.case.samples for outcome in report.outcomes] == [1, 3]


def test_the_grid_and_the_strategies_are_public():
    assert len(grid([3, 4], [1, 2], window=[None, 2], mode=["partial"])) == 12
    rare = find(
        strategies.cases(),
        lambda case: case.window and case.world_size > 2 and (case.epoch_size or 0) > case.samples,
        settings=settings(max_examples=2000, derandomize=True, database=None),
    )
    assert (rare.samples, rare.window, rare.world_size, rare.epoch_size) == (1, 1, 3, 2)


def test_the_pytest_decorator(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "from reader.testing import invariant_tests\n"
        "@invariant_tests(only=['coverage', 'values', 'order', 'batch_sizes'],\n"
        "                 expected_failures={'batch_sizes': 'one piece'})\n"
        "def test_loader(features, labels, batch_size):\n"
        "    yield features[:50], labels[:50]\n"
        "class TestMore:\n"
        "    @invariant_tests(only=['values'])\n"
        "    def test_method(self, features):\n"
        "        yield features\n"
    )
    output = python("-m", "pytest", "-v", "-p", "no:cacheprovider", cwd=tmp_path).stdout
    for name, result in {"coverage": "FAILED", "values": "PASSED", "order": "SKIPPED", "batch_sizes": "XFAIL"}.items():
        assert f"test_loader[{name}] {result}" in output
    assert "test_method[values] PASSED" in output
    assert "Missing ids: [50]" in output


def test_the_command(write):
    def command(*arguments):
        return CliRunner().invoke(app, ["check", *map(str, arguments)])

    assert command(ROOT / "examples/plain_generator.py:make", "--effort", "quick").exit_code == 0
    noisy = write(
        "print('hello')\ndef make(features, labels):\n    print('hi')\n    yield features[1:], labels[1:]", "noisy.py"
    )
    result = command(f"{noisy}:make", "--only", "coverage,values", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["failed"], report["passed"]) == (1, ["coverage"], ["values"])
    assert report["invariants"]["coverage"]["finding"]["missing"] == [0]
    assert command(noisy, "--only", "coverage", "--expect", "coverage=skips a header").exit_code == 0
    result = command(f"{noisy}:mkae")
    assert (result.exit_code, "Did you mean 'make'" in result.stderr) == (2, True)


def test_the_picture_shows_a_window(tmp_path):
    figure = plot(sound.ours, tmp_path / "order.png", case=Case(100, 10, shuffle=True, window=20))
    positions, ids = figure.axes[0].lines[0].get_data()
    assert (positions // 20).tolist() == (ids // 20).tolist()
    assert figure.axes[1].lines[0].get_ydata().tolist() == [3] * 100
    assert (tmp_path / "order.png").read_bytes().startswith(b"\x89PNG")


def test_the_framework_imports_none_of_the_timeline():
    code = "import sys, reader.testing, reader.testing.parameter_sweep; sys.exit('reader.timeline' in sys.modules)"
    assert python("-c", code, cwd=ROOT).returncode == 0


def test_tracing_works_after_a_blocked_loader_is_given_up(tmp_path):
    script = (
        "import faulthandler, sys, threading; from reader.testing import check\n"
        "check(lambda features: threading.Event().wait(), timeout=0.1, isolate=False)\n"
        "faulthandler.dump_traceback_later(20, exit=True); sys.settrace(lambda *_: None); (lambda: print('on'))()"
    )
    assert python("-c", script, cwd=tmp_path).stdout == "on\n"
