import json

import numpy as np
import pytest
from typer.testing import CliRunner

from reader import DataReader, sources
from reader.batching.schedule import Schedule
from reader.cli import app
from reader.order import Sequential, Shuffle
from reader.serving.pipeline import Pipeline
from tests.support import everything

SMALL = ["--epoch-size", "1024,all", "--minibatch-size", "128", "--randomize", "none,1000", "--start-epoch", "1"]


def sweep(*arguments):
    return CliRunner().invoke(app, ["sweep", *map(str, arguments)])


@pytest.mark.slow
def test_real_mnist_as_idx_and_as_text(shared, tmp_path):
    rows = everything(sources.idx(*sorted((shared / "mnist").iterdir())))
    np.savetxt(tmp_path / "mnist.txt", np.c_[rows["labels"], rows["features"].reshape(-1, 784)], "%d")
    for arguments in ([shared / "mnist/t10k-images-idx3-ubyte.gz"], [tmp_path / "mnist.txt", "--label", 0]):
        result = sweep(*arguments)
        assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "150 of 150 combinations passed")


def test_json_on_generated_data_in_every_mode():
    report = json.loads(sweep(*SMALL, "--mode", "partial,full,drop", "--json").stdout)
    assert (report["ok"], report["passed"], report["run"]) == (True, 12, 12)
    assert report["results"][0]["samples"] == 30 * 1024


@pytest.mark.parametrize(
    "arguments",
    [
        ["--label", "kind", "--mode", "full"],
        ["--config", "reader=[labelPosition=Last;minibatchMode=Full"],
        ["--config", "precision=double;reader=[x=[dim=2];y=[start=2;labelType=regression]]"],
    ],
)
def test_a_small_table(fixtures, arguments):
    result = sweep(fixtures / "tables/flowers.csv", *SMALL, *arguments)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "4 of 4 combinations passed")


def spoil_stream(name):
    def finish(real, *arguments):
        minibatches = real(*arguments)
        minibatches[-1][name][-1, 0] += 1
        return minibatches

    return Pipeline, "_finish", finish


FAULTS = {
    "coverage": (Shuffle, "ids", lambda real, order, positions: real(order, positions) // 2 * 2),
    "order": (Sequential, "ids", lambda real, order, positions: real(order, positions) ^ 1),
    "window": (Shuffle, "ids", lambda real, order, positions: real(Shuffle(order.samples, 0), positions)),
    "reshuffle": (Shuffle, "ids", lambda real, order, positions: real(order, positions % order.samples)),
    "batch_sizes": (Schedule, "__init__", lambda real, self, n, e, size, mode: real(self, n, e, size - 1, mode)),
    "timeline": (Schedule, "__init__", lambda real, self, n, e, size, mode: real(self, n, n, size, mode)),
    "length": (DataReader, "__len__", lambda real, reader: real(reader) + 1),
    "values": spoil_stream("features"),
    "alignment": spoil_stream("labels"),
}


@pytest.mark.parametrize("invariant", FAULTS)
def test_a_fault_in_the_reader_fails_the_sweep(monkeypatch, invariant):
    owner, name, fault = FAULTS[invariant]
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: fault(real, *arguments))
    result = sweep(*SMALL)
    assert result.exit_code == 1
    assert f"  {invariant}: " in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["[red]absent.txt"], "[red]absent.txt: No such file"), (["--randomize", "some"], "none, 0, auto")],
)
def test_bad_input_is_one_line(arguments, message):
    result = sweep(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
