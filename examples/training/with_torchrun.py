"""Data-parallel training that may be killed at any step, and started again on any number of ranks.

torchrun --nproc-per-node 3 examples/training/with_torchrun.py CHECKPOINT.pt
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

from reader import DataReader, sources

EPOCHS = 3


def data():
    """At 32 rows a minibatch, the last of each epoch has one row, so most ranks' shares of it are empty."""
    features = np.random.default_rng(0).standard_normal((321, 8), np.float32)
    return sources.arrays(features=features, labels=features[:, :3].argmax(1))


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))


def step(network, optimizer, minibatch):
    ranks = distributed.get_world_size() if distributed.is_initialized() else 1
    total = nn.functional.cross_entropy(network(minibatch["features"]), minibatch["labels"], reduction="sum")
    optimizer.zero_grad()
    # DistributedDataParallel averages over ranks. This makes that the mean over all rows, whatever the shares.
    (total * ranks / minibatch.global_size).backward()
    optimizer.step()


def train(checkpoint, after_step=lambda minibatch: None):
    reader = DataReader(data(), 32, shard="auto", output="torch")
    network = model()
    optimizer = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    parts = {"reader": reader, "network": network, "optimizer": optimizer}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    together = distributed.is_initialized()
    shared = nn.parallel.DistributedDataParallel(network) if together else network
    for _ in range(reader.epoch, EPOCHS):
        for minibatch in reader:
            step(shared, optimizer, minibatch)
            if not together or distributed.get_rank() == 0:  # Every rank has the same state.
                torch.save({name: part.state_dict() for name, part in parts.items()}, f"{checkpoint}.new")
                os.replace(f"{checkpoint}.new", checkpoint)
            after_step(minibatch)
    return network


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    trained = train(Path(sys.argv[1]))
    print(f"Rank {distributed.get_rank()} ends with the biases {trained[-1].bias.tolist()}")
    distributed.destroy_process_group()
