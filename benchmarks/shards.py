"""A sweep over shards that are not in the page cache, beside a plain read of the same files. Needs Linux."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.memory import megabytes, reset_peak
from benchmarks.timing import Table, drain
from reader import DataReader, sources

DATA_BYTES = 4_000_000_000
CAP_MB = DATA_BYTES / 10 / 1e6
SHAPES = {
    "28 float32": ((28,), np.float32),
    "784 uint8": ((784,), np.uint8),
    "3 x 224 x 224 uint8": ((3, 224, 224), np.uint8),
}


def write(folder, shape, dtype):
    rows = 8_000_000 // np.empty(shape, dtype).nbytes
    block = {
        "features": np.random.default_rng(0).integers(0, 256, (rows, *shape)).astype(dtype),
        "labels": np.arange(rows),
    }
    sources.convert((sources.arrays(**block) for _ in range(DATA_BYTES // 8_000_000)), folder)


def forget(folder):
    for path in folder.glob("*.npy"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(folder):
    buffer = bytearray(1 << 20)
    for path in sorted(folder.glob("*.npy")):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def cold_seconds(folder, call):
    forget(folder)
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(folder, size):
    """Seconds for the plain read and for a sweep, and the whole process's peak memory."""
    reader = DataReader(sources.shards(folder), size)
    reset_peak()
    calls = (lambda: plain_read(folder), lambda: drain(reader))
    rounds = [[cold_seconds(folder, call) for call in calls] for _ in range(6)]
    return *map(statistics.median, zip(*rounds[1:])), megabytes("VmHWM")


def run():
    table = Table("Shards, GB a second", "row", "plain read", "shuffled sweep", "ratio", f"peak MB (cap {CAP_MB:.0f})")
    for name, (shape, dtype) in SHAPES.items():
        with tempfile.TemporaryDirectory(dir=os.environ.get("SHARDS_DIR", "/var/tmp")) as parent:
            folder = Path(parent, "shards")
            write(folder, shape, dtype)
            size = sum(path.stat().st_size for path in folder.glob("*.npy")) / 1e9
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                plain, ours, peak = fresh.submit(measure, folder, 32 if len(shape) > 1 else 256).result()
        table.met &= peak < CAP_MB
        rates = f"{size / plain:.2f}", f"{size / ours:.2f}"
        table.row(name, *rates, table.ratio(plain / ours, 0.7), f"{peak:.0f}" + " (MISSED)" * (peak >= CAP_MB))
    return table.met
