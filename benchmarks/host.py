"""Shuffled epochs on the host. Every contender hands over every stream of every minibatch."""

from functools import partial

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from benchmarks.data import fashion_mnist
from benchmarks.timing import fastest, race, ratio_row
from reader import DataReader, Matrix, Normalize, OneHot, sources
from reader.support.machine import cores


def use(features, labels):
    return len(features), len(labels)


def ours(source, size, **options):
    reader, features, labels = DataReader(source, size, **options), Matrix(), Matrix()

    def iterate():
        for minibatch in reader:
            use(minibatch["features"], minibatch["labels"])

    def get_minibatch():
        reader.StartMinibatchLoop(size, reader.epoch)
        while reader.GetMinibatch(features, labels):
            use(features.array, labels.array)

    return {"for": iterate, "get": get_minibatch}


def loops(features, labels, size):
    """What one writes by hand, on data that is already converted."""
    random, x, y = np.random.default_rng(0), torch.from_numpy(features), torch.from_numpy(labels)

    def take():
        order = random.permutation(len(features))
        for start in range(0, len(order), size):
            ids = order[start : start + size]
            use(features.take(ids, 0), labels.take(ids, 0))

    def index():
        order = random.permutation(len(features))
        for start in range(0, len(order), size):
            ids = order[start : start + size]
            use(features[ids], labels[ids])

    def index_select(threads):
        torch.set_num_threads(threads)
        for ids in torch.randperm(len(x)).split(size):
            # As `use`, but a tensor's len is slow.
            _ = x.index_select(0, ids), y.index_select(0, ids)

    selects = {f"loop: index_select, {n} thread(s)": partial(index_select, n) for n in {1, cores()}}
    return {"loop: NumPy take": take, "loop: NumPy index": index, **selects}


def loaders(features, labels, size):
    data = TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
    default = DataLoader(data, size, shuffle=True)
    sampled = DataLoader(data, None, sampler=BatchSampler(RandomSampler(data), size, drop_last=False))

    def drain(loader, threads):
        torch.set_num_threads(threads)
        for _ in loader:
            pass

    kinds = {"default": default, "sampler": sampled}
    return {f"{kind} {n}": partial(drain, loader, n) for kind, loader in kinds.items() for n in {1, cores()}}


def compare(title, source, ready, targets, **options):
    """`targets` gives, for each minibatch size, the least ratio to each kind of peer."""
    kinds = {"loop": "The best loop", "default": "DataLoader", "sampler": "DataLoader, batch sampler"}
    met = True
    for size, wanted in targets.items():
        peers = {**loops(*ready, size), **(loaders(*ready, size) if "default" in wanted else {})}
        times = race({**ours(source, size, **options), **peers})
        mine = f"{title}, minibatches of {size}", len(source), "rows", max(times["for"], times["get"])
        for kind, target in wanted.items():
            met &= ratio_row(*mine, kinds[kind], times[fastest(times, kind)], target)
    return met


def images():
    source = fashion_mnist()
    mean, std = sources.mean_std(source)
    rows = source.read(range(len(source)))
    ready = (rows["features"].astype(np.float32) - mean) / std, np.eye(10, dtype=np.float32)[rows["labels"]]
    transforms = {"features": Normalize(mean, std), "labels": OneHot(10)}
    targets = dict.fromkeys((50, 128, 256, 1024), {"loop": 2, "default": 25, "sampler": 8})  # noqa: RUF024
    return compare("Fashion-MNIST", source, ready, targets, transforms=transforms)


def random_table(rows, columns, targets):
    random = np.random.default_rng(0)
    features, labels = random.random((rows, columns), np.float32), random.integers(0, 3, rows)
    source = sources.arrays(features=features, labels=labels)
    return compare(f"{rows:,} x {columns} float32", source, (features, labels), targets)


def run():
    large = {32: {"loop": 2}, 128: {"loop": 4}, 256: {"loop": 4}, 1024: {"loop": 4}}
    tiny = {size: {"loop": None, "default": 10} for size in (16, 50, 150)}
    return all([images(), random_table(5_000_000, 28, large), random_table(150, 4, tiny)])
