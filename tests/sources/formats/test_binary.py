"""CIFAR, NumPy's files, raw records, Parquet and Arrow."""

import gzip
import io
import pickle
import sys
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from reader import ArgumentError, DataError, DataReader, DataWarning, ReaderError, sources
from reader.support.extras import from_extra
from tests.support import everything

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 3, 32, 32), np.uint8)
LABELS = np.uint8([3, 0, 9, 1, 3])


def cifar_bytes(*labels, pixels=PIXELS):
    return np.column_stack([*labels, pixels.reshape(len(pixels), -1)]).astype(np.uint8).tobytes()


def saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def served(source):
    (minibatch,) = DataReader(source, len(source), shuffle=False)
    return minibatch


def test_cifar_10_in_several_files_with_its_names(write):
    write("\r\n".join("abcdefghij") + "\n\n", "batches.meta.txt")
    source = sources.cifar([write(cifar_bytes(LABELS), "1.bin"), write(gzip.compress(cifar_bytes(LABELS)), "2.bin")])
    assert np.array_equal(served(source)["features"], [*PIXELS, *PIXELS])
    assert "".join(source.classes[label] for label in served(source)["labels"]) == "dajbd" * 2


def test_cifar_100(write):
    path = write(cifar_bytes(LABELS + 10, LABELS * 11))
    fine, coarse = sources.cifar(path), sources.cifar(path, label="coarse")
    assert np.array_equal(served(fine)["features"], PIXELS)
    assert (served(fine)["labels"].tolist(), len(fine.classes)) == ([33, 0, 99, 11, 33], 100)
    assert (served(coarse)["labels"].tolist(), len(coarse.classes)) == ([13, 10, 19, 11, 13], 20)


def test_a_length_that_fits_both_cifars_is_settled_by_the_labels(write):
    pixels = np.resize(PIXELS, (3074, 3, 32, 32))
    assert len(sources.cifar(write(cifar_bytes(np.arange(3074) % 10, pixels=pixels)))) == 3074
    assert len(sources.cifar(write(cifar_bytes(*[np.arange(3073) % 10] * 2, pixels=pixels[:3073])))) == 3073


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (cifar_bytes(LABELS)[:-5], "byte 15360: the file ends 3068 bytes into sample 4"),
        (cifar_bytes(LABELS, LABELS)[:-5], "3069 bytes into sample 4, of 3074"),
        (cifar_bytes([3, 0, 9, 10, 3]), "byte 9219: 10 is no CIFAR-10 label"),
        (pickle.dumps({"data": 1}), "binary version"),
        (b"", "byte 0"),
    ],
    ids=range(5),
)
def test_cifar_refuses(write, content, message):
    with pytest.raises(DataError, match=f"data.txt.*{message}"):
        sources.cifar(write(content))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda rows: rows.astype(">f4")])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_npy(write, mmap, form, pack):
    source = sources.npy(write(pack(saved(np.save, form(PIXELS)))), write(saved(np.save, LABELS), "y"), mmap=mmap)
    assert np.array_equal(served(source)["features"], PIXELS)
    assert (served(source)["labels"].dtype, len(source.classes)) == (np.int64, 10)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(write, save):
    path = write(saved(save, x=PIXELS, y=LABELS, x_test=PIXELS[:2]))
    assert np.array_equal(served(sources.npz(path, features="x", labels="y"))["features"], PIXELS)
    with pytest.raises(DataError, match=r"lengths.*Choose"):
        sources.npz(path)
    with pytest.raises(DataError, match="Did you mean 'x_test'"):
        sources.npz(path, features="xtest")
    with pytest.raises(DataError, match="cut short"):
        sources.npz(write(path.read_bytes()[:-30]), features="x")
    assert list(served(sources.npz(write(saved(save, a=LABELS, b=LABELS))))) == ["a", "b"]


def test_pickles_are_never_loaded(write, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    objects = np.array([Trap()])
    for read, content in [
        (sources.npy, saved(np.save, objects)),
        (sources.npz, saved(np.savez, objects)),
        (sources.npy, pickle.dumps(Trap())),
    ]:
        with pytest.raises(DataError, match="pickle"):
            read(write(content))
    assert not (tmp_path / "sprung").exists()


def test_a_header_that_claims_too_much_allocates_nothing(write):
    header = saved(np.lib.format.write_array_header_1_0, {"descr": "|u1", "fortran_order": False, "shape": (10**8,)})
    # Packed, this much noise could hold what is claimed.
    noise = np.random.default_rng(0).bytes(200_000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("x.npy", header)
    idx = b"\0\0\x08\x01" + (10**8).to_bytes(4)
    cases = [
        (sources.npy, header),
        (sources.npz, archive.getvalue()),
        (sources.idx, idx),
        (sources.idx, gzip.compress(idx + noise)),
    ]
    tracemalloc.start()
    for read, content in cases:
        with pytest.raises(DataError, match=r"byte \d+: the file ends.*100000000 bytes"):
            read(write(content))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_raw(write):
    values = np.arange(24, dtype=">i2").reshape(4, 2, 3)
    path = write(b"abc" + values.tobytes())
    assert np.array_equal(served(sources.raw(path, dtype=">i2", shape=(2, 3), offset=3))["features"], values)
    fields = served(sources.raw(path, dtype=[("labels", ">i2"), ("features", ">i2", 5)], offset=3))
    assert (fields["labels"].tolist(), fields["features"][1].tolist()) == ([0, 6, 12, 18], [7, 8, 9, 10, 11])
    with pytest.raises(DataError, match="byte 51: the file ends 3 bytes into sample 4"):
        sources.raw(path, dtype=">i2", shape=6)
    with pytest.raises(ArgumentError, match="plain numbers"):
        sources.raw(path, dtype=object)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


COLUMNS = {
    "x": [1.5, None, 3.0],
    "vector": [[1, 2], [3, 4], [5, 6]],
    "colour": pa.array(["red", "blue", "red"]).dictionary_encode(),
    "flag": [True, False, True],
    "kind": ["b", "a", "b"],
    "__index_level_0__": [7, 8, 9],
}


@pytest.mark.parametrize("save", [pa.parquet.write_table, pa.feather.write_feather, write_stream])
def test_parquet_and_arrow(tmp_path, save):
    path = tmp_path / "table"
    save(pa.table(COLUMNS, metadata={"pandas": '{"index_columns": ["__index_level_0__"]}'}), path)
    options = {"label": -1, "categorical": ["colour"]}
    source = sources.parquet(path, missing=-1, **options)
    rows = everything(source)
    assert rows["features"].tolist() == [[1.5, 1, 2, 0, 1, 1], [-1, 3, 4, 1, 0, 0], [3, 5, 6, 0, 1, 1]]
    assert (rows["labels"].tolist(), source.classes) == ([1, 0, 1], ["a", "b"])
    assert source.feature_names == ["x", "vector[0]", "vector[1]", "colour=blue", "colour=red", "flag"]
    assert everything(sources.arrow([path, path], missing="drop", **options))["features"][:, 0].tolist() == [1.5, 3] * 2
    with pytest.warns(DataWarning, match="row 2, column 1"):
        sources.parquet(path, **options)
    with pytest.raises(DataError, match=r"'colour'.*features=.*categorical="):
        sources.parquet(path, label="kind")
    with pytest.raises(DataError, match=r"row 2.*label is missing"):
        sources.parquet(path, label="x", label_type="regression", features=["flag"])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match="cut short"):
        sources.parquet(path, **options)


@pytest.mark.parametrize(("cells", "message"), [([[1], [1, 2]], "not as long"), ([1.0, 1e300], "too large")])
def test_parquet_refuses(tmp_path, cells, message):
    pa.parquet.write_table(pa.table({"x": cells}), tmp_path / "table")
    with pytest.raises(DataError, match=f"row 2, column 1.*{message}"):
        sources.parquet(tmp_path / "table", label=None)


def test_a_mislabelled_file_names_its_source(write, monkeypatch):
    path = write(saved(np.save, LABELS), "data.csv")
    with pytest.raises(DataError, match=r"npy file.*sources\.npy"):
        sources.table(path, label=0)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    from_extra.cache_clear()
    with pytest.raises(ReaderError, match=r"minibatch-reader\[parquet\]"):
        sources.parquet(path, label=0)


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)], ids=["plain", "gzip"])
def test_a_file_of_many_reads(write, pack):
    values = np.arange(1_300_001)
    content = saved(np.save, values)
    assert np.array_equal(sources.npy(write(pack(content))).access.columns[0]["features"], values)
    with pytest.raises(DataError, match=f"byte {len(content)}: the file goes on"):
        sources.npy(write(pack(content + b"\0")))


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.duration("ns"), pa.time64("ns")])
def test_times_a_nanosecond_apart_are_different_categories(tmp_path, kind):
    pa.parquet.write_table(pa.table({"time": pa.array([1000, 1001, 1000, 1002], kind)}), tmp_path / "table")
    rows = everything(sources.parquet(tmp_path / "table", label=None, categorical=["time"]))["features"]
    assert rows.shape == (4, 3)
    assert (rows @ rows.T).tolist() == [[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]


def test_a_time_has_one_name_in_every_unit(tmp_path):
    for unit, count in (("us", 10**6), ("ns", 10**9)):
        pa.parquet.write_table(pa.table({"x": [1], "y": pa.array([count], pa.timestamp(unit))}), tmp_path / unit)
        assert sources.parquet(tmp_path / unit, label="y").classes == ["1970-01-01 00:00:01"]
