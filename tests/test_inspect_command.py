import io
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from reader import sources
from reader.cli import app
from reader.support import progress
from tests.test_binary import LABELS, PIXELS, cifar_bytes, saved
from tests.test_sources import idx_bytes


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def facts(*arguments):
    found = json.loads(run("inspect", *arguments, "--json").stdout)
    assert len(eval(found["python"], {"sources": sources})) == found["rows"]
    return found


FILES = {
    "t.csv": ("a,b,class\n" + "".join(f"1.5,{i},{label}\n" for i, label in enumerate(LABELS)), []),
    "x-images-idx3-ubyte": (idx_bytes(PIXELS), []),
    "data_batch_1.bin": (cifar_bytes(LABELS), []),
    "features.npy": (saved(np.save, PIXELS), []),
    "both.npz": (saved(np.savez, x=PIXELS, y=LABELS, few=LABELS[:2]), []),
    "t.parquet": (saved(lambda file: pa.parquet.write_table(pa.table({"y": LABELS, "x": LABELS / 2}), file)), []),
    "records": (cifar_bytes(LABELS), ["-o", "shape=()", "-o", "dtype=[('labels', 'u1'), ('features', 'u1', 3072)]"]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_is_inspected_and_swept(write, name):
    write(idx_bytes(LABELS), "x-labels-idx1-ubyte"), write(saved(np.save, LABELS), "labels.npy")
    arguments = write(FILES[name][0], name), *FILES[name][1]
    found = facts(*arguments)
    assert {row["id"]: row["rows"] for row in found["classes"]} == {0: 1, 1: 1, 3: 2, 9: 1}
    assert [row["stream"] for row in found["streams"]] in (["features", "labels"], ["labels", "features"])
    result = run("sweep", *arguments, "--minibatch-size", "2", "--epoch-size", "7")
    assert result.stdout.splitlines()[-1] == "10 of 10 combinations passed"


@pytest.mark.filterwarnings("ignore::reader.DataWarning")
def test_ranges_missing_cells_and_text_columns(write):
    rows = "".join(f"person {i},{['[red]', 'blue'][i % 2]},{'?' if i == 3 else i},{i / 4}\n" for i in range(40))
    path = write("name,colour,age,target\n" + rows, "it's [b].csv")
    found = facts(path)
    assert found["features"][-1] == {"feature": "age", "min": 0, "max": 39, "missing": 1}
    assert found["python"].endswith(
        "label='target', label_type='regression', features=['colour', 'age'], categorical=['colour'])"
    )
    text = run("inspect", path).stdout
    assert "it's [b].csv: text table, 40 rows" in text
    assert "colour=[red]" in text


@pytest.mark.filterwarnings("ignore::reader.DataWarning")
def test_the_label_of_each_uci_table_is_guessed(shared):
    tables = json.loads((shared / "expected.json").read_text())["tables"]
    for name, known in tables.items():
        found = facts(shared / name)
        label = "'quality'" if "winequality" in name else known["label_column"]
        assert f"label={label}" in found["python"], name
        assert {row["class"]: row["rows"] for row in found["classes"]} == known.get("class_counts", {})


def test_a_wrong_option_is_named(fixtures):
    result = run("inspect", fixtures / "tables/flowers.csv", "-o", "encodng=latin1")
    assert (result.exit_code, "Did you mean 'encoding'" in result.stderr) == (2, True)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_parse_shows_progress_only_on_a_terminal(fixtures, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE_S", 0)
    sources.table(fixtures / "tables/flowers.csv", label="kind")
    assert ("Reading flowers.csv" in screen.getvalue()) == terminal
