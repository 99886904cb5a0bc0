"""torchdata's StatefulDataLoader: `minibatch-reader check examples/stateful_loader.py:make`."""

import torch
from torchdata.stateful_dataloader import StatefulDataLoader


def make(dataset, batch_size, shuffle, drop_last, seed):
    generator = torch.Generator().manual_seed(seed)
    return StatefulDataLoader(dataset, batch_size, shuffle, drop_last=drop_last, generator=generator)


def unshuffled(dataset, batch_size, drop_last, num_workers):
    return StatefulDataLoader(dataset, batch_size, drop_last=drop_last, num_workers=num_workers)
