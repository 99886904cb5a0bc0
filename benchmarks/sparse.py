"""Parsing LIBSVM and CTF, and serving sparse rows and sequences."""

import tempfile
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse
import torch
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.data import fashion_mnist
from benchmarks.timing import drain, race, ratio_row
from reader import DataReader, Dense, Pad, sources


def random_rows(rows, width, stored, *, ones=False):
    random = np.random.default_rng(0)
    indptr = np.append(0, random.poisson(stored, rows).cumsum()).astype(np.int32)
    values = np.ones(indptr[-1], np.float32) if ones else random.random(indptr[-1], np.float32).round(6)
    matrix = scipy.sparse.csr_array((values, random.integers(0, width, indptr[-1], np.int32), indptr), (rows, width))
    matrix.sum_duplicates()
    return matrix


def libsvm(folder):
    for name, matrix in {
        "75 decimals a row": random_rows(40_000, 47_000, 75),
        "14 ones a row": random_rows(300_000, 123, 14, ones=True),
    }.items():
        path = folder / "rows.txt"
        dump_svmlight_file(matrix, np.arange(matrix.shape[0]) % 2 * 2 - 1, str(path), zero_based=False)
        theirs = partial(load_svmlight_file, path, dtype=np.float32, zero_based=False)
        times = race({"ours": partial(sources.libsvm, path), "theirs": theirs}, 3)
        yield f"LIBSVM, {name}", path.stat().st_size, "B", times["ours"], "scikit-learn", times["theirs"], 3


def ctf(folder):
    random = np.random.default_rng(0)
    pixels = fashion_mnist().read(range(60_000))["features"].reshape(-1, 784)
    for name, (rows, form) in {
        "pixels": (pixels, "%d"),
        "decimals": (random.standard_normal((400_000, 28)), "%.6f"),
    }.items():
        paths, cells = [folder / "rows.ctf", folder / "rows.txt"], " ".join([form] * rows.shape[1])
        for path, line in zip(paths, (f"|y 1 |x {cells}", f"1 {cells}")):
            np.savetxt(path, rows, line)
        times = race({"ctf": partial(sources.ctf, paths[0]), "table": partial(sources.table, paths[1], label=0)})
        times["table"] *= paths[0].stat().st_size / paths[1].stat().st_size
        yield f"Dense CTF, {name}", paths[0].stat().st_size, "B", times["ctf"], "Our table", times["table"], 0.5


def by_hand(count, size, take):
    order = np.random.permutation(count)
    for start in range(0, count, size):
        take(order[start : start + size])


def sparse_rows():
    for rows, width, stored, size, dense in [
        (10**6, 10**5, 20, 32, False),
        (10**6, 10**5, 20, 256, False),
        (10**6, 10**5, 20, 4096, False),
        (200_000, 47_000, 200, 256, False),
        (200_000, 1000, 20, 256, True),
    ]:
        matrix, labels = random_rows(rows, width, stored), np.arange(rows)
        reader = DataReader(
            sources.arrays(features=matrix, labels=labels), size, transforms={"features": [Dense()] * dense}
        )

        def take(ids, matrix=matrix, labels=labels, dense=dense):
            return matrix[ids].toarray() if dense else matrix[ids], labels[ids]

        times = race({"ours": partial(drain, reader), "theirs": partial(by_hand, rows, size, take)}, 3)
        work = f"Sparse rows, {stored} of {width:,}, minibatches of {size}" + ", made dense" * dense
        yield work, rows, "rows", times["ours"], "SciPy's row indexing", times["theirs"], 1 if dense else 2


def sequences():
    random = np.random.default_rng(0)
    for name, count, mean, shape in [("30 tokens", 200_000, 30, ()), ("300 frames of 40", 4000, 300, (40,))]:
        items = [
            np.ones((length, *shape), np.float32 if shape else np.int64) for length in random.poisson(mean, count) + 1
        ]
        reader, tensors = (
            DataReader(sources.arrays(x=items), 64 * mean, transforms={"x": Pad()}),
            list(map(torch.from_numpy, items)),
        )

        def take(ids, tensors=tensors):
            chosen = [tensors[i] for i in ids.tolist()]
            return torch.nn.utils.rnn.pad_sequence(chosen, batch_first=True), list(map(len, chosen))

        times = race({"ours": partial(drain, reader), "theirs": partial(by_hand, count, 64, take)}, 3)
        yield f"Padded sequences, {name}", count, "rows", times["ours"], "`pad_sequence`", times["theirs"], 1


def run():
    with tempfile.TemporaryDirectory() as folder:
        met = [ratio_row(*row) for row in chain(libsvm(Path(folder)), ctf(Path(folder)), sparse_rows(), sequences())]
    return all(met)
