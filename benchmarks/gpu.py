"""The GPU's two modes beside PyTorch and beside plain copies, on one card. Every epoch ends with a synchronisation."""

import sys
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import reader.torch
from benchmarks.timing import drain, fastest, race, ratio_row, ratio_table
from reader import DataReader, Flip, Normalize, OneHot, PaddedCrop, sources
from reader.support.machine import cores


def synchronised(call):
    def run():
        call()
        torch.cuda.synchronize()

    return run


def timed(contenders):
    return race({name: synchronised(call) for name, call in contenders.items()}, rounds=5, slice_s=0.1)


def images(count, shape):
    random = np.random.default_rng(0)
    return random.integers(0, 256, (count, *shape), np.uint8), random.integers(0, 10, count)


def ours(features, labels, size, mode, output="torch", augmentation=()):
    transforms = {"features": [*augmentation, Normalize(128, 64)], "labels": OneHot(10)}
    source = sources.arrays(features=features, labels=labels)
    train = DataReader(source, size, transforms=transforms, device="cuda", gpu_mode=mode, output=output)
    return partial(drain, train.tuples())


def indexing_loop(features, labels, size):
    """Over data that was converted beforehand, which takes four times the memory and no work at each step."""
    x, y = (torch.from_numpy(features).cuda().float() - 128) / 64, torch.eye(10).cuda()[torch.from_numpy(labels).cuda()]

    def epoch():
        for ids in torch.randperm(len(x), device="cuda").split(size):
            _ = x.index_select(0, ids), y.index_select(0, ids)

    return epoch


def augmenting_loop(features, labels, size):
    """Pads beforehand, and then crops and flips with one gather."""
    x = torch.nn.functional.pad(torch.from_numpy(features).cuda(), (4, 4, 4, 4))
    y, windows = torch.eye(10).cuda()[torch.from_numpy(labels).cuda()], x.unfold(2, 32, 1).unfold(3, 32, 1)

    def epoch():
        for ids in torch.randperm(len(x), device="cuda").split(size):
            top, left = torch.randint(9, (2, len(ids)), device="cuda")
            crops, flipped = windows[ids, :, top, left], torch.rand(len(ids), 1, 1, 1, device="cuda") < 0.5
            _ = torch.where(flipped, crops.flip(3), crops).float().sub_(128).div_(64), y.index_select(0, ids)

    return epoch


def data_loader(features, labels, size, workers):
    """It takes whole batches, sends bytes and converts them on the GPU, which is its best way."""
    data = TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
    options = {"num_workers": workers, "pin_memory": True, "persistent_workers": workers > 0}
    loader = DataLoader(data, None, sampler=BatchSampler(RandomSampler(data), size, False), **options)
    eye = torch.eye(10, device="cuda")

    def epoch():
        for x, y in loader:
            _ = x.cuda(non_blocking=True).float().sub_(128).div_(64), eye[y.cuda(non_blocking=True)]

    return epoch


def small_minibatches():
    data = images(60_000, (28, 28))
    mine = {"PyTorch": ours(*data, 128, "resident"), "CuPy": ours(*data, 128, "resident", None)}
    times = timed({**mine, "loop": indexing_loop(*data, 128), "loader": data_loader(*data, 128, 0)})
    for name in mine:
        yield f"Resident, 128 a step, for {name}", 60_000, "rows", times[name], "An indexing loop", times["loop"], 3
    yield "Resident, 128 a step, for PyTorch", 60_000, "rows", times["PyTorch"], "DataLoader", times["loader"], 2


def large_minibatches():
    features, labels = data = images(200_000, (3, 32, 32))
    there = torch.from_numpy(features).cuda()
    spare = torch.empty_like(there)
    times = timed(
        {
            "plain": ours(*data, 4096, "resident"),
            "augmented": ours(*data, 4096, "resident", augmentation=[PaddedCrop(4), Flip()]),
            "copy": lambda: [spare.copy_(there) for _ in range(10)],
            "loop": indexing_loop(*data, 4096),
            "augmenting loop": augmenting_loop(*data, 4096),
        }
    )
    # Bytes read and written: a copy moves each value twice, and we read one byte and write four.
    copy = times["copy"] / 10 * 5 / 2
    for name, own, loop in (("", "plain", "loop"), (", cropped and flipped", "augmented", "augmenting loop")):
        work = f"Resident, 4,096 a step{name}"
        yield work, 5 * features.size, "B", times[own], "A device copy", copy, None if name else 0.6
        yield work, len(labels), "rows", times[own], "An indexing loop", times[loop], 2


def streamed():
    features, _ = data = images(1_000_000, (3, 32, 32))
    pinned = torch.from_numpy(features).pin_memory()
    spare, work = torch.empty_like(pinned, device="cuda"), ("Streamed, 4,096 a step", features.size, "B")
    loaders = {f"loader {workers}": data_loader(*data, 4096, workers) for workers in {0, min(cores(), 8)}}
    times = timed({"ours": ours(*data, 4096, "streamed"), "copy": lambda: spare.copy_(pinned, True), **loaders})
    yield *work, times["ours"], "A pinned copy", times["copy"], 0.8
    yield *work, times["ours"], "The best DataLoader", times[fastest(times, "loader")], 2


def data_set_of_tensors():
    data, workers = TensorDataset(torch.rand(4096, 3, 224, 224), torch.arange(4096)), {0, min(cores(), 8)}

    def theirs(loader):
        drain([part.cuda(non_blocking=True) for part in batch] for batch in loader)

    contenders = {}
    for count in workers:
        options = {"shuffle": True, "num_workers": count, "persistent_workers": count > 0}
        contenders[f"ours {count}"] = partial(drain, reader.torch.DataLoader(data, 64, device="cuda", **options))
        contenders[f"loader {count}"] = partial(theirs, DataLoader(data, 64, pin_memory=True, **options))
    times = timed(contenders)
    best = [times[fastest(times, name)] for name in ("ours", "loader")]
    yield "Our DataLoader with `device=`, 64 a step", len(data), "rows", best[0], "The best DataLoader", best[1], 2


def run():
    if not torch.cuda.is_available():
        sys.exit("The gpu suite needs a GPU, and a build of PyTorch that can use it.")
    print(torch.cuda.get_device_name())
    ratio_table()
    rows = chain(small_minibatches(), large_minibatches(), streamed(), data_set_of_tensors())
    met = [ratio_row(*row) for row in rows]
    return all(met)
