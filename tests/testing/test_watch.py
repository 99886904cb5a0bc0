"""`watch` and its command, on our reader and on plain iterables."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from reader import DataReader, FactoryError, sources
from reader.cli import app
from reader.testing import watch
from reader.testing.watch import watcher

ROWS = np.random.default_rng(0).random((200, 3))
SOURCE = sources.arrays(features=ROWS, labels=np.arange(200) % 4)


def read(loader, epochs=1):
    return [minibatch for _ in range(epochs) for minibatch in loader]


def test_minibatches_and_state_are_unchanged():
    plain, watched = DataReader(SOURCE, 16), watch(DataReader(SOURCE, 16))
    for reader in (plain, watched):
        for _ in reader:
            break
    assert (watched.epoch, len(watched), watched.state_dict()) == (plain.epoch, len(plain), plain.state_dict())
    assert all(
        np.array_equal(a["features"], b["features"]) for a, b in zip(read(plain, 2), read(watched, 2), strict=True)
    )
    report = watched.report()
    assert (report.ok, report.unknown, report.loaders[0].passes) == (True, [], 2)
    assert watched.report() is report


@pytest.mark.parametrize(("epochs", "problems"), [([0, 1, 2], []), ([0, 0, 0], ["order"]), ([0, 0, 1], [])])
def test_a_loop_in_cntks_style(epochs, problems):
    reader = DataReader(SOURCE)
    watched = watch(reader)
    for epoch in epochs:
        reader.StartMinibatchLoop(16, epoch)
        while reader.GetMinibatch():
            pass
    assert watched.report().problems == problems


@pytest.mark.parametrize(("start", "problems"), [(150, []), (149, ["validation"])])
def test_any_iterable_is_watched_through_the_result(start, problems):
    watched = watch(np.split(ROWS[:150], 15), validation=[ROWS[start:]])
    read(watched, 2), read(watched.validation)
    report = watched.report()
    assert (report.problems, report.unknown) == (problems, ["order"])


def test_a_block_prints_the_report_and_takes_the_hooks_away(capsys):
    before = DataReader.__iter__
    with watch(reader := DataReader(SOURCE, 16)):
        read(reader, 2)
    assert "The loops waited for data" in capsys.readouterr().err
    assert DataReader.__iter__ is before


def test_nothing_read_is_not_ok():
    assert not watch(DataReader(SOURCE, 16)).report().ok
    with pytest.raises(FactoryError, match="not a function"):
        watch(read)


def test_a_minibatch_that_cannot_be_read_does_not_stop_the_loop():
    class Secret:
        shape = (4,)

    watched = watch([{"x": Secret()}] * 3)
    assert len(read(watched, 2)) == 6
    assert watched.report().unknown == ["order"]


def test_memory_stops_growing(monkeypatch, tmp_path):
    monkeypatch.setattr(watcher, "ROWS_PER_PASS", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    watched = watch([np.arange(100)] * 500)
    tracemalloc.start()
    for _ in range(10):
        read(watched), next(iter(watched))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000  # The hashes of one whole pass would take 800 kB.
    assert (watched.report().loaders[0].passes, list(tmp_path.iterdir())) == (10, [])


SCRIPT = """
import sys
assert __name__ == "__main__" and "numpy" not in sys.modules and sys.argv[1:] == ["--help", "--json"]
from reader import DataReader, sources
data = sources.arrays(features=range(100))
held = sources.split(data, [80, 20])[1]
reader = DataReader(data, 10)
for epoch in range(2):
    list(reader)
    list(DataReader(held, 10, shuffle=False))
print("trained")
"""


def test_the_command_finds_a_leak(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "reader", "watch", "--json", "report.json", "train.py", "--help", "--json"]
    environment = {**os.environ, "TMPDIR": str(scratch), "PYTHONPATH": str(Path(__file__).parents[2])}
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert (run.returncode, run.stdout) == (1, "trained\n"), run.stderr
    assert "Training at train.py:9: DataReader" in run.stderr
    assert json.loads((tmp_path / "report.json").read_text())["problems"] == ["validation"]
    assert list(scratch.iterdir()) == []


def test_a_failing_script_keeps_its_exit_status():
    result = CliRunner().invoke(app, ["watch", "-c", "raise SystemExit(7)"])
    assert (result.exit_code, "The script exited with 7" in result.output) == (7, True)


def test_the_command_keeps_the_users_sitecustomize_and_says_that_it_saw_nothing(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.is_customized = True")
    (tmp_path / "job.py").write_text("import sys; assert sys.is_customized")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = CliRunner().invoke(app, ["watch", "-m", "job"])
    assert (result.exit_code, result.output.strip()) == (0, "No loader was seen to be read, so nothing was checked.")


@pytest.mark.parametrize("arguments", [["absent.py"], ["--json", "absent/report.json", __file__]])
def test_a_wrong_argument_stops_the_command_before_the_script(arguments):
    result = CliRunner().invoke(app, ["watch", *arguments])
    assert (result.exit_code, "absent" in result.output) == (2, True)
