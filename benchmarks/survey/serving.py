"""Epochs over rows in memory. A peer holds its rows ready, wherever they can be converted once."""

import json

import ml_dtypes
import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.survey.cases import RANDOM, SIZE, both_styles, case, loop, numpy_loops, rows
from benchmarks.timing import drain
from reader import DataReader, Normalize, OneHot, Reshape, Standardize, sources

LARGE, SMALL = 581_012, 1_797
PICTURES = 73_257, 500


def arrays(features, labels):
    return sources.arrays(features=features, labels=labels)


def windows(count):
    order = np.arange(count)
    for start in range(0, count, 7000):
        RANDOM.shuffle(order[start : start + 7000])
    return order


def chunks(count):
    order = (RANDOM.permutation(-(-count // 100))[:, None] * 100 + np.arange(100)).ravel()
    order = order[order < count]
    for start in range(0, count, 25_600):
        RANDOM.shuffle(order[start : start + 25_600])
    return order


@case("`chunk=100`", LARGE, SMALL, order=chunks, chunk=100, lanes=8)
@case("`replacement=True`", LARGE, SMALL, order=lambda count: RANDOM.integers(0, count, count), replacement=True)
@case("`window=7000`", LARGE, SMALL, order=windows, window=7000)
@case("`window=50`", LARGE, SMALL, order=windows, window=50)
@case("Drop mode", LARGE, SMALL, minibatch_mode="drop")
@case("Full mode", LARGE, SMALL, minibatch_mode="full")
@case("`num_workers=0`", LARGE, SMALL, num_workers=0)
@case("Minibatches of 20,000", LARGE, SMALL, size=20_000)
@case("Minibatches of 1", 50_021, SMALL, size=1)
@case("Rows of 54 float32, minibatches of 96", LARGE, SMALL)
def plain(count, _, size=SIZE, order=RANDOM.permutation, **options):
    data = rows(count)
    return both_styles(arrays(*data), size, **options), numpy_loops(*data, size, order)


@case("Rows of 20,531 float32", 4_001, 100, shape=(20_531,))
@case("Rows of 3 float32", 3_000_017, SMALL, shape=(3,))
def widths(count, _, shape):
    data = rows(count, shape)
    return both_styles(arrays(*data)), numpy_loops(*data)


@case("`shuffle=False`", LARGE, SMALL)
def unshuffled(count, _):
    x, y = rows(count)

    def copies():
        for start in range(0, count, SIZE):
            x[start : start + SIZE].copy(), y[start : start + SIZE].copy()

    return both_styles(arrays(x, y), shuffle=False), {"Copied slices": copies}


@case("Rank 3 of 8", LARGE, SMALL)
def one_rank(count, _):
    data = rows(count)
    peers = numpy_loops(*data, order=lambda count: RANDOM.permutation(count)[3::8].copy())
    return both_styles(arrays(*data), 8 * SIZE, shard=(3, 8)), peers


@case("Epochs of 5,000", LARGE, 5_000)
def short_epochs(count, _):
    data = rows(count)
    reader = DataReader(arrays(*data), SIZE, epoch_size=5000)
    return {"for": lambda: [drain(reader.tuples()) for _ in range(count // 5000)]}, numpy_loops(*data)


@case("A pandas data frame", LARGE, SMALL, arrange=pd.DataFrame)
@case("A slice of the columns", LARGE, SMALL, arrange=lambda x: x[:, 1:])
def layouts(count, _, arrange):
    x, y = rows(count)
    return both_styles(arrays(arrange(x), y)), numpy_loops(np.ascontiguousarray(arrange(x)), y)


@case("Column-major rows, which neither side copies", LARGE, SMALL)
def column_major(count, _):
    x, y = rows(count)
    x = np.asfortranarray(x)
    return both_styles(arrays(x, y)), {"NumPy loop": loop(count, lambda ids: (x[ids], y.take(ids)))}


@case("Twelve streams", LARGE, SMALL)
def many_streams(count, _):
    columns = {str(index): rows(count, ())[0] for index in range(12)}
    take = loop(count, lambda ids: {name: column.take(ids) for name, column in columns.items()})
    return both_styles(sources.arrays(**columns)), {"NumPy loop": take}


@case("A stream of strings", LARGE, SMALL)
def strings(count, _):
    x, y = rows(count)
    names = y.astype(str).astype(object)
    return both_styles(arrays(x, names)), numpy_loops(x, names)


@case("float64 to float32", LARGE, SMALL, stored=np.float64, served=np.float32)
@case("float32 to float64", LARGE, SMALL, stored=np.float32, served=np.float64)
@case("float32 to bfloat16", LARGE, SMALL, stored=np.float32, served=ml_dtypes.bfloat16)
@case("float32 to float16", LARGE, SMALL, stored=np.float32, served=np.float16)
@case("float16 to float32", LARGE, SMALL, stored=np.float16, served=np.float32)
def casts(count, _, stored, served):
    x, y = rows(count, dtype=stored)
    return both_styles(arrays(x, y), dtype=served), numpy_loops(x.astype(served), y)


@case("`Reshape`", LARGE, SMALL, transform=lambda _: Reshape(6, 9))
@case("`Standardize`", LARGE, SMALL, transform=lambda _: Standardize())
@case("`Normalize`, by feature", LARGE, SMALL, transform=lambda x: Normalize(x.mean(0), x.std(0)))
def scaled(count, _, transform):
    x, y = rows(count)
    return both_styles(arrays(x, y), transforms={"features": transform(x)}), numpy_loops(x, y)


@case("`Normalize`, by channel, to float16", *PICTURES, shape=(3, 32, 32), dtype="float16")
@case("`Normalize`, NHWC to NCHW", *PICTURES, shape=(32, 32, 3), layout="NCHW")
@case("`Normalize`, NCHW to NHWC", *PICTURES, shape=(3, 32, 32), layout="NHWC")
def pictures(count, _, shape, **options):
    x, y = rows(count, shape, np.uint8)
    ours = both_styles(arrays(x, y), transforms={"features": Normalize([125, 123, 114], [63, 62, 67])}, **options)
    return ours, numpy_loops(x.astype(options.get("dtype", "float32")), y)


@case("`OneHot(1000)`, smoothed", LARGE, SMALL, classes=1000)
@case("`OneHot(7)`, smoothed", LARGE, SMALL, classes=7)
def one_hot(count, _, classes):
    (x, y), eye = rows(count, classes=classes), np.eye(classes, dtype=np.float32) * 0.9 + 0.1 / classes
    take = loop(count, lambda ids: (x.take(ids, 0), eye.take(y.take(ids), 0)))
    return both_styles(arrays(x, y), transforms={"labels": OneHot(classes, 0.1)}), {"NumPy loop": take}


@case("A per-sample function", 50_021, SMALL)
def per_sample(count, _):
    def noisy(row, generator):
        return row + generator.standard_normal(len(row), np.float32)

    x, y = rows(count)
    take = loop(count, lambda ids: (np.array([noisy(row, RANDOM) for row in x.take(ids, 0)]), y.take(ids)))
    return both_styles(arrays(x, y), transforms={"features": noisy}), {"NumPy loop": take}


@case("`concat` of 200", LARGE, SMALL, view=lambda x, y: joined(x, y, 200))
@case("`concat` of 5", LARGE, SMALL, view=lambda x, y: joined(x, y, 5))
@case("`fold`", LARGE, SMALL, view=lambda x, y: sources.fold(arrays(x, y), 2, 10)[0])
@case("`split`", LARGE, SMALL, view=lambda x, y: sources.split(arrays(x, y), [0.9, 0.1])[0])
def views(count, _, view):
    x, y = rows(count)
    source = view(x, y)
    return both_styles(source), numpy_loops(x[: len(source)], y[: len(source)])


def joined(x, y, parts):
    return sources.concat(*map(arrays, np.array_split(x, parts), np.array_split(y, parts)))


@case("Shards in the page cache", 4_000_037, SMALL, convert=True)
@case("A mapped `.npy`", LARGE, SMALL, convert=False)
def on_disk(count, folder, convert):
    x, y = rows(count)
    np.save(folder / "x.npy", x), np.save(folder / "y.npy", y)
    source = sources.npy(folder / "x.npy", folder / "y.npy", mmap=True)
    mapped = (np.asarray(np.load(folder / name, "r")) for name in ("x.npy", "y.npy"))
    return both_styles(sources.convert(source, folder / "shards") if convert else source), numpy_loops(*mapped)


class Pairs:
    def __init__(self, features, labels):
        self.features, self.labels = features, labels
        self.streams = [("features", features.shape[1:], features.dtype), ("labels", (), labels.dtype)]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.features[index], self.labels[index]

    def read(self, ids):
        return {"features": self.features[ids], "labels": self.labels[ids]}


@case("A `TensorDataset`", 50_021, SMALL, convert=torch.from_numpy, kind=TensorDataset)
@case("A data set of tensors", 50_021, SMALL, convert=torch.from_numpy)
@case("A data set of arrays", 50_021, SMALL, convert=np.asarray)
def datasets(count, _, convert, kind=Pairs):
    pairs = kind(*map(convert, rows(count)))
    return both_styles(sources.dataset(pairs)), {"DataLoader": lambda: drain(DataLoader(pairs, SIZE, shuffle=True))}


@case("Your own source", LARGE, SMALL)
def own_source(count, _):
    pairs = Pairs(*rows(count))
    return both_styles(pairs), {"A loop over its `read`": loop(count, pairs.read)}


@case('`output="torch"`', LARGE, SMALL)
def tensors(count, _):
    x, y = rows(count)
    tx, ty = map(torch.from_numpy, (x, y))

    def select():
        for ids in torch.randperm(count).split(SIZE):
            tx.index_select(0, ids), ty.index_select(0, ids)

    take = loop(count, lambda ids: (torch.from_numpy(x.take(ids, 0)), torch.from_numpy(y.take(ids))))
    return both_styles(arrays(x, y), output="torch"), {"`index_select` loop": select, "NumPy loop": take}


@case("State as JSON at every step", LARGE, SMALL)
def saving(count, _):
    x, y = rows(count)
    reader = DataReader(arrays(x, y), SIZE)
    take = loop(count, lambda ids: (x.take(ids, 0), y.take(ids), json.dumps(RANDOM.bit_generator.state)))
    return {"for": lambda: [json.dumps(reader.state_dict()) and None for _ in reader]}, {"NumPy loop": take}


@case("`mean_std`, by channel", *PICTURES, shape=(3, 32, 32), dtype=np.uint8, per="channel", axis=(0, 2, 3))
@case("`mean_std`, by feature", LARGE, SMALL, shape=(54,), dtype=np.float32, per="feature", axis=0)
def statistics(count, _, shape, dtype, per, axis):
    x, y = rows(count, shape, dtype)
    ours = {"mean_std": lambda: sources.mean_std(arrays(x, y), per=per)}
    return ours, {"NumPy": lambda: (x.mean(axis), x.std(axis))}
