"""The loaders of the table of runs, and a model that notes what it is given."""

import itertools

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from reader import DataReader, Pad, sources
from reader.torch import DataLoader

READ = []


def item(index, length=1):
    READ.append(index)
    return {"id": index, "x": torch.rand(length)}


def length_of(index):
    return 1 + index * 5 % 7


class Items(Dataset):
    def __init__(self, rows, length=None):
        self.rows, self.length = rows, length

    def __len__(self):
        return self.rows

    def __getitem__(self, index):
        return item(index, self.length(index) if self.length else 1)


class Stream(IterableDataset):
    def __init__(self, ids):
        self.ids = ids

    def __iter__(self):
        return (item(self.ids[i]) for i in torch.randperm(len(self.ids)).tolist())


class StatefulStream(Stream):
    done = start = 0

    def __iter__(self):
        self.done, self.start = self.start, 0
        for index in itertools.islice(self.ids, self.done, None):
            self.done += 1
            READ.append(index)
            yield {"id": index, "x": torch.ones(1)}

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.start = state["done"]


class NumpySampler:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return self.rows

    def __iter__(self):
        return iter(np.random.permutation(self.rows).tolist())


def padded(items):
    rows = torch.nn.utils.rnn.pad_sequence([one["x"] for one in items], batch_first=True)
    return {"id": torch.tensor([one["id"] for one in items]), "x": rows}


def noisy(row, generator):
    return row + generator.random(dtype=np.float32)


def make_loader(case, shuffle, shard=(0, 1)):
    """`shard` is for a trainer that leaves the splitting of streams to the user."""
    rows, size, ids = case.rows, case.batch_size, np.arange(case.rows)
    source = sources.arrays(id=ids, x=np.zeros((rows, 1), np.float32))
    options = {"shuffle": shuffle, "output": "torch", "shard": "auto"}
    match case.data:
        case "reader" | "tuples":
            reader = DataReader(source, 2 * size, transforms={"x": noisy}, **options)
            return reader.tuples("id", "x") if case.data == "tuples" else reader
        case "reader of sequences":
            source = sources.arrays(id=ids, x=[[0.5] * length_of(i) for i in ids])
            return DataReader(source, 12, transforms={"x": Pad()}, seed=2, **options)
        case "source":
            return DataLoader(source, size, shuffle=shuffle, transforms={"x": noisy})
        case "items":
            return DataLoader(Items(rows), size, shuffle=shuffle)
        case "sequences":
            return DataLoader(Items(rows, length_of), size, shuffle=shuffle, collate_fn=padded)
        case "own sampler":
            return DataLoader(Items(rows), size, sampler=NumpySampler(rows))
    own = range(rows * shard[0] // shard[1], rows * (shard[0] + 1) // shard[1])
    batches = -(-(rows // shard[1]) // 3)  # Ranks with one more row must not take one more step.
    stream = {"stream": Stream, "stateful stream": StatefulStream}[case.data](own)
    return DataLoader(stream, size if shard[1] == 1 else -(-len(own) // batches))


class Network(torch.nn.Module):
    """Its loss is the mean of the ids, and its weight's gradient is their sum."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.epoch, self.seen, self.gradients = 0, [], []

    def forward(self, id, x, labels=None, **lengths):
        loss = id.float().mean() + (self.weight - self.weight.detach()) * id.sum()
        if self.training:
            self.seen.append([self.epoch, id.tolist(), x.flatten().tolist()])
            loss.register_hook(lambda gradient: self.gradients.append(bool(gradient)))
        return {"loss": loss, "ids": id}


def reseed(seed):
    """Differently on each rank, as where a script sets no seed."""
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    torch.manual_seed(100 * seed + rank)
    np.random.seed(100 * seed + rank)
    READ.clear()
