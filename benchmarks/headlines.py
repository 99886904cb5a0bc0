"""Our side of the other suites' work, as cases for `against`. They have no peers."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import host
from benchmarks.data import fashion_mnist
from benchmarks.sparse import random_rows
from benchmarks.survey.cases import RANDOM, case, rows
from benchmarks.timing import drain
from reader import DataReader, Dense, Flip, Normalize, OneHot, Pad, PaddedCrop, RandomResizedCrop, sources


def epoch(source, size, **options):
    return {"for": partial(drain, DataReader(source, size, **options))}, {}


@case("Fashion-MNIST, minibatches of 1024", 60_000, 1000, size=1024)
@case("Fashion-MNIST, minibatches of 50", 60_000, 1000, size=50)
def fashion(count, _, size):
    source = sources.arrays(**fashion_mnist().read(range(count)))
    return host.ours(source, size, transforms={"features": Normalize(73, 90), "labels": OneHot(10)}), {}


@case("28 float32, minibatches of 1024", 5_000_000, 150, size=1024)
@case("28 float32, minibatches of 32", 5_000_000, 150, size=32)
def table(count, _, size):
    features, labels = rows(count, (28,))
    return host.ours(sources.arrays(features=features, labels=labels), size), {}


@case("Sparse rows, made dense", 200_000, 1000, size=256, width=1000, chain=[Dense()])
@case("Sparse rows, minibatches of 4096", 10**6, 1000, size=4096)
@case("Sparse rows, minibatches of 256", 10**6, 1000, size=256)
@case("Sparse rows, minibatches of 32", 10**6, 1000, size=32)
def sparse(count, _, size, width=10**5, chain=()):
    source = sources.arrays(features=random_rows(count, width, 20), labels=np.arange(count))
    return epoch(source, size, transforms={"features": chain})


@case("Padded sequences, 300 frames of 40", 4000, 100, mean=300, shape=(40,))
@case("Padded sequences, 30 tokens", 200_000, 1000, mean=30, shape=())
def padded(count, _, mean, shape):
    items = [np.ones((length, *shape), np.float32) for length in RANDOM.poisson(mean, count) + 1]
    return epoch(sources.arrays(x=items), 64 * mean, transforms={"x": Pad()})


@case("Augmented JPEGs, cached", 512, 32, cache_bytes=1 << 30)
@case("Augmented JPEGs, first sweep", 256, 32, cache_bytes=0)
def photographs(count, _, cache_bytes):
    found = sorted(Path(os.environ.get("JPEGS", "../shared/data/coco/images/train2017")).resolve().glob("*.jpg"))
    source = sources.images([found[index % len(found)] for index in range(count)], cache_bytes=cache_bytes)
    return epoch(source, 32, transforms={"features": [RandomResizedCrop(224), Flip(), Normalize(120, 60)]})


@case("3 x 32 x 32 in memory: crop, flip, normalise", 20_000, 500)
def crops(count, _):
    source = sources.arrays(features=rows(count, (3, 32, 32), np.uint8)[0])
    return epoch(source, 128, transforms={"features": [PaddedCrop(4), Flip(), Normalize(120, 60)]})


@case("Parsing LIBSVM", 40_000, 500)
def libsvm(count, folder):
    lines = ("1 " + " ".join(f"{7 * i + 1}:{x:.6f}" for i, x in enumerate(row)) for row in RANDOM.random((count, 75)))
    (folder / "rows.svm").write_text("\n".join(lines))
    return {"libsvm": partial(sources.libsvm, folder / "rows.svm")}, {}


@case("Parsing CTF", 200_000, 500, line="|y 1 |x" + " %.6f" * 28, read=sources.ctf, width=28)
@case("Parsing a table of pixels", 30_000, 500, line="1" + ",%d" * 784, read=partial(sources.table, label=0), width=784)
def text(count, folder, line, read, width):
    np.savetxt(folder / "rows.txt", RANDOM.random((count, width)) * 255, line)
    return {"parse": partial(read, folder / "rows.txt")}, {}
