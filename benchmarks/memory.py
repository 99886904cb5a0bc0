"""How far the peak of resident memory rises above the data while two epochs are read. Needs Linux."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.timing import Table
from reader import DataReader, Normalize, OneHot, sources

LIMIT_MB = 64


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def growth(rows, columns, size):
    def read(count):
        source = sources.arrays(features=features[:count], labels=labels[:count])
        reader = DataReader(source, size, transforms={"features": Normalize(1, 2), "labels": OneHot(10)})
        return sum(minibatch.size for _ in range(2) for minibatch in reader)

    features, labels = np.ones((rows, columns), np.uint8), np.ones(rows, np.int64)
    read(10)  # Loads Numba, which is a cost of the import and not of reading.
    before = reset_peak()
    read(rows)
    return megabytes("VmHWM") - before


def run():
    table = Table("Memory beyond the data", "data", "minibatch", "MB")
    for shape in [(60_000, 784, 128), (1_000_000, 784, 128), (60_000, 784, 1024), (10**6, 28, 256), (10**8, 28, 256)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            used = fresh.submit(growth, *shape).result()
        table.met &= used < LIMIT_MB
        table.row(f"{shape[0]:,} x {shape[1]}", shape[2], f"{used:.0f}" + " (MISSED)" * (used >= LIMIT_MB))
    return table.met
