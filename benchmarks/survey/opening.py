"""From a file in the page cache to rows in memory."""

import gzip
import struct
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet

from benchmarks.survey.cases import RANDOM, both_styles, case, numpy_loops, rows
from reader import DataReader, sources

LARGE, SMALL = 284_807, 569
WORDS = np.array(["private", "self-employed", "federal", "local", "state", "unpaid"])


def frame_of(count, width=30):
    x, y = rows(count, (width,), np.float64)
    return pl.DataFrame(x.round(5)).with_columns(y=y)


def matrix_of(frame):
    return frame.drop("y").cast(pl.Float32).to_numpy(order="c"), frame["y"].to_numpy()


def with_text(frame):
    columns = {name: RANDOM.choice(WORDS, len(frame)) for name in ("job", "sector", "y")}
    return frame.with_columns(**columns)


def with_gaps(frame):
    gaps = [pl.when(pl.Series(RANDOM.random(len(frame)) > 0.1)).then(pl.col(name)) for name in frame.columns[:-1]]
    return frame.with_columns(gaps)


def encoded(frame):
    return matrix_of(frame.to_dummies(["job", "sector"]).with_columns(pl.col("y").cast(pl.Categorical).to_physical()))


TABLES = {
    "A CSV with a header": {},
    "A CSV of 3 columns": {"width": 2},
    "A CSV of 5,000 columns": {"width": 5000},
    "A CSV, gzipped": {"packed": True},
    "A CSV with every cell quoted": {"form": {"quote_style": "always"}},
    "A CSV with semicolons and decimal commas": {"form": {"separator": ";", "decimal_comma": True}},
    "A CSV with a tenth of its cells missing": {"change": with_gaps, "missing": 0},
    "A CSV with text columns": {"change": with_text, "finish": encoded, "categorical": ["job", "sector"]},
    "A CSV to float64": {"dtype": "float64"},
    "A CSV to float16": {"dtype": "float16"},
}


def text_table(count, folder, width=30, packed=False, form=None, change=pl.DataFrame, finish=matrix_of, **options):
    path, form = folder / "table.csv", form or {}
    change(frame_of(count, width)).write_csv(path, **form)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes(), 6))
    told = {name: value for name, value in form.items() if name != "quote_style"}
    peers = {"Polars": lambda: finish(pl.read_csv(path, **told))}
    if not (form or options or packed):
        peers["`numpy.loadtxt`"] = lambda: np.loadtxt(path, np.float32, delimiter=",", skiprows=1)
    return {"table": lambda: sources.table(path, label="y", **options)}, peers


for name, options in TABLES.items():
    case(name, *{2: (3_000_017, SMALL), 5000: (2_003, 20)}.get(options.get("width"), (LARGE, SMALL)), **options)(
        text_table
    )


@case("Arrow", 3 * LARGE, SMALL, kind="ipc")
@case("Parquet", 3 * LARGE, SMALL, kind="parquet")
def columnar(count, folder, kind):
    path = folder / "table"
    getattr(frame_of(count), f"write_{kind}")(path)
    peers = {"Polars": lambda: matrix_of(getattr(pl, f"read_{kind}")(path))}
    if kind == "parquet":
        peers["pandas"] = lambda: np.ascontiguousarray(pyarrow.parquet.read_table(path).to_pandas(), np.float32)
    return {"parquet": lambda: sources.parquet(path, label="y")}, peers


@case("IDX, gzipped", 112_800, SMALL, opener=partial(gzip.open, compresslevel=6))
@case("IDX", 112_800, SMALL, opener=open)
def idx(count, folder, opener):
    path, pixels = folder / "images", rows(count, (28, 28), np.uint8)[0]
    with opener(path, "wb") as file:
        file.write(b"\0\0\x08\x03" + struct.pack(">3I", count, 28, 28) + np.where(pixels > 200, pixels, 0).tobytes())

    def by_hand():
        with opener(path, "rb") as file:
            return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)

    return {"idx": lambda: sources.idx(path)}, {"`numpy.frombuffer`": by_hand}


@case("CIFAR", 50_000, SMALL)
def cifar(count, folder):
    paths, (x, y) = [folder / f"{index}.bin" for index in range(5)], rows(count, (3072,), np.uint8)
    for path, part in zip(paths, np.array_split(np.c_[y.astype(np.uint8), x], 5)):
        part.tofile(path)

    def by_hand():
        return np.concatenate([np.fromfile(path, np.uint8) for path in paths]).reshape(-1, 3073)

    return {"cifar": lambda: sources.cifar(paths)}, {"`numpy.fromfile`": by_hand}


@case("Raw records", 2 * LARGE, SMALL)
def raw(count, folder):
    rows(count)[0].tofile(path := folder / "rows")
    ours = {"raw": lambda: sources.raw(path, dtype="float32", shape=54)}
    return ours, {"`numpy.fromfile`": lambda: np.fromfile(path, np.float32).reshape(-1, 54)}


@case("`.npy`", 2 * LARGE, SMALL)
def npy(count, folder):
    np.save(path := folder / "x.npy", rows(count)[0])
    return {"npy": lambda: sources.npy(path)}, {"`numpy.load`": lambda: np.load(path)}


@case("`.npz`, compressed", LARGE, SMALL, save=np.savez_compressed)
@case("`.npz`", 2 * LARGE, SMALL, save=np.savez)
def npz(count, folder, save):
    x, y = rows(count)
    save(path := folder / "rows.npz", features=x.round(1), labels=y)
    return {"npz": lambda: sources.npz(path)}, {"`numpy.load`": lambda: dict(np.load(path))}


@case("Listing a folder of images", 50_021, SMALL)
def listing(count, folder):
    from PIL import Image

    Image.new("RGB", (8, 8)).save(first := folder / ".first.jpg")
    for index in range(count):
        (folder / str(index % 100)).mkdir(exist_ok=True)
        (folder / str(index % 100) / f"{index}.jpg").write_bytes(first.read_bytes())

    def by_hand():
        classes = sorted(path for path in folder.iterdir() if path.is_dir())
        return [(path, label) for label, own in enumerate(classes) for path in sorted(map(str, own.glob("*.jpg")))]

    return {"images": lambda: sources.images(folder)}, {"`Path.glob`": by_hand}


@case("From a config to the end of an epoch", LARGE, SMALL)
def config(count, folder):
    frame_of(count).write_csv(path := folder / "table.txt", separator=" ", include_header=False)

    def by_hand(read):
        values = read()
        hot = np.eye(7, dtype=np.float32)[values[:, -1].astype(int)]
        numpy_loops(np.ascontiguousarray(values[:, :-1], np.float32), hot)["NumPy loop"]()

    peers = {
        "Polars and a loop": lambda: by_hand(lambda: pl.read_csv(path, separator=" ", has_header=False).to_numpy()),
        "pandas and a loop": lambda: by_hand(lambda: pd.read_csv(path, sep=" ", header=None).to_numpy()),
    }
    text = "reader=[labelPosition=Last]"
    return {"config": lambda: both_styles(DataReader.from_config(text, file=path))["GetMinibatch"]()}, peers
