import datetime
import functools
import io
import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from reader import sources
from reader.cli import app
from reader.support import progress
from tests.sources.formats.test_binary import LABELS, PIXELS, cifar_bytes, saved
from tests.sources.test_sources import idx_bytes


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
def test_a_uci_label_is_taken_or_is_a_candidate(shared):
    for name, known in json.loads((shared / "expected.json").read_text())["tables"].items():
        found, column = facts(shared / name), known["label_column"]
        if "iris" in name:
            assert f"label={column}" in found["python"]
        else:
            assert "label=None" in found["python"], name
            assert ("quality" if "winequality" in name else column) in found["candidates"][:2], name
        found = facts(shared / name, "--label", column)
        assert {row["class"]: row["rows"] for row in found["classes"]} == known.get("class_counts", {}), name


ROWS = range(1200)
HALVES, CLASSES = [i / 2 for i in ROWS], [i % 3 for i in ROWS]
DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(i) for i in ROWS]


@pytest.fixture(params=["csv", "parquet", "arrow"])
def table(request, tmp_path):
    def write(**columns):
        path = tmp_path / f"t.{request.param}"
        if request.param == "csv":
            rows = [columns, *zip(*columns.values())]
            path.write_text("".join(",".join("" if c is None else str(c) for c in row) + "\n" for row in rows))
        else:
            save = pa.parquet.write_table if request.param == "parquet" else pa.feather.write_feather
            save(pa.table(columns), path)
        return path

    return write


def uses(found):
    return {row["column"]: row["use"] for row in found["columns"]}


NO_FEATURES = {
    "late codes": [f"A/5 {i}" if i == 1100 else str(i) for i in ROWS],
    "dates": DAYS,
    "dates that repeat": [DAYS[i // 100] for i in ROWS],
    "timestamps": [datetime.datetime(2020, 1, 1, i // 100) for i in ROWS],
    "free text": [f"some words {i}" for i in ROWS],
    "64-bit ids": [2**62 + i for i in ROWS],
}


@pytest.mark.parametrize("kind", NO_FEATURES)
def test_a_column_that_is_no_feature_is_left_out_aloud(table, tmp_path, kind):
    path = table(odd=NO_FEATURES[kind], size=HALVES, label=CLASSES)
    found = facts(path)
    assert uses(found) == {"odd": "left out", "size": "number", "label": "label"}
    assert found["python"].endswith("label='label', features=['size'])")
    assert "Left out column 1 ('odd', index 0): " in run("convert", path, tmp_path / "out").stdout
    assert sources.shards(tmp_path / "out").read(ROWS)["features"][:, 0].tolist() == HALVES


def test_a_column_with_too_many_categories(table):
    found = facts(table(code=[f"c{i * (i > 500)}" for i in range(11_000)], size=range(11_000)))
    assert uses(found) == {"code": "left out", "size": "number"}


def test_a_large_table_is_not_made_one_hot_just_to_count_the_values(write, monkeypatch):
    path = write("day,size\n" + "".join(f"day {i // 40},{i}\n" for i in range(60_000)))
    calls, real = [], sources.table
    monkeypatch.setattr(sources, "table", functools.wraps(real)(lambda *a, **k: calls.append(k) or real(*a, **k)))
    assert "over 1000 different values" in run("inspect", path).stdout
    assert calls == [{"label": None, "features": ["size"]}]


def test_a_number_too_large_for_float32(table):
    assert facts(table(size=[1e300, 2.5], label=[0, 1]))["python"].endswith("dtype='float64')")


def test_large_whole_numbers_are_kept(table, tmp_path):
    path = table(time=[1_700_000_001 + i for i in ROWS], id=[2**60 + i for i in ROWS], label=CLASSES)
    assert "float64" in run("convert", path, tmp_path / "out").stdout
    assert sources.shards(tmp_path / "out").read([0, 1])["features"].tolist() == [[1_700_000_001], [1_700_000_002]]
    assert "1700000001" in run("inspect", path).stdout


def test_convert_refuses_an_id_that_comes_too_late_to_leave_out(tmp_path):
    ids = pa.table({"id": [2**24 + 1] * 30_000 + [2**60 + 1]})
    pa.feather.write_feather(ids, tmp_path / "t.arrow", chunksize=10_000)
    result = run("convert", tmp_path / "t.arrow", tmp_path / "out")
    assert (result.exit_code, "even float64" in result.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_convert_names_a_pandas_index(tmp_path):
    metadata = {"pandas": json.dumps({"index_columns": ["day"], "columns": []})}
    pa.parquet.write_table(pa.table({"size": HALVES, "day": DAYS}, metadata=metadata), tmp_path / "t.parquet")
    assert "Left out pandas' index: day." in run("convert", tmp_path / "t.parquet", tmp_path / "out").stdout


NO_LABELS = {
    "missing": [None if i == 900 else i % 2 for i in ROWS],
    "missing text": [None if i == 900 else "ab"[i % 2] for i in ROWS],
    "negative": [i % 4 - 1 for i in ROWS],
    "case variants": [("yes", "no", "Yes")[i % 3] for i in ROWS],
    "huge": [i % 2 * (2**62 + 1) for i in ROWS],
}


@pytest.mark.filterwarnings("ignore::reader.DataWarning")
@pytest.mark.parametrize("given", [[], ["--label", "target"]])
@pytest.mark.parametrize("kind", NO_LABELS)
def test_a_faulty_label_is_shown_but_not_used(table, tmp_path, kind, given):
    path = table(size=HALVES, target=NO_LABELS[kind])
    found = facts(path, *given)
    assert "label=None" in found["python"]
    assert any(note.startswith("Took no label: ") and "'target'" in note for note in found["notes"])
    assert run("convert", path, tmp_path / "out", *given).exit_code == 2


def test_labels_may_have_gaps_in_their_numbers(table):
    found = facts(table(size=HALVES, label=[(2, 7, 10**12)[i] for i in CLASSES]))
    assert [row["class"] for row in found["classes"]] == ["2", "7", str(10**12)]


@pytest.mark.parametrize("values", [HALVES, list(ROWS), [i - 600 for i in ROWS]])
def test_a_target_with_many_values_is_a_quantity(table, values):
    assert facts(table(size=CLASSES, target=values))["python"].endswith("label_type='regression')")


@pytest.mark.parametrize(
    ("columns", "candidate"),
    [
        ({"id": ROWS, "Survived": [i % 2 for i in ROWS], "class": CLASSES, "fare": HALVES}, "Survived"),
        ({"id": ROWS, "x": HALVES, "y": HALVES}, "y"),
        ({"label": CLASSES, "size": HALVES, "target": CLASSES}, "target"),
        ({"size": HALVES, "day": [DAYS[i // 100] for i in ROWS]}, "size"),
        ({"sex": ["mf"[i % 2] for i in ROWS], "size": HALVES, "town": ["abc"[i] for i in CLASSES]}, "town"),
    ],
)
def test_doubt_takes_no_label_and_the_other_commands_ask(table, tmp_path, columns, candidate):
    path = table(**columns)
    found = facts(path)
    assert ("label=None" in found["python"], candidate in found["candidates"]) == (True, True)
    for command in (["sweep", path], ["convert", path, tmp_path / "out"]):
        result = run(*command)
        assert (result.exit_code, "Pass --label COLUMN, or --label none" in result.stderr) == (2, True)
    assert run("convert", path, tmp_path / "out", "--label", "none").exit_code == 0


def test_hugging_face_metadata_marks_the_label(tmp_path):
    metadata = {"huggingface": json.dumps({"info": {"features": {"mood": {"names": ["sad", "calm", "glad"]}}}})}
    pa.parquet.write_table(pa.table({"mood": CLASSES, "target": HALVES}, metadata=metadata), tmp_path / "t.parquet")
    assert [row["class"] for row in facts(tmp_path / "t.parquet")["classes"]] == ["sad", "calm", "glad"]


def test_tables_of_one_column_or_only_text(table):
    assert facts(table(label=HALVES))["python"].endswith("label=None)")
    texts = NO_FEATURES["free text"]
    assert uses(facts(table(text=texts, label=["ab"[i % 2] for i in ROWS]))) == {"text": "left out", "label": "one-hot"}
    assert facts(table(question=texts[:40], answer=texts[40:80]))["rows"] == 40
    result = run("inspect", table(question=texts, answer=texts))
    assert (result.exit_code, "'answer'" in result.stdout, "no line of Python" in result.stdout) == (0, True, True)


def test_a_table_that_fits_the_plan_is_parsed_once(fixtures, monkeypatch):
    calls, real = [], sources.table
    monkeypatch.setattr(sources, "table", functools.wraps(real)(lambda *a, **k: calls.append(k) or real(*a, **k)))
    assert run("inspect", fixtures / "tables/flowers.csv").exit_code == 0
    assert calls == [{"label": "kind"}]


@pytest.mark.parametrize(
    ("arrays", "chosen"),
    [
        ({"x_test": PIXELS, "y_train": LABELS, "x_train": PIXELS, "y_test": LABELS}, ("x_train", "y_train")),
        ({"train_images": PIXELS, "train_labels": LABELS, "test_labels": LABELS}, ("train_images", "train_labels")),
        ({"arr_0": LABELS, "arr_1": PIXELS}, ("arr_1", "arr_0")),
        ({"arr_0": PIXELS, "arr_1": LABELS, "arr_2": PIXELS, "arr_3": LABELS}, None),
        ({"x_test": PIXELS, "y_train": LABELS}, None),
        ({"vectors": PIXELS, "ids": LABELS}, None),
        ({"x": PIXELS, "y": LABELS[:2]}, None),
    ],
)
def test_arrays_are_paired_only_beyond_doubt(write, tmp_path, arrays, chosen):
    path = write(saved(np.savez, **arrays), "d.npz")
    found = json.loads(run("inspect", path, "--json").stdout)
    assert [row["array"] for row in found["arrays"]] == list(arrays)
    assert found["python"] == (chosen and f"sources.npz({str(path)!r}, features={chosen[0]!r}, labels={chosen[1]!r})")
    result = run("convert", path, tmp_path / "out")
    assert (result.exit_code, "-o features=NAME" in result.stderr) == ((0, False) if chosen else (2, True))
    assert ("Left out" in result.stdout) == (bool(chosen) and len(arrays) > 2)


def test_labels_beside_must_match_in_name_and_length(write):
    path = write(saved(np.save, PIXELS), "x_test.npy")
    write(saved(np.save, LABELS), "y_train.npy")
    assert "labels=" not in facts(path)["python"]
    write(saved(np.save, LABELS[:2]), "y_test.npy")
    assert "no pair" in facts(path)["notes"][0]
    assert run("sweep", path).exit_code == 2
    write(saved(np.save, LABELS), "y_test.npy")
    assert facts(path)["python"].endswith("y_test.npy')")


def test_libsvm_labels_that_could_be_either(write):
    assert len(facts(write("-1 1:2\n1 2:3\n"))["classes"]) == 2
    path = write("-1 1:2\n0 2:3\n2 1:1\n")
    assert "classes=" in facts(path)["notes"][0]
    assert run("sweep", path).exit_code == 2


def test_a_negative_id_has_no_name_and_is_swept(write):
    path = write("size,label\n1,a\n2,b\n3,none\n")
    arguments = path, "-o", "classes={'a': 0, 'b': 1, 'none': -1}"
    assert [row["class"] for row in facts(*arguments)["classes"]] == [None, "a", "b"]
    archive = write(saved(np.savez, x=PIXELS, y=LABELS.astype(int) - 1), "d.npz")
    for file in (arguments, [archive]):
        assert run("sweep", *file, "--minibatch-size", "2", "--epoch-size", "7").exit_code == 0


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


@pytest.mark.parametrize("text", ["0 1:1e300\n1 1:2.5\n", "|x 1e300\n|x 2.5\n"], ids=["libsvm", "ctf"])
def test_a_number_too_large_for_float32_in_other_text_formats(write, text):
    assert facts(write(text))["python"].endswith("dtype='float64')")


def test_an_error_that_only_quotes_those_words_does_not_switch_to_float64(write):
    found = facts(write("size,label\n" + "1,too large for float32\n2,Too large for float32\n" * 20))
    assert "float64" not in found["python"]


def test_a_column_of_nanosecond_times_is_left_out(tmp_path):
    times = pa.array(ROWS, pa.timestamp("ns"))
    columns = {"time": times, "event": pa.StructArray.from_arrays([times], ["at"]), "size": HALVES}
    pa.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert uses(facts(tmp_path / "t.parquet")) == {"time": "left out", "event": "left out", "size": "number"}
