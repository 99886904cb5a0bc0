"""From a text file to the end of a first shuffled sweep. The peers only make a row-major float32 matrix and labels."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv

from benchmarks.data import fashion_mnist
from benchmarks.timing import race, ratio_row
from reader import DataReader, sources


def ours(path):
    return sum(minibatch.size for minibatch in DataReader(sources.table(path, label=0), 128))


def peers(path, separator, width, whole):
    """Each is told the types, so that it infers nothing. Where the cells are whole, both types are tried."""

    def with_polars(dtype):
        frame = pl.read_csv(
            path,
            separator=separator,
            has_header=False,
            quote_char=None,
            schema=dict.fromkeys(map(str, range(width)), dtype),
        )
        return frame.drop("0").to_numpy(order="c").astype(np.float32, copy=False), frame["0"].to_numpy()

    def with_pyarrow(dtype):
        options = {
            "read_options": pa.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 22),
            "parse_options": pa.csv.ParseOptions(delimiter=separator, quote_char=False),
            "convert_options": pa.csv.ConvertOptions(
                column_types={f"f{i}": dtype for i in range(width)}, null_values=[]
            ),
        }
        table = pa.csv.read_csv(path, **options)
        parts = [batch.to_tensor(row_major=True).to_numpy() for batch in table.drop_columns("f0").to_batches()]
        return np.concatenate(parts, dtype=np.float32), table["f0"].to_numpy()

    def with_pandas():
        values = pd.read_csv(
            path, sep=separator, header=None, dtype=np.uint8 if whole else np.float32, na_filter=False
        ).to_numpy()
        return np.ascontiguousarray(values[:, 1:], np.float32), values[:, 0]

    found = {
        "Polars": partial(with_polars, pl.Float32),
        "PyArrow": partial(with_pyarrow, pa.float32()),
        "pandas": with_pandas,
    }
    if whole:
        found.update(
            {"Polars uint8": partial(with_polars, pl.UInt8), "PyArrow uint8": partial(with_pyarrow, pa.uint8())}
        )
    return found


def write_tables(folder):
    rows = fashion_mnist().read(range(60_000))
    pixels = np.c_[rows["labels"], rows["features"].reshape(60_000, -1)]
    random = np.random.default_rng(0)
    decimals = np.c_[random.integers(0, 2, 500_000), random.normal(size=(500_000, 28))]
    tables = {
        "A table of pixels, spaces": (pixels, " ", "%d", 3),
        "A table of pixels, commas": (pixels, ",", "%d", 3),
        "A table of decimals, 6 places": (decimals, ",", ["%d"] + ["%.6f"] * 28, 2),
        "A table of decimals, 19 digits": (decimals[:200_000], ",", "%.18e", 2),
    }
    for index, (name, (values, separator, form, target)) in enumerate(tables.items()):
        np.savetxt(folder / f"{index}.txt", values, form, separator)
        yield name, folder / f"{index}.txt", separator, values.shape[1], form == "%d", target


def run():
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for name, path, *form, target in list(write_tables(Path(folder))):
            others = peers(path, *form)
            matrix = sources.table(path, label=0).access.columns[0]["features"]
            assert all(np.allclose(read()[0], matrix, rtol=1e-6) for read in others.values())
            times = race({"ours": partial(ours, path), **others}, rounds=3)
            peer = min(others, key=times.get)
            met &= ratio_row(name, path.stat().st_size, "B", times["ours"], peer.split()[0], times[peer], target)
    return met
