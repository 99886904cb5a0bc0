import json

import numpy as np
import pytest

from reader import REQUEST_DATA_SIZE, ConfigError, DataError, DataReader, DataWarning, Matrix, Normalize, ReaderError
from reader.cntk import parse_text
from tests.support import counting, drain, ids_of

CLIENT = "reader=[labelPosition=First;labelType=Category;minibatchMode=Partial;randomize=None"


def look_up(text, key):
    *path, name = key.split(".")
    section = parse_text(text)
    for part in path:
        section = section.section(part)
    return section.value(name)


def whole(reader):
    reader.StartMinibatchLoop(1000, 0)
    return reader.GetMinibatch()


def test_the_2014_clients_string(fixtures, write):
    digits = fixtures / "tables/digits.txt"
    minibatch = whole(DataReader.from_config(CLIENT, file=digits))
    assert minibatch["features"][0].tolist() == [0, 12, 255, 7]
    assert minibatch["labels"].dtype == minibatch["features"].dtype == np.float32
    assert np.array_equal(minibatch["labels"], np.eye(4)[[3, 0, 1, 3, 2]])
    with pytest.raises(ConfigError, match=r"line 1.*never closed"):
        DataReader.from_config_file(write(CLIENT), file=digits)


def test_label_last_regression_and_none(fixtures):
    digits = fixtures / "tables/digits.txt"
    last = DataReader.from_config("reader=[labelPosition=last;labelType=Regression;randomize=0]", file=digits)
    assert whole(last)["labels"].tolist() == [7, 128, 0, 4, 250]
    features, labels = Matrix(), Matrix()
    DataReader.from_config("labelType=None", file=digits, minibatch_size=2).GetMinibatch(features, labels)
    assert (features.shape, labels.shape) == ((5, 2), (0, 0))


def test_a_file_with_sections_variables_and_a_mapping(fixtures):
    reader = DataReader.from_config_file(fixtures / "cntk/flowers.cntk")
    minibatch = whole(reader)
    assert reader.GetLabelMapping() == {0: "rose", 1: "tulip", 2: "iris"}
    assert minibatch["features"][0].tolist() == [5.1, 3.5]
    assert np.array_equal(minibatch["labels"], np.eye(4)[[0, 1, 2, 0, 2, 1]])
    weigh = whole(DataReader.from_config_file(fixtures / "cntk/flowers.cntk", section="weigh"))
    assert (weigh["sizes"].dtype, weigh["weight"][:2].tolist()) == (np.float32, [120, 98])


def test_overrides_win_and_keep_the_one_hot(fixtures):
    options = {"transforms": {"features": Normalize(0, 2)}, "dtype": "float16", "window": 2, "seed": 5}
    minibatch = whole(DataReader.from_config(CLIENT, file=fixtures / "tables/digits.txt", **options))
    assert minibatch["features"].max() == 127.5
    assert (minibatch["labels"].shape, minibatch["labels"].dtype) == ((5, 4), np.float16)


@pytest.mark.parametrize(
    ("value", "order"),
    [
        ("None", {"shuffle": False}),
        ("0", {"shuffle": False}),
        ("AUTO", {}),
        ("default", {}),
        (2**62 - 1, {}),
        ("6", {"window": 6}),
    ],
)
def test_randomize(write, value, order):
    reader = DataReader.from_config(f"reader=[randomize={value}]", file=write("0 1\n" * 20), minibatch_size=4)
    assert ids_of(reader) == ids_of(DataReader(counting(20), 4, **order))


def test_several_files_share_their_classes(write, tmp_path):
    write("b 1\nc 2\n", "one"), write("a 3\n", "two")
    reader = DataReader.from_config(CLIENT, file=["one", "two"], root=tmp_path)
    assert whole(reader)["labels"].argmax(1).tolist() == [1, 2, 0]


def test_mapping_files(write, tmp_path):
    text = "reader=[file=data.txt;features=[dim=1;start=1];labels=[labelMappingFile=map;%s]]"
    write("2 5\n1 6\n")
    with pytest.raises(ConfigError, match="map: No such file"):
        DataReader.from_config(text % "dim=1", root=tmp_path)
    assert DataReader.from_config(text % "allowMapCreation", root=tmp_path).GetLabelMapping() == {0: "2", 1: "1"}
    write("1 6\n1.0 7\n")
    with pytest.raises(DataError, match=r"line 2.*'1\.0' is not among the labels in .*map"):
        DataReader.from_config(text % "allowMapCreation", root=tmp_path)


@pytest.mark.parametrize("rows", ["0;1,5;2\n1;3;4,25\n", "0 1,5;2\n1;3\t4,25\n"])
def test_custom_delimiter_and_decimal_point(write, rows):
    text = 'reader=[randomize=0;customDelimiter=";";customDecimalPoint=","]'
    assert whole(DataReader.from_config(text, file=write(rows)))["features"].tolist() == [[1.5, 2], [3, 4.25]]


def test_includes_are_read_once(write):
    write("0 1\n"), write("include=main\nfile=data.txt\nprecision=double", "common")
    assert whole(DataReader.from_config_file(write("include=common+common\nreader=[]", "main")))["labels"].itemsize == 8


def test_an_unused_stream_is_announced(write):
    with pytest.warns(DataWarning, match="'b' is not read"):
        reader = DataReader.from_config("reader=[b=[dim=1];a=[dim=1;start=1]]", file=write("0 1\n"))
    assert whole(reader)["a"].tolist() == [[1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reader=[minibatchMode=Parital]", "'Partial', 'Full'"),
        ("reader=[labelPosition=Middle]", "'First', 'Last'"),
        ("reader=[randomize=-3]", "'Auto', 'None'"),
        ("precision=quad;reader=[]", "'float', 'double'"),
        ("deviceId=gpu;reader=[]", "'auto', 'cpu'"),
        ("reader=[readerType=HTKMLFReader]", "'UCIFastReader'"),
        ("reader=[prefetch=yes]", "'true'"),
        ("reader=[\nverbosity=1\nrandomise=None]", "line 3.*Did you mean 'randomize'"),
        ("reader=[features=[dim=1;strat=1]]", "Did you mean 'start'"),
        ("reader=[features=[start=1]]", "need dim"),
        ("reader=[features=[dim=9]]", "out of range"),
        ("a=[reader=[]];b=[reader=[]]", "section="),
        ("a=[x=1", "never closed"),
        ("reader=[features=[dim=1", "never closed"),
        ("a=$b$;b=$a$;reader=[randomize=$a$]", "through itself"),
        ("a=" + "[" * 65, "limit of 64"),
        (";".join(f"v{n + 1}=$v{n}$$v{n}$" for n in range(40)) + ";v0=x;reader=[randomize=$v40$]", "limit of 4 MiB"),
    ],
)
def test_mistakes_are_named(fixtures, text, message):
    with pytest.raises(ReaderError, match=message):
        DataReader.from_config(text, file=fixtures / "tables/digits.txt")


def test_cntks_recorded_config_strings(shared):
    for entry in json.loads((shared / "cntk/observed/config_strings.json").read_text()):
        if "error" not in entry or entry["text"] == CLIENT:
            assert look_up(entry["text"], entry["key"]) == entry.get("value", "None"), entry
        elif entry["key"] == "b":
            assert look_up(entry["text"], entry["key"]) is None
        else:
            with pytest.raises(ConfigError):
                look_up(entry["text"], entry["key"])


def test_cntks_recorded_minibatches(shared):
    folder = shared / "cntk/observed"
    entries = [e for e in json.loads((folder / "uci_fast_reader.json").read_text()) if "randomize=None" in e["config"]]
    sound, shares = ([e for e in entries if e["verdict"] == verdict] for verdict in ("sound", "one worker's share"))
    assert (len(sound), len(shares)) == (13, 8)
    for entry in sound + shares:
        reader = DataReader.from_config(entry["config"], root=folder)
        size = REQUEST_DATA_SIZE if entry["epoch_size"] == "requestDataSize" else entry["epoch_size"]
        for epoch, wanted in enumerate(entry["epochs"], entry["first_epoch"]):
            reader.StartDistributedMinibatchLoop(entry["minibatch_size"], epoch, *entry["subset"], size)
            found, features, labels = [], Matrix(), Matrix()
            while reader.GetMinibatch(features, labels):
                found.append(features[0, :].tolist())
                assert np.array_equal(labels[1, :], features[0, :] % 2)
            # CNTK's worker stops at its first empty share.
            assert found[: found.index([]) if [] in found else None] == wanted, entry


def test_cntks_simple_data_loop(shared):
    stem = f"{shared}/cntk/uci/UCIFastReaderSimpleDataLoop"
    control = np.array(open(f"{stem}_Control.txt").read().split(), float).reshape(4, 2, 250, 2)  # noqa: SIM115
    # CNTK's Auto shuffles within the epoch, which is our window.
    reader = DataReader.from_config_file(f"{stem}_Config.cntk", section="Simple_Test", window=500)
    for epoch in range(2):
        reader.StartMinibatchLoop(250, epoch, 500)
        found = np.concatenate([np.hstack(list(minibatch.values())) for minibatch in reader])
        wanted = np.concatenate([np.hstack(minibatch) for minibatch in control[2 * epoch : 2 * epoch + 2]])
        np.testing.assert_allclose(found[np.lexsort(found.T)], wanted[np.lexsort(wanted.T)], rtol=1e-5)
    as_it_is = DataReader.from_config_file(f"{stem}_Config.cntk", minibatch_size=250)
    assert sorted(sample for ids in drain(as_it_is) for sample in ids) == list(range(10_000))


@pytest.mark.parametrize("keys", ["features=[dim=2;start=1];labelType=Category", "dim=2;start=1"])
def test_stream_keys_at_the_readers_level_count(fixtures, keys):
    minibatch = whole(DataReader.from_config(f"reader=[randomize=0;{keys}]", file=fixtures / "tables/digits.txt"))
    assert (minibatch["features"][0].tolist(), minibatch["labels"][0].argmax()) == ([0, 12], 3)
