"""PyTorch's DataLoader: `minibatch-reader check examples/pytorch_loader.py:make`."""

import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset


def make(dataset, batch_size, shuffle, drop_last, seed, num_workers):
    generator = torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_size, shuffle, drop_last=drop_last, num_workers=num_workers, generator=generator)


def distributed(dataset, batch_size, shuffle, seed, epoch, rank, world_size):
    sampler = DistributedSampler(dataset, world_size, rank, shuffle, seed)
    sampler.set_epoch(epoch)
    return DataLoader(dataset, batch_size, sampler=sampler)


def without_set_epoch(dataset, batch_size, shuffle, seed):
    return DataLoader(dataset, batch_size, sampler=DistributedSampler(dataset, 1, 0, shuffle, seed))


class Stream(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return iter(self.dataset)


def naive_iterable(dataset, batch_size, num_workers):
    return DataLoader(Stream(dataset), batch_size, num_workers=num_workers)
