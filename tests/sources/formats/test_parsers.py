"""CTF and LIBSVM, as people write them and as they get them wrong."""

import gzip
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reader import ArgumentError, ConfigError, DataError, DataReader, DataWarning, sources
from reader.sources.text import chunks
from tests.cli.test_inspect_command import facts, run
from tests.support import everything

SAVED = {
    "as is": lambda text: text,
    "CRLF with a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs and blank lines": lambda text: " \n" + text.replace(" ", " \t ").replace("\n", " \n\n\t").rstrip(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
NUMBERS = (
    st.floats(-1e30, 1e30).map(repr)
    | st.integers(0, 300).map(str)
    | st.sampled_from([".5", "5.", "+1E2", "4.9e-324", "9007199254740993"])
)


@pytest.fixture(params=[7, 1 << 20], ids=["tiny chunks", "one chunk"])
def chunk_bytes(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", request.param)


@pytest.mark.parametrize("way", SAVED)
def test_a_ctf_file(fixtures, write, chunk_bytes, way):
    source = sources.ctf(write(SAVED[way]((fixtures / "sparse/words.ctf").read_text())))
    x, y, mood = everything(source).values()
    assert ({name: str(form) for name, form in source.forms.items()}, mood.tolist()) == (
        {"x": "sequences", "y": "sparse sequences"},
        [[1], [0], [1]],
    )
    assert [sequence[:, 0].tolist() for sequence in x] == [[0.5, 1.5, 2.5], [10], [20, 23]]
    assert (y.lengths.tolist(), y.samples.indices.tolist(), y.shape) == ([3, 1, 2], [3, 7, 0, 5, 2, 8, 1], (3, 9))


@pytest.mark.parametrize("way", SAVED)
def test_a_libsvm_file(fixtures, write, chunk_bytes, way):
    features, labels, qid = everything(
        sources.libsvm(write(SAVED[way]((fixtures / "sparse/ranked.svm").read_text())))
    ).values()
    assert (labels.tolist(), qid.tolist(), features.shape) == ([2, 0, 1, 0], [1, 1, 7, 7], (4, 9))
    assert (features.indices.tolist(), features.data.tolist()) == (
        [0, 3, 8, 1, 2, 3, 4],
        [0.5, -1.25, 3, np.float32(0.01), 1, 2, 3],
    )


@given(
    st.lists(st.dictionaries(st.integers(0, 400), NUMBERS, max_size=80), min_size=1, max_size=12),
    st.sampled_from(["f4", "f8"]),
)
def test_numbers_are_pythons(tmp_path_factory, rows, kind):
    path, wanted = tmp_path_factory.getbasetemp() / "numbers", np.zeros((2, len(rows), 401), kind)
    for row, sparse, dense in zip(rows, *wanted):
        sparse[list(row)] = dense[: len(row)] = list(map(float, row.values()))
    pairs = [" ".join(f"{index}:{value}" for index, value in row.items()) for row in rows]
    path.write_text("".join(f"|s {sparse}|d {' '.join(row.values())}\n" for sparse, row in zip(pairs, rows)))
    found = everything(sources.ctf(path, {"s": {"dim": 401, "format": "sparse"}, "d": 401}, dtype=wanted.dtype))
    assert np.array_equal([found["s"].toarray(), found["d"]], wanted)
    path.write_text("".join(f"1 {sparse}\n" for sparse in pairs))
    found = everything(sources.libsvm(path, width=401, zero_based=True, dtype=wanted.dtype))["features"]
    assert np.array_equal(found.toarray(), wanted[0]) and found.has_canonical_format


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("|x 1 abc |y 1:1", "line 3, column 6: 'abc' holds no finite number"),
        ("|x 1 2 3 |y 1:1", r"line 3, column 8: '3' is past the 2 value"),
        ("|x 1:1 |y 1:1", "line 3, column 4: '1:1' is index:value, but 'x' is dense"),
        ("|x 1 2 |y 1 2", "line 3, column 11: '1' is not index:value, but 'y' is sparse"),
        ("|x 1 2 |y 1:1 7", "line 3, column 15: '7'"),
        ("|x 1 2 |y 1:1 -2:1", "line 3, column 15: '-2:1'"),
        ("|x 1 2 |y 0:1 4:1", "line 3, column 15: '4:1' lies past the dim"),
        ("|x 1 2 |y 1:", "line 3, column 11: '1:' holds no"),
        ("|x 1 1e39 |y 1:1", "line 3, column 6: 1e39 is too large for float32"),
        ("|x 1 inf |y 1:1", "line 3, column 6: 'inf'"),
        ("|é 1 |x 1 2 |x 3 |y", "line 3, column 13: 'x' is on this line twice"),
        ("first |x 1 2 |y 1:1", "line 3, column 1: a line is a sequence's number"),
        ("17", "line 3, column 1: a line is"),
        ("|X 1 2", "line 3, column 1: the line has none of the streams"),
        ("|x 1 2", "line 3, column 1: the sequence that starts here has no sound sample of 'y'"),
        ("|x 1\0", "line 3, column 5: this is not utf-8 text"),
    ],
)
def test_a_bad_ctf_line_is_named(write, chunk_bytes, line, message):
    with pytest.raises(DataError, match=message):
        sources.ctf(write(f"|x 1 2 |y 0:1\n\n{line}\n|x 1 2 |y\n"), {"x": 2, "y": {"dim": 4, "format": "sparse"}})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0:1", "line 3, column 3: the index is 0.*zero_based=True"),
        ("1 2:1 3", "line 3, column 7: '3' is not index:value"),
        ("1 2:x", "line 3, column 3: '2:x' holds no finite number"),
        ("1 2:nan", "line 3, column 3: '2:nan'"),
        ("2:1 3:1", "line 3, column 1: '2:1'.*starts with one label"),
        ("1,2 3:1", "line 3, column 1: '1,2'.*starts with one label"),
        ("1 5:1 2:1 5:2", "line 3, column 11: '5:2' repeats an index"),
        ("1 2:1 10:1", "line 3, column 7: '10:1' lies past width=9"),
        ("1 99999999999:1", "line 3, column 3: the index 99999999999 is past the limit"),
        ("1 qid:3 2:1", "line 3, column 1: some lines have a qid"),
        ("1 qid:x 2:1", "line 3, column 3: 'qid:x' is not index:value"),
        ("0.5 2:1", "line 3, column 1: the label 0.5 is no class id.*regression"),
    ],
)
def test_a_bad_libsvm_line_is_named(write, chunk_bytes, line, message):
    with pytest.raises(DataError, match=message):
        sources.libsvm(write(f"1 1:1\n# a note\n{line}\n0 2:1\n"), width=9)


@pytest.mark.parametrize("read", [sources.ctf, sources.libsvm])
def test_a_file_with_nothing_in_it(write, read):
    with pytest.raises(DataError, match="no samples"):
        read(write("\n \n"))


def test_train_and_test_agree(write):
    train = sources.libsvm(write("+1 7:1\n-1 2:1\n1.0 3:1\n", "train"))
    test = sources.libsvm(write("1 2:1\n", "test"), width=train, classes=train)
    assert (train.classes, everything(train)["labels"].tolist()) == (["-1", "1"], [1, 0, 1])
    assert (test.streams, everything(sources.concat(train, test))["labels"][-1]) == (train.streams, 1)


def test_large_labels_are_not_rounded_together(write):
    assert everything(sources.libsvm(write("16777217 1:1\n123456789012 1:1\n")))["labels"].tolist() == [
        16777217,
        123456789012,
    ]


def test_a_sequence_ends_with_its_file(write):
    source = sources.ctf([write("1 |x 1\n1 |x 2\n", "a"), write("1 |x 3\n|x 4\n", "b"), write("|x 5\n|x 6\n", "c")])
    assert source.lengths().tolist() == [2, 2, 1, 1]


def test_aliases_unwanted_streams_and_forced_sequences(write):
    source = sources.ctf(write("|F 1 |note any text:\n|F 2\n"), [{"name": "x", "alias": "F", "sequence": True}])
    assert [sequence.tolist() for sequence in everything(source)["x"]] == [[[1]], [[2]]]
    with pytest.raises(DataError, match="Did you mean 'note'"):
        sources.ctf(write("|F 1 |note 2\n"), ["F", "notes"])


def test_dropping_and_padding_are_never_silent(write):
    with pytest.warns(DataWarning, match="line 2, column 6.*first of 3 error"):
        assert sources.ctf(write("0 |x 1\n0 |x ?\n0 |x 3\n"), max_errors=3).lengths().tolist() == [2]
    with pytest.warns(DataWarning, match="line 2.*padded"):
        sources.ctf(path := write("|x 1 2\n|x 3\n"))
    with warnings.catch_warnings(action="error"):
        assert everything(sources.ctf(path, {"x": 2}))["x"].tolist() == [[1, 2], [3, 0]]


@pytest.mark.parametrize(
    "streams", [[], 3, [{"dim": 1}], {"x": {"size": 1}}, {"x": 0}, {"a": {"alias": "x"}, "x": None}]
)
def test_bad_streams(write, streams):
    with pytest.raises(ArgumentError):
        sources.ctf(write("|x 1\n"), streams)


def test_a_config(fixtures):
    def read(more, inputs="w=[alias=x;dim=3;format=dense];mood=[dim=1;format=dense;definesMBSize=true]"):
        text = f"reader=[readerType=CNTKTextFormatReader;randomize=false;{more};input=[{inputs}]]"
        return DataReader.from_config(text, file=fixtures / "sparse/words.ctf", minibatch_size=2)

    assert [minibatch["w_offsets"].tolist() for minibatch in read("randomizationWindow=1")] == [[0, 3, 4], [0, 2]]
    assert len(read("frameMode=true;skipSequenceIds=true", "x=[dim=3;format=dense]")) == 3
    for arguments, message in (
        (["frameMode=true"], "one sample"),
        (["maxError=1"], "maxErrors"),
        (["", "x=[dim=3]"], "format"),
    ):
        with pytest.raises(ConfigError, match=message):
            read(*arguments)


def test_the_command_knows_both_formats(fixtures, write):
    found = facts(write((fixtures / "sparse/words.ctf").read_text()))
    assert [(row["form"], row["max"]) for row in found["streams"]] == [
        ("sequences", 25),
        ("sparse sequences", 1),
        ("dense", 1),
    ]
    assert facts(write("0.25 1:2 3:4\n"))["python"].endswith("label_type='regression')")
    assert facts(write("1|a|2\n2|b|3\n"), "-o", "delimiter=|")["format"] == "text table"
    assert run("sweep", fixtures / "sparse/ranked.svm", "--minibatch-size", "3", "--epoch-size", "7").exit_code == 0
    assert "no sequences" in run("sweep", fixtures / "sparse/words.ctf").output


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        ("0 |x 1\n1 |# a note\n\n|# more\n|x 2\n|x 3\n", [1, 2]),
        ("0 |# a note\n|x 2\n|x 3\n1 |x 4\n1 |x 5\n2 |# the end\n", [2, 2]),
        ("0 |x 1\n1 x 9\n|x 2\n|x 3\n", [1, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore::reader.DataWarning")
def test_a_line_with_no_sample_still_starts_its_sequence(write, chunk_bytes, text, lengths):
    assert sources.ctf(write(text), max_errors=5).lengths().tolist() == lengths


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# my data\n|x 1\n|x 2\n", "line 1, column 1: a line is a sequence's number"),
        ("2024 data\n|x 1\n|x 2\n", "line 1, column 1: a line is a sequence's number"),
        ("|x 1 2\n|x 3 oops\n", "line 2, column 6: 'oops'"),
        ("|x 1:3e38 1:3e38\n", "adds up to more than float32"),
    ],
)
def test_what_max_errors_cannot_forgive(write, chunk_bytes, text, message):
    with pytest.raises(DataError, match=message):
        sources.ctf(write(text), max_errors=5)
