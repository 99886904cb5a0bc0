"""Converting, and reading the result from a disk."""

import errno
import gzip
import hashlib
import json
import os
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reader import ArgumentError, DataError, DataReader, Flip, OneHot, sources
from reader.sources.formats import binary, raw_files
from reader.sources.formats.shard_folders import checks
from reader.sources.text import chunks
from tests.cli.test_inspect_command import FILES, facts, run
from tests.sources.formats.test_binary import LABELS, saved
from tests.sources.test_sources import idx_bytes
from tests.support import counting, everything, ids_of, reader_threads

ORDER = {"chunk": 10, "lanes": 4, "window": 160}


def same(source, other):
    assert (source.streams, source.classes) == (other.streams, other.classes)
    for name, rows in everything(source).items():
        assert rows.tobytes() == everything(other)[name].tobytes()


@pytest.fixture
def folder(tmp_path):
    sources.convert(counting(1000), tmp_path / "set", shard_bytes=24 * 300, **ORDER)
    return tmp_path / "set"


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return sources.convert(counting(1000), tmp_path_factory.mktemp("shards"), shard_bytes=24 * 300, **ORDER)


@pytest.fixture
def fetched(monkeypatch):
    """The size of each read of a run."""
    sizes, check = [], checks.first_damaged
    monkeypatch.setattr(checks, "first_damaged", lambda words, *rest: sizes.append(words.nbytes) or check(words, *rest))
    return sizes


def test_every_type_survives_and_numpy_opens_the_shards(tmp_path):
    numbers = np.arange(42).reshape(7, 3, 2)
    kinds = ("u1", ">i2", "f2", ml_dtypes.bfloat16, "f8", "?", "c16", "U3")
    source = sources.arrays(**{f"größe {i}": numbers.astype(kind) for i, kind in enumerate(kinds)})
    same(sources.convert(source, tmp_path, shard_bytes=1000), source)
    listed = json.loads((tmp_path / "manifest.json").read_text())["sha256"]
    assert listed == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.glob("*.npy")}
    assert len(listed) > 1
    assert np.array_equal(np.concatenate([np.load(tmp_path / name)["größe 4"] for name in listed]), numbers)


def test_a_version_1_folder_opens(fixtures):
    stored = sources.shards(fixtures / "stored" / "shards_v1")
    same(stored, sources.table(fixtures / "tables" / "flowers.csv", label="kind"))
    assert ids_of(DataReader(stored, 5)) == json.loads((fixtures / "stored" / "shards_v1_order.json").read_text())


@given(
    st.data(),
    st.sampled_from(
        [{}, {"window": 1000}, {"chunk": 7, "lanes": 6, "window": 90}, {"chunk": False}, {"shuffle": False}]
    ),
)
def test_shards_serve_what_memory_serves(converted, data, order):
    size, epoch_size, ranks, workers = (data.draw(st.integers(*span)) for span in ((5, 300), (1, 1500), (1, 5), (0, 2)))
    view = data.draw(
        st.sampled_from([lambda s: s, lambda s: sources.fold(s, 1, 4)[0], lambda s: sources.concat(s, counting(9))])
    )
    shard = data.draw(st.integers(0, ranks - 1)), ranks
    options = {
        "epoch_size": epoch_size,
        "shard": shard,
        "minibatch_mode": data.draw(st.sampled_from(["partial", "full"])),
    }
    explicit = order if False in order.values() else {**ORDER, **order}
    with DataReader(view(converted), size, num_workers=workers, **options, **order) as reader:
        model = DataReader(view(counting(1000)), size, num_workers=0, **options, **explicit)
        for epoch in data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=2)):
            reader.set_epoch(epoch), model.set_epoch(epoch)
            for ours, theirs in zip(reader, model, strict=True):
                assert np.array_equal(ours.ids, theirs.ids)
                assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_transforms_apply_as_in_memory(tmp_path):
    source = sources.arrays(features=np.random.default_rng(0).random((200, 3, 6, 6), "f4"), labels=np.arange(200) % 3)
    options = {"transforms": {"features": Flip(vertical=True), "labels": OneHot(3)}, **ORDER}
    for ours, theirs in zip(
        DataReader(sources.convert(source, tmp_path), 16, **options), DataReader(source, 16, **options)
    ):
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.parametrize(
    ("ranks", "size", "most"),
    [(1, 50, 1), (4, 64, 1.01), (8, 100, 1.1), (8, 50, 1.2), (2, 33, 1.2), (16, 250, 1.1), (64, 256, 1.01)],
)
def test_all_ranks_together_fetch_the_data_about_once(tmp_path, fetched, ranks, size, most):
    source = sources.convert(counting(20_011), tmp_path, chunk=20, window=5120)
    for rank in range(ranks):
        with DataReader(source, size, shard=(rank, ranks)) as reader:
            assert all(np.array_equal(minibatch["labels"], minibatch.ids) for minibatch in reader)
    assert 1 <= sum(fetched) / (20_011 * 24) <= most


def test_short_epochs_share_their_window(converted, fetched):
    reader = DataReader(converted, 10, epoch_size=20)
    assert sum(minibatch.size for _ in range(50) for minibatch in reader) == 1000
    assert sum(fetched) == 1000 * 24


def test_small_data_is_fetched_once_for_all_sweeps(tmp_path, fetched):
    reader = DataReader(sources.convert(counting(5000), tmp_path), 100)
    assert ids_of(reader) != ids_of(reader)
    assert fetched == [5000 * 24]


def test_memory_is_bounded_by_the_window(tmp_path):
    source = sources.convert(
        (sources.arrays(features=np.ones((500, 2000), "u1")) for _ in range(100)), tmp_path, window=2000
    )
    before = reader_threads()
    with DataReader(source, 100, num_workers=0) as reader:
        next(iter(reader))
        tracemalloc.start()
        assert sum(minibatch.size for minibatch in reader) == 50_000
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20e6
    assert reader_threads() <= before


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "bytes, but the manifest": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "corrupt": lambda path: path.write_bytes(
        (content := path.read_bytes())[:-999] + bytes([content[-999] ^ 4]) + content[-998:]
    ),
    "corrupt, or": lambda path: path.write_bytes(path.with_name("shard-00000.npy").read_bytes()),
    "fails its checksum": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.mark.parametrize("options", [{}, {"chunk": False}, {"shuffle": False}], ids=str)
@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_shard_is_named_and_reading_goes_on_once_it_is_mended(folder, message, options):
    reader, path = DataReader(sources.shards(folder), 50, **options), folder / "shard-00001.npy"
    sound, seen = path.read_bytes(), []
    DAMAGE[message](path)
    with pytest.raises(DataError, match=rf"shard-00001\.npy.*{message}"):
        seen.extend(minibatch["labels"] for minibatch in reader)
    path.write_bytes(sound)
    seen += [minibatch["labels"] for minibatch in iter(reader.GetMinibatch, None)]
    assert [rows.tolist() for rows in seen] == ids_of(DataReader(sources.shards(folder), 50, **options))


def test_any_flipped_bit_of_a_row_is_found(tmp_path):
    source = sources.convert(sources.arrays(features=np.ones((1, 5), "u1"), labels=[3]), tmp_path)
    path = tmp_path / "shard-00000.npy"
    sound = path.read_bytes()
    for bit in range(4096 * 8, len(sound) * 8):
        path.write_bytes(sound[: bit // 8] + bytes([sound[bit // 8] ^ 1 << bit % 8]) + sound[bit // 8 + 1 :])
        with pytest.raises(DataError, match="corrupt"):
            source.read([0])


def test_a_folder_that_is_replaced_under_a_reader_is_refused(folder):
    source = sources.shards(folder)
    sources.convert(counting(1000), folder, overwrite=True, shard_bytes=24 * 300)
    with pytest.raises(DataError, match="another conversion"):
        everything(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 2', "Upgrade"), ('"rows": 1000', '"rows": 900', "damaged"), ("{", "[", "damaged")],
)
def test_a_changed_manifest_is_refused(folder, old, new, message):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        sources.shards(folder)


def test_nothing_is_overwritten_unasked_nor_anything_but_shards(folder):
    with pytest.raises(ArgumentError, match="overwrite=True"):
        sources.convert(counting(5), folder)
    assert len(sources.convert(sources.fold(sources.shards(folder), 0, 2)[0], folder, overwrite=True)) == 500
    (folder / "notes.txt").touch()
    for target in (folder, folder / "notes.txt"):
        with pytest.raises(ArgumentError, match="another folder"):
            sources.convert(counting(5), target, overwrite=True)
    assert (len(sources.shards(folder)), os.listdir(folder.parent)) == (500, ["set"])


@pytest.mark.parametrize("failing", range(7))
def test_a_full_disk_leaves_the_old_conversion(folder, monkeypatch, failing):
    calls, fsync = iter(range(99)), os.fsync

    def full(descriptor):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DataError, match="No space left"):
        sources.convert(counting(50), folder, overwrite=True, shard_bytes=240)
    assert (len(sources.shards(folder)), os.listdir(folder.parent)) == (1000, ["set"])


def test_a_killed_conversion_is_not_taken_for_a_whole_one(tmp_path, write):
    script = (
        "import os, sys; from reader import sources\n"
        "sources.convert(sources.arrays(features=range(99)), sys.argv[1], shard_bytes=160, "
        "progress=lambda rows: rows > 50 and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "set"]).returncode == -9
    (draft,) = tmp_path.iterdir()
    for path in (draft, tmp_path / "set"):
        with pytest.raises(DataError, match="did not finish"):
            sources.shards(path)
    assert f"{draft} is an unfinished" in run("convert", write("x y\n1 2\n0 3\n"), tmp_path / "set").stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no rows"),
        ([sources.arrays(a=[1]), sources.arrays(a=[1.5])], "equal streams"),
        ([{"a": [1]}], "sources.dataset"),
        (sources.arrays(a=[[1], []]), "dense rows"),
        (sources.arrays(a=[None]), "streams of numbers"),
        ("x.csv", "lacks"),
    ],
)
def test_what_cannot_be_converted_leaves_nothing(tmp_path, source, message):
    with pytest.raises((ArgumentError, DataError), match=message):
        sources.convert(source, tmp_path / "set")
    assert not os.listdir(tmp_path)


MORE_FILES = {
    "t.csv.gz": (
        gzip.compress(
            ("c;x;kind\n" + "".join(f"{'rgb'[i // 400]};{i},5;{'zya'[i // 400]}\n" for i in range(1200))).encode()
        ),
        ["--label", "kind"],
    ),
    "late.csv": ("".join(f"{i};{i};1\n" for i in range(900)) + "1,5;2;0\n", ["--label", "last"]),
    "columns.npy": (saved(np.save, np.arange(600).astype(">i4").reshape(20, 30).T), []),
    "t.arrow": (
        saved(
            lambda file: pa.feather.write_feather(pa.table({"x": range(9), "y": list("zzzzbbbba")}), file, chunksize=2)
        ),
        [],
    ),
}


@pytest.mark.parametrize("name", {**FILES, **MORE_FILES})
def test_the_command_converts_every_format_in_blocks(write, tmp_path, monkeypatch, name):
    write(idx_bytes(LABELS), "x-labels-idx1-ubyte"), write(saved(np.save, LABELS), "labels.npy")
    content, options = {**FILES, **MORE_FILES}[name]
    path = write(content, name)
    whole = eval(facts(path, *options)["python"], {"sources": sources})
    for module, constant in ((binary, "BLOCK_BYTES"), (raw_files, "BLOCK_BYTES"), (chunks, "CHUNK_BYTES")):
        monkeypatch.setattr(module, constant, 200)
    result = run("convert", path, tmp_path / "out", *options)
    assert result.exit_code == 0, result.output
    same(sources.shards(tmp_path / "out"), whole)
    assert facts(tmp_path / "out")["rows"] == len(whole)
    assert run("convert", path, tmp_path / "out", *options).exit_code == 2


_GROWTH = """
import sys
from benchmarks.memory import megabytes, reset_peak
from reader.cli import app
app(["convert", sys.argv[1], sys.argv[1] + ".out"], standalone_mode=False)
before = reset_peak()
app(["convert", sys.argv[2], sys.argv[2] + ".out"], standalone_mode=False)
print(megabytes("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("suffix", [".csv", ".npy.gz"])
@pytest.mark.slow
def test_converting_200_mb_holds_only_a_few_blocks(write, fixtures, suffix):
    def content(rows):
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, 100)}
        if suffix == ".csv":
            return (b"1," * 100 + b"a\n") * rows
        return gzip.compress(saved(np.lib.format.write_array_header_1_0, header) + bytes(400 * rows), 1)

    paths = [write(content(rows), f"{rows}{suffix}") for rows in (100, 500_000)]
    printed = subprocess.check_output([sys.executable, "-c", _GROWTH, *paths], cwd=fixtures.parent)
    assert len(sources.shards(f"{paths[1]}.out")) == 500_000
    assert float(printed.split()[-1]) < 130


def test_names_and_categories_survive_and_are_compared(write, tmp_path):
    path = write("a,c,y\n1,red,no\n2,blue,yes\n")
    table, other = (
        sources.table(path, label="y", categorical=["c"], categories=given) for given in (None, {"c": ["red", "blue"]})
    )
    stored = sources.convert(table, tmp_path / "one", lanes=2)
    assert (stored.categories, stored.feature_names) == ({"c": ["blue", "red"]}, ["a", "c=blue", "c=red"])
    assert sources.convert(DataReader(table, 1), tmp_path / "two").classes == ["no", "yes"]
    assert sources.convert(stored, tmp_path / "three").access.order_defaults["lanes"] == 2
    for join in (sources.concat, lambda *parts: sources.convert(parts, tmp_path / "four")):
        with pytest.raises(ArgumentError, match="other categories"):
            join(stored, other)


def test_the_window_follows_other_chunks_and_lanes(tmp_path):
    source = sources.convert(counting(50_000), tmp_path, chunk=10, lanes=4, window=400)
    windows = [
        DataReader(source, 8, **options).state_dict()["window"]
        for options in ({}, {"chunk": 20}, {"lanes": 128}, {"window": 95})
    ]
    assert windows == [400, 5120, 5120, 100]


def test_uneven_shares_take_few_reads(tmp_path, fetched):
    source = sources.convert(sources.arrays(features=np.zeros((25_600, 100), "f4")), tmp_path, chunk=25, window=6400)
    rows = []
    source.locate = lambda context, locate=source.locate: rows.append(len(context.ids)) or locate(context)
    assert sum(minibatch.size for minibatch in DataReader(source, 100, shard=(1, 8))) == 256 * 13
    assert rows == [900] * 4


def test_the_working_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    tmp_path.chmod(0o710)
    before = tmp_path.stat()
    monkeypatch.chdir(tmp_path)
    for rows in (100, 5):
        assert len(sources.convert(counting(rows), ".", overwrite=rows == 5, shard_bytes=240)) == rows
    assert (sorted(os.listdir()), tmp_path.stat()[:2]) == (["manifest.json", "shard-00000.npy"], before[:2])


def test_quantities_as_classes_are_refused_before_the_end(write):
    path = write("".join(f"{i}.5,1\n" for i in range(11_000)) + "damaged\n")
    with pytest.raises(DataError, match=r"line 1, .*regression"):
        next(sources.in_blocks(sources.table, path, label=0))
