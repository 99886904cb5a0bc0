"""How far the peak of resident memory rises, each time in a fresh process. Needs Linux."""

import io
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import shards
from benchmarks.timing import drain, marked, row, table
from reader import DataReader, Normalize, OneHot, sources


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def epochs(rows, columns, size):
    def read(count):
        source = sources.arrays(features=features[:count], labels=labels[:count])
        reader = DataReader(source, size, transforms={"features": Normalize(1, 2), "labels": OneHot(10)})
        return sum(minibatch.size for _ in range(2) for minibatch in reader)

    features, labels = np.ones((rows, columns), np.uint8), np.ones(rows, np.int64)
    read(10)  # Loads Numba, which is a cost of the import and not of reading.
    before = reset_peak()
    read(rows)
    return f"Two epochs of {rows:,} x {columns}, minibatches of {size}", megabytes("VmHWM") - before, 64


def opening(copies):
    np.savetxt(text := io.BytesIO(), np.random.default_rng(0).normal(size=(1000, 28)), "1" + ",%.6f" * 28)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table.csv")).write_bytes(text.getvalue())
        sources.table(path, label=0)
        size, before = path.write_bytes(text.getvalue() * copies), reset_peak()
        arrays = sum(array.nbytes for array in sources.table(path, label=0).access.columns[0].values()) / 1e6
    work = f"Opening a table of {size / 1e6:,.0f} MB as arrays of {arrays:.0f} MB"
    return work, megabytes("VmHWM") - before, 1.5 * arrays + 32


def sweep(name):
    with shards.written(name) as folder:
        reset_peak()
        drain(shards.reader_of(folder))
    work = f"The whole process, in a sweep of {shards.DATA_BYTES / 1e9:.0f} GB of shards of {name}"
    return work, megabytes("VmHWM"), shards.DATA_BYTES / 10 / 1e6


def run():
    table("Work", "MB", "Limit")
    met, shapes = True, [(60_000, 784, 128), (10**6, 784, 1024), (10**8, 28, 256)]
    jobs = [(epochs, *shape) for shape in shapes] + [(opening, 500), (opening, 4000)]
    for job in jobs + [(sweep, name) for name in shards.SHAPES]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            work, used, limit = fresh.submit(*job).result()
        met &= used < limit
        row(work, f"{used:.0f}", marked(f"{limit:.0f}", used < limit))
    return met
