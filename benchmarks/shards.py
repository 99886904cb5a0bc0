"""A sweep over shards that are not in the page cache, beside a plain read of the same files. Needs Linux."""

import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import drain, ratio_row
from reader import DataReader, sources

DATA_BYTES = 4_000_000_000
SHAPES = {
    "28 float32": ((28,), np.float32),
    "784 uint8": ((784,), np.uint8),
    "3 x 224 x 224 uint8": ((3, 224, 224), np.uint8),
}


@contextmanager
def written(name):
    shape, dtype = SHAPES[name]
    rows = 8_000_000 // np.empty(shape, dtype).nbytes
    block = {
        "features": np.random.default_rng(0).integers(0, 256, (rows, *shape)).astype(dtype),
        "labels": np.arange(rows),
    }
    with tempfile.TemporaryDirectory(dir=os.environ.get("SHARDS_DIR", "/var/tmp")) as parent:
        folder = Path(parent, "shards")
        sources.convert((sources.arrays(**block) for _ in range(DATA_BYTES // 8_000_000)), folder)
        yield folder


def reader_of(folder):
    source = sources.shards(folder)
    return DataReader(source, 32 if len(source.streams[0].shape) > 1 else 256)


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


def run():
    met = True
    for name in SHAPES:
        with written(name) as folder:
            size = sum(path.stat().st_size for path in folder.glob("*.npy"))
            calls = partial(plain_read, folder), partial(drain, reader_of(folder))
            rounds = [[cold_seconds(folder, call) for call in calls] for _ in range(6)]
        plain, ours = map(statistics.median, zip(*rounds[1:]))
        met &= ratio_row(f"Shards of {name}, from the disk", size, "B", ours, "A sequential read", plain, 0.7)
    return met
