import gzip
import json
import math
from collections import Counter

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataWarning, sources
from reader.sources.text import chunks
from tests.support import everything

ROWS = [
    ["5.1", "-3", "1200", "rose"],
    ["0.25", "7", "8", "wild rose"],
    ["6.5", "0", "31", "rose"],
    ["2", "1", "9", "iris"],
]
NAMES = ["length", "tilt", "weight", "kind"]


def saved(separator=",", rows=ROWS, above=(), below=(), end="\n", cell=str):
    return end.join([*above, *(separator.join(map(cell, row)) for row in rows), *below]) + end


def quoted_if_spaced(cell):
    return f'"{cell}"' if " " in cell else cell


def respelt(*first_row):
    return saved(rows=[[*first_row, "rose"], *ROWS[1:]])


WAYS = {
    "commas": saved(),
    "comma and space": saved(", "),
    "padded cells": saved(" , ", cell=lambda cell: f" {cell} "),
    "semicolons": saved(";"),
    "pipes": saved("|"),
    "tabs": saved("\t"),
    "some doubled tabs": saved("\t").replace("\t7", "\t\t7"),
    "runs of spaces": saved("   ", cell=quoted_if_spaced).replace("\n", " \n "),
    "spaces and tabs": saved(" ", cell=quoted_if_spaced).replace(" 7", "\t7"),
    "decimal commas": saved(";").replace(".", ","),
    "decimal commas in tabs": saved("\t").replace(".", ","),
    "quoted decimal commas": saved(cell=lambda cell: '"' + cell.replace(".", ",") + '"'),
    "all quoted": saved(cell='"{}"'.format),
    "header": saved(rows=[NAMES, *ROWS]),
    "quoted header over two lines": saved(above=['"length,\nin cm",tilt,weight,kind']),
    "header of an image table": saved(above=["1x1,1x2,2x1,label"]).replace("1x1", "top"),
    "pandas' row numbers": saved(rows=[["", *NAMES], *([str(i), *row] for i, row in enumerate(ROWS))]),
    "pandas' unnamed columns": saved(rows=[["", *"0123"], *([str(i), *row] for i, row in enumerate(ROWS))]),
    "R's row names": saved(" ", [NAMES, *([str(i), *row] for i, row in enumerate(ROWS, 1))], cell='"{}"'.format),
    "Excel's sep line": saved(";", above=["sep=;"]),
    "title": saved(above=["Flowers of 2024"]),
    "title and header": saved(rows=[NAMES, *ROWS], above=["Flowers, measured", ""]),
    "padded title": saved(rows=[NAMES, *ROWS], above=["Flowers,,,", ",,,"]),
    "comments": saved(above=["# made by hand", "#1,2,3,rose"], below=["  # the end"]),
    "blank and empty rows": saved(end="\n\n,,,\n \n"),
    "a separator after each row": saved(end=",\n"),
    "a separator after each row but the header": saved(end=",\n", rows=[NAMES, *ROWS]).replace("kind,", "kind"),
    "BOM": "\ufeff" + saved(),
    "CRLF": saved(end="\r\n"),
    "CR": saved(end="\r"),
    "no last newline": saved().rstrip(),
    "gzip": gzip.compress(saved().encode(), mtime=0),
    "exponents": respelt("51E-1", "-.3e+1", "+1200."),
    "very long digits": respelt("5.1" + "0" * 500, "-" + "0" * 40 + "3", "1199." + "9" * 40),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
def test_every_way_of_saving_gives_the_clean_matrix(write, monkeypatch, way, chunk_bytes):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    source = sources.table(write(WAYS[way]), label=-1, dtype="float64")
    rows = everything(source)
    assert rows["features"].tolist() == [list(map(float, row[:3])) for row in ROWS]
    assert [source.classes[label] for label in rows["labels"]] == [row[3] for row in ROWS]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_must_be_named(write, encoding):
    path = write(saved().replace("iris", "é").encode(encoding))
    with pytest.raises(DataError, match="encoding="):
        sources.table(path, label=3)
    assert sources.table(path, label=3, encoding=encoding).classes == ["rose", "wild rose", "é"]


def test_choosing_columns(fixtures):
    path = fixtures / "tables/flowers.csv"
    rows = everything(sources.table(path, label="weight", features=["width", 0], label_type="regression"))
    assert (rows["features"][1].tolist(), rows["labels"][1]) == ([3.25, np.float32(4.9)], 98)
    assert list(everything(sources.table(path, label=None, features=slice(3)))) == ["features"]
    assert sources.table(path, label=[1, 2], features=[0], label_type="regression").streams[1].shape == (2,)
    assert everything(sources.table(path, label=3, dtype="bfloat16"))["features"][1, 1] == 3.25


def test_names_in_a_comment_as_numpy_writes_them(tmp_path):
    np.savetxt(tmp_path / "t.txt", [[1, 2.5], [0, 3.5]], header="y x")
    assert everything(sources.table(tmp_path / "t.txt", label="y"))["labels"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "options", "ids", "classes"),
    [
        ("3 1 3.0", {}, [3, 1, 3], ["0", "1", "2", "3"]),
        ("+1 -1 10 2", {"classes": [-1, 1, 2, 10]}, [1, 0, 3, 2], ["-1", "1", "2", "10"]),
        ("b a b C", {}, [2, 1, 2, 0], ["C", "a", "b"]),
        ("b a", {"classes": ["c", "b", "a"]}, [1, 2], ["c", "b", "a"]),
        ("4.0 2", {"classes": [2, 4]}, [1, 0], ["2", "4"]),
        ("EU NA", {"classes": ["NA", "EU"]}, [1, 0], ["NA", "EU"]),
    ],
)
def test_class_ids(write, cells, options, ids, classes):
    source = sources.table(write("".join(f"{cell},1\n" for cell in cells.split())), label=0, **options)
    assert (everything(source)["labels"].tolist(), source.classes) == (ids, classes)


def test_a_huge_class_id_costs_nothing(write):
    assert sources.table(write("999999999999 1\n"), label=0).classes[-1] == "999999999999"


def test_missing_cells(write):
    path = write("0,1,2\n1,?,3\n0,4,\n1,NA,nan\n0,-inf,6\n")
    with pytest.warns(DataWarning, match="line 2, column 2.*first of 4") as caught:
        assert np.isnan(everything(sources.table(path, label=0))["features"]).sum() == 4
    assert len(caught) == 1
    assert everything(sources.table(path, label=0, missing=9))["features"][1:3].tolist() == [[9, 3], [4, 9]]
    kept = everything(sources.table(path, label=0, missing="drop"))
    assert (kept["features"].tolist(), kept["labels"].tolist()) == ([[1, 2], [-math.inf, 6]], [0, 0])


def test_doubled_tabs_are_judged_on_the_whole_file(write):
    even = "0\t1\t2\n" * 5000
    assert everything(sources.table(write(even + "1\t\t3\n"), label=0, missing=7))["features"][-1].tolist() == [7, 3]
    assert everything(sources.table(write(even + "1\t\t3\t4\n"), label=0))["features"][-1].tolist() == [3, 4]


def test_thousands_marks_are_never_guessed(write):
    path = write("0;1,234\n1;56\n")
    with pytest.raises(DataError, match="decimal=',' or thousands=','"):
        sources.table(path, label=0)
    assert everything(sources.table(path, label=0, thousands=","))["features"].tolist() == [[1234], [56]]


GOOD = "0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n0,7.5,8.5,9.5\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("# only a comment\n", "no rows"),
        ("label,width\n", "no rows of data"),
        (GOOD + "1,2,3", "line 4, column 4: the row has 3"),
        (GOOD + "1,2,3,4,5", "line 4, column 5: the row has 5"),
        (GOOD + "\r\n# note\r1,2,3x,4", "line 6, column 3.*'3x' is not a number"),
        (GOOD + '1,"2,3,4', "line 4: a quote"),
        (GOOD + ",2,3,4", "line 4, column 1.*label is missing"),
        (GOOD + "0.5,2,3,4", "line 4.*label_type='regression'"),
        (GOOD + "1,1e39,3,4", "too large for float32"),
        (GOOD + "#N/A,2,3,4", "line 4.*label is missing"),
        (GOOD + "#DIV/0!,2,3,4", "line 4.*could be a comment"),
        ("wert\n31,85\n0,85\n8,80\n", "delimiter=',' or decimal=','"),
        ("a,b,c\n" + GOOD * 2, "line 1: the header has 3"),
        ("land,2019,2020,2021\nDE,1,2,7\nFR,4,5,9\n", "header=True or header=False"),
        ("0;1.5\n" * 5000 + "1;2,5\n", "line 5001, column 2"),
        ("a,1\n#b,2\n", "line 2.*comment=None"),
        ("0,1.5,2.5\n" + GOOD, "line 1, column 4"),
        ("0\n" + GOOD, "line 1, column 2"),
        ("0,1.5,oops,3.5\n" + GOOD, "line 1, column 3"),
        ("0 1.5 2.5 3.5\n" + GOOD, "line 1, column 2"),
        ("y,a,b,c\n0,1.5\n" + GOOD, "line 2, column 3"),
        ("a,1.x\na,2.5\nb,3.5\n", "line 1, column 2"),
        ("0,1,2,3\n" + GOOD, "header=True or header=False"),
        ("land,2019,2020\nFR,1.5,2.5\nDE,4.5,5.5\n", "header=True or header=False"),
        ("y,400,410,470\n" + GOOD, "line 1, column 1.*header=True"),
        ("0,1\n10,2\nNULL,3\nNULL,4\n", "line 3, column 1.*'NULL' is missing or damaged"),
        (GOOD + "1x,2,3,4", "line 4, column 1.*damaged"),
        ("#,1,2\na,3,4\n", "line 1.*comment=None"),
        ("NA 5.1\n0 3 1\n1 5 0\n", "line 1, column 3"),
        ("a,$5\nb,3\nc,4\n", "line 1, column 2"),
        ("0,70 80 82\n1,151 150 147\n", "delimiter=', '"),
        ("0,red\n1,blue\n", r"line 1, column 2.*features=.*categorical="),
        (b"\x89PNG\r\n\x1a\n\0\0", "not utf-8 text"),
    ],
)
def test_damage_is_named_and_never_passed_over(write, text, message):
    with pytest.raises((DataError, ArgumentError), match=f"data.txt.*({message})"):
        sources.table(write(text), label=0)


def test_an_error_deep_in_a_large_file_has_its_line(write):
    with pytest.raises(DataError, match="line 400001, column 2"):
        sources.table(write("1 22 333\r\n" * 400_000 + "1 x 3\r\n"), label=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": 4}, "0 to 3"),
        ({"label": "knid"}, "Did you mean 'kind'"),
        ({"label": 3, "features": [0, -1]}, "both the label and a feature"),
        ({"label": 3, "classes": ["rose"]}, "line 3.*'tulip' is not among"),
        ({"label": 3, "missing": "mean"}, "'drop'"),
        ({"label": 3, "delimiter": "ab"}, "one ASCII character"),
        ({"label": 3, "encoding": "utf-9"}, "encoding='utf-9'"),
    ],
)
def test_bad_options_are_named(fixtures, options, message):
    with pytest.raises((ArgumentError, DataError), match=message):
        sources.table(fixtures / "tables/flowers.csv", **options)


def test_the_ten_uci_tables(shared):
    tables = json.loads((shared / "expected.json").read_text())["tables"]
    assert len(tables) == 10
    for name, facts in tables.items():
        columns = [int(column) for column in facts["column_sums"]]
        label_type = "category" if "class_counts" in facts else "regression"
        options = {"features": columns, "label_type": label_type, "dtype": "float64", "missing": 0}
        source = sources.table(shared / name, label=facts["label_column"], **options)
        rows = everything(source)
        assert len(source) == facts["rows"]
        assert list(map(math.fsum, rows["features"].T)) == pytest.approx(list(facts["column_sums"].values()), rel=1e-12)
        if source.classes:
            assert Counter(source.classes[label] for label in rows["labels"]) == facts["class_counts"]
        else:
            assert math.fsum(rows["labels"]) == pytest.approx(facts["target_sum"])


def test_categorical_columns_agree_between_train_and_test(write):
    options = {"label": "y", "categorical": ["colour", "size"]}
    train = sources.table(write("colour,x,size,y\nred,1.5,10,b\nblue,2,9,a\ngreen,3,9.0,a\n"), **options)
    assert everything(train)["features"][:2].tolist() == [[0, 0, 1, 1.5, 0, 1], [1, 0, 0, 2, 1, 0]]
    options.update(classes=train, categories=train)
    path = write("colour,x,size,y\ngreen,4,10,b\n?,5,9,b\n")
    test = everything(sources.table(path, missing=0, **options))
    assert (test["features"].tolist(), test["labels"].tolist()) == ([[0, 1, 0, 4, 0, 1], [0, 0, 0, 5, 1, 0]], [1, 1])
    with pytest.warns(DataWarning, match="line 3, column 1"):
        assert np.isnan(everything(sources.table(path, **options))["features"][1, :3]).all()
    with pytest.raises(DataError, match=r"line 2, column 1.*'pink' is not among"):
        sources.table(write("colour,x,size,y\npink,4,10,b\n"), **options)


def test_uci_text_columns_and_missing_cells(shared):
    for name, facts in json.loads((shared / "expected.json").read_text())["tables"].items():
        options = {"label": facts["label_column"], "categorical": facts["text_feature_columns"]}
        if facts["missing_cells"]:
            with pytest.warns(DataWarning, match=f"first of {facts['missing_cells']} "):
                sources.table(shared / name, **options)
            kept = sources.table(shared / name, missing="drop", **options)
            assert len(kept) == facts["rows"] - facts["rows_with_missing"]


def test_sparse_rows_and_columns_are_kept(write):
    assert len(sources.table(write(",,a\n2,3,b\n4,5,a\n"), label=-1, missing=0)) == 3
    late = sources.table(write("1,2,\n" * 500 + "3,4,5\n"), label=0, missing=0)
    assert everything(late)["features"][-2:].tolist() == [[2, 0], [4, 5]]


def test_options_that_settle_a_doubt(write):
    years = sources.table(write("land,2019,2020\nFR,1.5,2.5\nDE,4.5,5.5\n"), label="land")
    assert years.classes == ["DE", "FR"]
    pixels = sources.table(
        write("0,70 80 82\n1,151 150 147\n"), label=slice(2), label_type="regression", delimiter=", "
    )
    assert everything(pixels)["labels"].tolist() == [[0, 70], [1, 151]]
    with pytest.raises(DataError, match="line 1: the header has 2"):
        sources.table(write("a,b\n" + GOOD), label=0, header=True)


@pytest.mark.parametrize(
    ("text", "limit"),
    [("1 2\n" * 50 + "1" * (33 << 20), "32 MiB"), ("1" * (33 << 20), "32 MiB"), ("1," * 10**6 + "1\n", "1000000")],
    ids=["a late line", "the first line", "columns"],
)
def test_limits(write, text, limit):
    with pytest.raises(DataError, match=f"limit.* {limit}"):
        sources.table(write(text), label=0)


@pytest.mark.parametrize(
    ("text", "options", "last"),
    [
        (",0\n0,0.5\n1,0.25\n2,1.5\n", {}, [[0.5], [0.25], [1.5]]),
        (" a b\n0 0.5 1\n1 0.25 2\n2 1.5 3\n", {}, [[0.5, 1], [0.25, 2], [1.5, 3]]),
        ("wert\n1,5\n2,25\n", {"decimal": ","}, [[1.5], [2.25]]),
        ('a\n1.0\n""\n3.0\n', {"missing": 9}, [[1], [9], [3]]),
        ("a,b\n1,2\n#N/A,3\n", {"missing": 9}, [[1, 2], [9, 3]]),
    ],
)
def test_narrow_tables(write, text, options, last):
    assert everything(sources.table(write(text), label=None, **options))["features"].tolist() == last


def test_a_decimal_comma_far_down(write):
    source = sources.table(write("a;b\n" + "1;2\n" * 5000 + "1,5;2\n"), label=None)
    assert everything(source)["features"][-1].tolist() == [1.5, 2]


def test_a_filling_that_would_overflow_is_refused(write):
    with pytest.raises(ArgumentError, match="too large for float16"):
        sources.table(write("1,2\n0,\n"), label=0, missing=1e5, dtype="float16")


def test_blocks_stay_small_when_a_column_is_made_one_hot(write):
    path = write("".join(f"{row},c{row % 1000:03},{row % 3}\n" for row in range(3000)))
    options = {"label": 2, "categorical": [1]}
    blocks = [everything(block) for block in sources.in_blocks(sources.table, path, **options)]
    assert max(block["features"].nbytes for block in blocks) <= 4 << 20
    for name, rows in everything(sources.table(path, **options)).items():
        assert np.array_equal(np.concatenate([block[name] for block in blocks]), rows)


def test_a_nul_byte_is_named_with_its_line(write):
    with pytest.raises(DataError, match=r"line 3: .*NUL byte"):
        sources.table(write("x,kind\r\n1,rose\r\n2,iris\0\r\n"), label="kind")
