"""Users' own data sets: `reader.torch.DataLoader` beside PyTorch's and torchdata's, each at its best worker count."""

import random
import warnings
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

from benchmarks.timing import drain, fastest, marked, race, ratio_row, row
from reader import DataReader
from reader.support.machine import cores
from reader.torch import DataLoader

PEERS = {"PyTorch": data.DataLoader, "torchdata": StatefulDataLoader}


class Rows(data.Dataset):
    def __init__(self, length, shape, convert=np.asarray):
        self.length, self.rows = length, convert(np.random.default_rng(0).random((min(length, 512), *shape), "float32"))

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.rows[index % 512], index % 10


class Noisy(Rows):
    def __getitem__(self, index):
        return self.rows[index % 512] + torch.randn(self.rows.shape[1:]), index % 10


class Crops(Rows):
    def __init__(self, length):
        self.length, self.pixels = length, np.random.default_rng(0).integers(0, 256, (64, 256, 256, 3), np.uint8)

    def __getitem__(self, index):
        left, top, size = random.randrange(32), random.randrange(32), random.randrange(160, 224)
        picture = Image.fromarray(self.pixels[index % 64])
        picture = picture.resize((224, 224), Image.BILINEAR, (left, top, left + size, top + size))
        picture = picture.transpose(Image.FLIP_LEFT_RIGHT) if random.random() < 0.5 else picture
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous().float().div_(255), index % 10


class PurePython(Rows):
    def __getitem__(self, index):
        return self.rows[index % 512], sum(i * i % 7 for i in range(5000))


class Stream(data.IterableDataset, Rows):
    def __iter__(self):
        info = data.get_worker_info()
        share = range(info.id, self.length, info.num_workers) if info else range(self.length)
        return ((self.rows[index % 512], index % 10) for index in share)


# The data set for a length, the large length, the batch size and the target.
WORK = {
    "Light items, arrays of 784": (partial(Rows, shape=(784,)), 60_000, 128, 2),
    "Light items, tensors of 54": (partial(Rows, shape=(54,), convert=torch.from_numpy), 60_000, 64, 2),
    "Light items that draw noise": (partial(Noisy, shape=(54,), convert=torch.from_numpy), 30_000, 64, None),
    "Light items, iterable": (partial(Stream, shape=(784,)), 60_000, 128, None),
    "3 x 224 x 224 floats": (partial(Rows, shape=(3, 224, 224), convert=torch.from_numpy), 4096, 64, 4),
    "Pillow crops and flips": (Crops, 1536, 32, 1.3),
    "Pure Python": (partial(PurePython, shape=(54,)), 4096, 32, 1),
}


def epoch_times(dataset, size):
    shuffle, contenders = not isinstance(dataset, data.IterableDataset), {}
    for name, kind in {"ours": DataLoader, **PEERS}.items():
        for workers in sorted({0, cores() - 1, cores(), cores() + 1}):
            loader = kind(dataset, size, shuffle, num_workers=workers, persistent_workers=workers > 0)
            contenders[f"{name}, {workers} workers"] = partial(drain, loader)
    return race(contenders, rounds=3)


def best_of(times):
    """Our best time, and the name of the best peer."""
    return times[fastest(times, "ours")], min((fastest(times, peer) for peer in PEERS), key=times.get)


class Constant:
    """A source whose `read` takes almost no time."""

    streams = (("features", (8,), "float32"), ("labels", (), "int64"))

    def __init__(self):
        self.minibatch = {"features": np.zeros((32, 8), np.float32), "labels": np.zeros(32, np.int64)}

    def __len__(self):
        return 32 * 4000

    def read(self, ids):
        return self.minibatch


def run(chosen=WORK):
    warnings.filterwarnings("ignore", "This DataLoader will create|'set_vital'")
    met = []
    for work in chosen:
        make, length, size, target = WORK[work]
        times, small = epoch_times(make(length), size), epoch_times(make(8 * size), size)
        (ours, peer), (ours_small, peer_small) = best_of(times), best_of(small)
        met.append(ratio_row(work, length, "items", ours, peer, times[peer], target, small[peer_small] / ours_small))
        ours, peer = "ours, 0 workers", "PyTorch, 0 workers"
        alone = times[ours], peer, times[peer], 1, small[peer] / small[ours]
        met.append(ratio_row("The same, with no workers", length, "items", *alone))
    reader = DataReader(Constant(), 32)
    cost = race({"ours": partial(drain, reader)})["ours"] / len(reader) * 1e6
    row("Your own source, beyond its `read`", f"{cost:.1f} µs a minibatch", "", "", marked("10 µs", cost < 10), "")
    return all(met) and cost < 10
