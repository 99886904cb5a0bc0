"""Under default settings a file is read rightly or refused, in every format and on every path."""

import json
import pickle
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reader import ArgumentError, ConfigError, DataError, DataReader, DataWarning, sources
from tests.support import everything

BIG = 1234567890123456789


def converted(folder, function, path, **options):
    return sources.convert(sources.in_blocks(function, path, **options), folder / "shards", overwrite=True)


@pytest.fixture(params=["text", "parquet", "text in blocks", "parquet in blocks"])
def table(request, tmp_path):
    """Opens columns of Python values. Strings are quoted in text, as they are typed in Parquet."""

    def opened(columns, **options):
        path = tmp_path / "table"
        if request.param.startswith("text"):
            cell = lambda value: f'"{value}"' if isinstance(value, str) else "" if value is None else str(value)  # noqa: E731
            rows = [",".join(map(cell, row)) for row in [columns, *zip(*columns.values())]]
            path.write_text("\n".join(rows) + "\n")
            function, options = sources.table, {"header": True, **options}
        else:
            pq.write_table(pa.table(columns), path)
            function = sources.parquet
        options = {"label": "y" if "y" in columns else None, **options}
        if request.param.endswith("blocks"):
            return converted(tmp_path, function, path, **options)
        return function(path, **options)

    return opened


def features(source):
    rows = everything(source)["features"]
    return (rows.toarray() if hasattr(rows, "toarray") else rows).tolist()


def labels(source):
    return everything(source)["labels"].tolist()


def labelled(table, values, **options):
    return table({"x": [0.5] * len(values), "y": values}, **options)


# Different values stay different


@pytest.mark.parametrize("keys", [[BIG, BIG + 1, BIG + 2], ["038.9", "38.9", "38.90"], ["007", "7", "7.0"]])
def test_category_keys_keep_their_identity(table, keys):
    source = table({"key": keys}, categorical=["key"])
    assert list(source.categories["key"]) == list(map(str, keys))
    assert features(source) == np.eye(3).tolist()


@pytest.mark.parametrize(("listed", "key"), [(BIG, BIG + 1), ("38.9", "038.9"), ("7", "007"), ("1.1", "1.10")])
def test_a_key_is_not_taken_for_a_listed_neighbour(table, listed, key):
    with pytest.raises(DataError, match="not among the categories"):
        table({"key": [key]}, categorical=["key"], categories={"key": [listed]})
    with pytest.raises(DataError, match="not among the classes"):
        labelled(table, [key], classes=[listed])


def test_unquoted_numbers_merge_only_where_they_are_surely_one(write):
    def categories(*cells, **options):
        return sources.table(write("k\n" + "\n".join(cells)), label=None, categorical=["k"], **options).categories["k"]

    assert categories("1", "2", "1.0", "+2") == ["1.0", "+2"]
    assert categories("01234", "1234", "99") == ["99", "01234", "1234"]
    with pytest.raises(DataError, match=r"line 3.*1\.1 and 1\.10 could be.*categories="):
        categories("1.1", "1.10")
    assert categories("1.1", "1.10", categories={"k": [1.1]}) == ["1.1"]
    with pytest.raises(DataError, match=r"07 and 7 could be.*classes="):
        sources.table(write("x,y\n1,07\n2,7\n"), label="y")


def test_labels_that_are_codes_stay_apart(table):
    source = labelled(table, ["7", "07", "7", "10"])
    assert (list(source.classes), labels(source)) == (["07", "7", "10"], [1, 0, 1, 2])
    assert labels(labelled(table, ["2", "0", "10"])) == [2, 0, 10]


@pytest.mark.parametrize("large", [50331649, -16777217, 50331649.0, BIG, 10**18 + 1, Decimal(50331649)])
def test_whole_numbers_are_not_rounded_unasked(table, large):
    columns = {"x": [0.5, 1e9 + 0.5], "user": [type(large)(3), large]}
    with pytest.raises(DataError, match=rf"'user'.*float32 would change {int(large)}.*dtype='float32'"):
        table(columns)
    assert features(table(columns, dtype="float32"))[1][1] == float(np.float32(large))
    assert features(table(columns, dtype="float64"))[1][1] == float(large)
    with pytest.raises(DataError, match="'y'"):
        table({"x": [1, 2], "y": columns["user"]}, label_type="regression")


@pytest.mark.parametrize("column", [[2**24, 2**30], [0.5, 50331649.0], [50331649.0, 50331649.5], [5.97e24, 3e30]])
def test_measurements_and_exact_numbers_need_no_dtype(table, column):
    assert features(table({"x": column})) == np.float32(column)[:, None].tolist()


def test_a_gap_does_not_hide_a_rounded_id(table):
    with pytest.raises(DataError, match="50331649"):
        table({"x": [1, 2, 3], "user": [None, 5, 50331649]}, missing="drop")


def test_a_rounded_id_is_found_late_in_a_wide_file(write):
    rows = [f"{i},{i}.5,1,2,{i}\n" for i in range(200_000)] + ["1,2.5,1,2,16777217\n"]
    with pytest.raises(DataError, match=r"line 200001, column 5.*16777217"):
        sources.table(write("".join(rows)), label=None)
    assert len(sources.table(write("".join(rows).replace(",7\n", ",7.5\n")), label=None)) == 200_001
    with pytest.raises(DataError, match="50331649"):
        sources.table(write("a;b\n1,5;50.331.649\n2,5;7\n"), label=None, thousands=".")


@pytest.mark.parametrize(
    ("function", "text", "options"),
    [
        (sources.libsvm, "0 1:0.5 2:{}\n1 2:{}\n", {}),
        (sources.libsvm, "{} 1:0.5\n{} 2:3\n", {"label_type": "regression"}),
        (sources.ctf, "|a 0.5 |x 0.5 {}\n|a 1 |x 1 {}\n", {}),
        (sources.ctf, "|x 0:0.5 4:{}\n|x 4:{}\n", {}),
    ],
)
def test_sparse_and_ctf_files_do_not_round_either(write, function, text, options):
    with pytest.raises(DataError, match=r"line 2.*float32 would change 50331649"):
        function(write(text.format(3, 50331649)), **options)
    assert len(function(write(text.format(3, 50331649)), dtype="float32", **options)) == 2
    assert len(function(write(text.format(3.5, 50331649)), **options)) == 2


def test_a_large_libsvm_class_is_no_rounded_number(write):
    assert labels(sources.libsvm(write("50331649 1:1\n50331650 1:1\n"))) == [50331649, 50331650]


# One value stays one


def test_look_alike_labels_and_categories_are_one(table):
    spellings = ["café", unicodedata.normalize("NFD", "café"), "\ufeffcafé", "café\u200b", "new\xa0york", "new york"]
    source = table({"k": spellings, "y": spellings}, categorical=["k"])
    assert list(source.classes) == list(source.categories["k"]) == ["café", "new york"]
    assert labels(source) == [0, 0, 0, 0, 1, 1]
    assert labels(labelled(table, spellings[:1], classes=["tea", spellings[1]])) == [1]


def test_a_byte_order_mark_may_start_any_line(write):
    assert labels(sources.table(write('\ufeff"a",1\n"b",2\n\ufeff"a",3\n'), label=0)) == [0, 1, 0]
    assert features(sources.libsvm(write("\ufeff0 1:1\n\ufeff1 1:2\n"))) == [[1], [2]]
    assert everything(sources.ctf(write("\ufeff|x 1\n\ufeff|x 2\n")))["x"].tolist() == [[1], [2]]
    rows = "".join(f"\ufeff{i % 3},{i}\r\n" for i in range(300_000))
    source = sources.table(write(rows), label=0)
    assert (labels(source), features(source)[-1]) == ([0, 1, 2] * 100_000, [299_999])


@pytest.mark.parametrize("other", ["Low", "low.", "LOW."])
def test_labels_that_differ_by_case_or_a_dot_are_ambiguous(table, other):
    values = ["low", "high", other]
    with pytest.raises(DataError, match="classes="):
        labelled(table, values)
    assert labels(labelled(table, values, classes=values)) == [0, 1, 2]
    source = labelled(table, values, classes={"low": 0, other: 0, "high": 1})
    assert (list(source.classes), labels(source)) == (["low", "high"], [0, 1, 0])


def test_spellings_pass_from_one_source_to_the_next(write):
    train = sources.table(write("1,no\n2,yes\n"), label=1, classes={"no": 0, "yes": 1, "yes.": 1})
    test = sources.table(write("1,yes.\n2,yes.\n"), label=1, classes=pickle.loads(pickle.dumps(train)))
    assert labels(sources.concat(train, test)) == [0, 1, 1, 1]


@pytest.mark.parametrize("classes", [{"a": 0.5}, {"a": "0"}, {"a": 10**12}, {1: 0, "1": 1}])
def test_a_wrong_dict_of_classes_is_refused(write, classes):
    with pytest.raises(ArgumentError, match="classes"):
        sources.table(write("1,a\n2,a\n"), label=1, classes=classes)


# Ids do not depend on which labels a file holds


def test_negative_labels(table, write):
    def svm(values, **options):
        return sources.libsvm(write("".join(f"{value} 1:1\n" for value in values)), **options)

    for read in (svm, lambda values, **options: labelled(table, values, **options)):
        for values in ([0, 1, 2, -1], [-1, 0], [-2, 2], [-100, 1]):
            with pytest.raises(DataError, match=r"is negative.*classes="):
                read(values)
        assert labels(read([0, 1, -1], classes=[-1, 0, 1])) == [1, 2, 0]
        kept = read([0, 1, -1], classes={-1: -1, 0: 0, 1: 1})
        assert (labels(kept), list(kept.classes)) == ([0, 1, -1], ["0", "1"])
        assert [labels(read(values)) for values in ([1, -1], [1], [-1])] == [[1, 0], [1], [0]]
        assert list(read([-1]).classes) == ["-1", "1"]


def test_truth_values_as_labels_and_features(table, write):
    source = table({"alone": [True, False], "y": [True, True]})
    assert (features(source), labels(source), list(source.classes)) == ([[1], [0]], [1, 1], ["False", "True"])
    source = sources.table(write("TRUE;false;1,5;TRUE\nFALSE;true;2;false\n"), label=-1)
    assert (features(source), labels(source)) == ([[1, 0, 1.5], [0, 1, 2]], [1, 0])
    assert features(sources.table(write("true,pred\nTrue,False\nFalse,False\n"), label=None)) == [[1, 0], [0, 0]]


def hugging_face(path, values, names):
    info = {"info": {"features": {"y": {"names": names, "_type": "ClassLabel"}}}}
    pq.write_table(pa.table({"x": [1.0] * len(values), "y": values}, metadata={"huggingface": json.dumps(info)}), path)
    return path


def test_class_names_in_parquet_metadata(tmp_path):
    path = hugging_face(tmp_path / "a", [1, 0], ["1", "2", "3"])
    source = sources.parquet(path, label="y")
    for same in (
        source,
        converted(tmp_path, sources.parquet, path, label="y"),
        sources.parquet(path, label="y", classes=source),
    ):
        assert (list(same.classes), labels(same)) == (["1", "2", "3"], [1, 0])
    assert labels(sources.parquet(path, label="y", classes=["3", "2", "1"])) == [1, 2]
    assert labels(sources.parquet(path, label="y", classes=[0, 1])) == [1, 0]
    assert sources.parquet(path, label=None, categorical=["y"]).feature_names == ["x", "y=1", "y=2", "y=3"]
    with pytest.raises(DataError, match="other classes"):
        sources.parquet([path, hugging_face(tmp_path / "b", [0], ["2", "1", "3"])], label="y")
    with pytest.raises(DataError, match="-1 is negative"):
        sources.parquet(hugging_face(tmp_path / "c", [-1, 1], ["a", "b"]), label="y")
    with pytest.raises(DataError, match="none of the 2 classes"):
        sources.parquet(hugging_face(tmp_path / "d", [2], ["a", "b"]), label="y")


@pytest.mark.peers
def test_files_that_pandas_and_datasets_write(tmp_path):
    import datasets
    import pandas as pd

    kinds = datasets.Features({"x": datasets.Value("float32"), "y": datasets.ClassLabel(names=["low", "mid", "high"])})
    datasets.Dataset.from_dict({"x": [1, 2], "y": [2, 0]}, kinds).to_parquet(tmp_path / "a")
    source = sources.parquet(tmp_path / "a", label="y")
    assert (source.classes, labels(source)) == (["low", "mid", "high"], [2, 0])

    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": pd.Categorical(["a", "b", "c"])})
    frame[1:].to_parquet(tmp_path / "b")
    assert labels(sources.parquet(tmp_path / "b", label="y")) == [1, 2]

    shuffled = frame.assign(y=[0, 1, 2]).iloc[[2, 0, 1]]
    datasets.Dataset.from_pandas(shuffled).to_parquet(tmp_path / "c")
    assert sources.parquet(tmp_path / "c", label="y").feature_names == ["x"]
    for _ in range(3):  # Each round trip adds an index column.
        shuffled.to_csv(tmp_path / "d")
        assert sources.table(tmp_path / "d", label="y").feature_names == ["x"]
        shuffled = pd.read_csv(tmp_path / "d")


def test_negative_labels_in_binary_files_stay_as_they_are(tmp_path):
    y = np.arange(3000) % 3
    y[-1] = -1
    np.savez(tmp_path / "d.npz", features=np.zeros((3000, 1000), "float32"), labels=y)
    for source in (sources.npz(tmp_path / "d.npz"), converted(tmp_path, sources.npz, tmp_path / "d.npz")):
        assert (source.classes, labels(source)) == (None, y.tolist())


def test_a_huge_label_takes_no_memory_for_its_gaps(table, write):
    source = labelled(table, [3, 10**14])
    mapping = DataReader(sources.concat(source, source), 2).GetLabelMapping()
    assert (mapping[10**14], len(mapping), -1 in mapping) == (str(10**14), 10**14 + 1, False)
    assert source.classes.index(str(10**14)) == 10**14
    assert labels(labelled(table, [5], classes=source)) == [5]
    with pytest.raises(ConfigError, match="labelDim"):
        DataReader.from_config("reader=[labelPosition=Last]", file=write(f"1 3\n2 {10**14}\n"))


def test_a_listed_category_is_never_missing(table):
    source = table({"x": [1, 2], "k": ["EU", "NA"]}, categorical=["k"], categories={"k": ["EU", "NA"]})
    assert features(source) == [[1, 1, 0], [2, 0, 1]]


# Bookkeeping is not data


@pytest.mark.parametrize("name", ["Unnamed: 0", "__index_level_0__", "rownames", "row.names", "...1", "index"])
def test_index_columns_are_no_features(table, name):
    columns = {name: [17, 4], "x": [1.5, 2.5], "y": [0, 1]}
    assert features(table(columns)) == [[1.5], [2.5]]
    assert features(table(columns, features=[name, "x"])) == [[17, 1.5], [4, 2.5]]


def test_a_measured_index_is_a_feature(table):
    assert features(table({"index": [1.5, 2.5], "y": [0, 1]})) == [[1.5], [2.5]]


@pytest.mark.parametrize("separator", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("names", [["17", "4", "52"], ["Mazda RX4", "Datsun", "Valiant"]])
def test_row_names_that_r_writes_are_no_feature(write, separator, names):
    rows = [['"a"', '"b"', '"y"'], *([f'"{name}"', f"{i}.5", "2", "1"] for i, name in enumerate(names))]
    source = sources.table(write("\n".join(map(separator.join, rows))), label=-1)
    assert (source.feature_names, features(source)) == (["a", "b"], [[0.5, 2], [1.5, 2], [2.5, 2]])


def test_unquoted_row_names_are_ambiguous(write):
    path = write("a b y\n17 1.5 2 0\n4 2.5 3 1\n")
    with pytest.raises(DataError, match="header=True"):
        sources.table(path, label=-1)
    assert features(sources.table(path, label=-1, header=True)) == [[1.5, 2], [2.5, 3]]


@pytest.mark.parametrize("header", ["10 Min Avg,2nd", "1990Q1,1990Q2", "0-14,15-64", "2B,3B", "401k,5.x"])
def test_names_may_start_with_a_digit(write, header):
    source = sources.table(write(f"{header}\n1.5,2\n2.5,3\n"), label=None)
    assert (source.feature_names, len(source)) == (header.split(","), 2)


# Columns and rows do not slip


def test_tables_whose_columns_differ_are_not_joined(table, write, tmp_path):
    first = sources.table(write("age,pay,y\n30,5000,0\n31,5001,0\n"), label="y")
    for other in ({"pay": [6000], "age": [40], "y": [0]}, {"age": [40], "height": [170], "y": [0]}):
        for part in (first, sources.fold(first, 0, 2)[0], sources.split(first, [1, 1])[0]):
            with pytest.raises(ArgumentError, match="features="):
                sources.concat(part, table(other))
        with pytest.raises(ArgumentError, match="features="):
            sources.convert([first, table(other)], tmp_path / "joined")
    swapped = {"pay": [6000], "age": [40], "y": [0]}
    with pytest.raises(ArgumentError, match="features="):
        table(swapped, classes=first)
    assert features(sources.concat(first, table(swapped, features=first.feature_names)))[2] == [40, 6000]
    bare = converted(tmp_path, sources.table, write("0,40,6000\n0,41,6001\n"), label=0)
    assert list(sources.concat(bare, first).feature_names) == ["age", "pay"]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(("opens", "closes"), [(5, 9), (5, 6), (70_000, 90_000)])
def test_stray_quotes_lose_no_rows(write, tmp_path, separator, opens, closes):
    rows = [[str(i), f"plain words {i}", "ab"[i % 2]] for i in range(closes + 30)]
    rows[opens][1], rows[closes][1] = '"it opens', 'it closes"'
    path = write("\n".join(map(separator.join, [["n", "text", "y"], *rows])))
    for read in (sources.table, lambda *args, **options: converted(tmp_path, sources.table, *args, **options)):
        with pytest.raises(DataError, match=rf"line {opens + 2}: a quote joins {closes - opens + 1} lines.*quote=None"):
            read(path, label="y", features=["n"])
        assert len(read(path, label="y", features=["n"], quote=None)) == len(rows)
        assert len(read(path, label="y", features=["n"], quote='"')) == len(rows) - closes + opens


def test_numbers_in_prose_are_no_cells(write):
    source = sources.table(write("".join(f"{i}\troom {i + 100}\t{i % 2}\n" for i in range(9))), label=2, features=[0])
    assert labels(source) == [i % 2 for i in range(9)]


def test_cells_with_line_breaks_are_still_read(write):
    rows = "".join(f'"well, {i}\nand so, on\n\nit goes",{"ab"[i % 2]},{i}\n' for i in range(20))
    assert len(sources.table(write("text,y,n\n" + rows), label="y", features=["n"])) == 20
    rows = "".join(f'"well, {i}\nand so on",{"ab"[i % 2]}\n' for i in range(20))
    assert len(sources.table(write("text,y\n" + rows), label="y", categorical=["text"])) == 20


def test_another_quote(write):
    path = write("k,y\n'a, b',0\n'it''s',1\n")
    assert sources.table(path, label="y", categorical=["k"], quote="'").categories["k"] == ["a, b", "it's"]
    with pytest.raises(ArgumentError, match="quote"):
        sources.table(path, label="y", quote=",")


def test_a_libsvm_file_says_where_its_indices_start(write):
    top = "# Generated by dump_svmlight_file from scikit-learn\n# Column indices are {}-based\n#\n0 1:1 2:2\n"
    zero, one = write(top.format("zero"), "zero"), write(top.format("one"), "one")
    assert (features(sources.libsvm(zero)), features(sources.libsvm(one))) == ([[0, 1, 2]], [[1, 2]])
    assert features(sources.libsvm(zero, zero_based=False)) == [[1, 2]]
    with pytest.raises(DataError, match="zero_based="):
        sources.libsvm([zero, one])


def test_an_unlisted_na_is_still_a_gap(write):
    with pytest.warns(DataWarning):
        source = sources.table(write("x,k\n1,EU\n2,NA\n"), label=None, categorical=["k"])
    assert source.categories["k"] == ["EU"]


def test_a_label_in_full_width_letters_is_ambiguous(table):
    wide = "\uff43\uff41\uff54"
    columns = {"x": [1, 2, 3], "y": ["cat", wide, "dog"]}
    with pytest.raises(DataError, match=r"one class or two.*classes="):
        table(columns)
    assert labels(table(columns, classes={"cat": 0, wide: 0, "dog": 1})) == [0, 0, 1]
    assert labels(table({"x": [1, 2], "y": ["m2", "m\xb2"]})) == [0, 1]


def test_stray_quotes_in_a_column_of_repeating_text_swallow_no_rows(tmp_path):
    lines = ["n,t,y", *(f"{i},{['red', 'green'][i % 2]},{i % 3}" for i in range(1000))]
    lines[501], lines[503] = '500,"red,2', '502,red",1'
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match="quote=None"):
        sources.table(path, label="y", features=["n"])
    assert len(sources.table(path, label="y", features=["n"], quote=None)) == 1000


@pytest.mark.parametrize("width", [2, 4, 30])
def test_column_numbers_above_unlike_whole_numbers_are_no_row(tmp_path, width):
    path, counting = tmp_path / "t.csv", np.arange(10 * width).reshape(10, width)
    np.savetxt(path, [range(width), *(counting + 200)], "%d", ",")
    with pytest.raises(DataError, match="could be a header"):
        sources.table(path, label=None)
    np.savetxt(path, counting, "%d", ",")
    assert len(sources.table(path, label=None)) == 10
