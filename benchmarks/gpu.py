"""The GPU's two modes beside PyTorch and beside plain copies, on one card. Every epoch ends with a synchronisation."""

import sys
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from benchmarks.timing import drain, fastest, race, ratio_row, ratio_table
from reader import DataReader, Normalize, OneHot, sources
from reader.support.machine import cores


def synchronised(call):
    def run():
        call()
        torch.cuda.synchronize()

    return run


def images(count, shape):
    random = np.random.default_rng(0)
    return random.integers(0, 256, (count, *shape), np.uint8), random.integers(0, 10, count)


def ours(features, labels, size, mode, output=None):
    transforms = {"features": Normalize(128, 64), "labels": OneHot(10)}
    source = sources.arrays(features=features, labels=labels)
    reader = DataReader(source, size, transforms=transforms, device="cuda", gpu_mode=mode, output=output)
    return partial(drain, reader.tuples())


def data_loader(features, labels, size, *, workers, sampler):
    """It sends bytes and converts them on the GPU, which is its best way."""
    data = TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
    options = {"num_workers": workers, "pin_memory": True, "persistent_workers": workers > 0}
    if sampler:
        loader = DataLoader(data, None, sampler=BatchSampler(RandomSampler(data), size, False), **options)
    else:
        loader = DataLoader(data, size, shuffle=True, **options)
    eye = torch.eye(10, device="cuda")

    def epoch():
        for x, y in loader:
            _ = x.cuda(non_blocking=True).float().sub_(128).div_(64), eye[y.cuda(non_blocking=True)]

    return epoch


def timed(contenders):
    return race({name: synchronised(call) for name, call in contenders.items()}, rounds=3)


def small_minibatches():
    features, labels = images(60_000, (28, 28))
    x, y = (torch.from_numpy(features).cuda().float() - 128) / 64, torch.eye(10).cuda()[torch.from_numpy(labels).cuda()]

    def loop():
        for ids in torch.randperm(len(x), device="cuda").split(128):
            _ = x.index_select(0, ids), y.index_select(0, ids)

    mine = {f"as {output or 'cupy'}": ours(features, labels, 128, "resident", output) for output in (None, "torch")}
    times = timed({**mine, "loop": loop, "loader": data_loader(features, labels, 128, workers=0, sampler=False)})
    for name in mine:
        timing = f"Resident, minibatches of 128, {name}", len(x), "rows", times[name]
        yield *timing, "An indexing loop", times["loop"], 3
        yield *timing, "DataLoader, pinned", times["loader"], 50


def large_minibatches():
    features, labels = images(200_000, (3, 32, 32))
    pinned = torch.from_numpy(features).pin_memory()
    there, spare = pinned.cuda(), torch.empty(features.shape, dtype=torch.uint8, device="cuda")
    settings = [(0, True), (min(cores(), 8), True), (min(cores(), 16), True), (min(cores(), 16), False)]
    times = timed(
        {
            **{mode: ours(features, labels, 4096, mode) for mode in ("resident", "streamed")},
            "on the device": lambda: spare.copy_(there),
            "from the host": lambda: spare.copy_(pinned, non_blocking=True),
            **{f"loader {w} {s}": data_loader(features, labels, 4096, workers=w, sampler=s) for w, s in set(settings)},
        }
    )
    # Bytes read and written: a copy moves each value twice, and we read one byte and write four.
    resident = "Resident, minibatches of 4096", 5 * features.size, "B", times["resident"]
    yield *resident, "A device copy", times["on the device"] * 5 / 2, 0.6
    streamed = "Streamed, minibatches of 4096", features.size, "B", times["streamed"]
    yield *streamed, "A pinned copy", times["from the host"], 0.8
    yield *streamed, "The best DataLoader", times[fastest(times, "loader")], 2


def run():
    if not torch.cuda.is_available():
        sys.exit("The gpu suite needs a GPU, and a build of PyTorch that can use it.")
    print(torch.cuda.get_device_name())
    ratio_table()
    met = [ratio_row(*row) for row in chain(small_minibatches(), large_minibatches())]
    return all(met)
