"""Ranks as real processes. Each check runs in a new interpreter, since it must be able to fork."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.peers
FACTORIES = """
import os
import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler
import reader.torch

def share(features, labels, order):
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return [(features[ids], labels[ids]) for ids in [order.numpy()[rank::ranks]]]

def agreed(features, labels, shuffle):
    order = torch.randperm(len(labels)) if shuffle else torch.arange(len(labels))
    distributed.broadcast(order, 0)
    return share(features, labels, order)

def not_agreed(features, labels, shuffle):
    return share(features, labels, torch.randperm(len(labels)) if shuffle else torch.arange(len(labels)))

def one_rank_raises(features, labels, shuffle):
    if distributed.get_rank() == 2 and len(labels) == 10:
        raise KeyError("no shard")
    return agreed(features, labels, shuffle)

def one_rank_dies(features, labels, shuffle):
    if distributed.get_rank() == 2 and len(labels) == 10:
        os._exit(1)
    return share(features, labels, torch.arange(len(labels)))

def ours(dataset, batch_size, shuffle, seed):
    sampler = DistributedSampler(dataset, shuffle=shuffle, seed=seed)
    return reader.torch.DataLoader(dataset, batch_size, sampler=sampler)

def set_epoch(loader, epoch):
    loader.set_epoch(epoch)
"""


def checked(write, name, *options):
    file = write(FACTORIES, "factories.py")
    command = [sys.executable, "-m", "reader", "check", f"{file}:{name}", "--processes", "--json", "--effort", "quick"]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("agreed", []),
        ("not_agreed", ["ranks_overlap"]),
        ("one_rank_raises", ["raises_KeyError"]),
        ("one_rank_dies", ["crash"]),
    ],
)
def test_ranks_that_use_collectives_and_the_environment(write, name, kinds):
    shards = checked(write, name, "--only", "shards")["invariants"]["shards"]
    assert [finding["kind"] for finding in shards["findings"]] == kinds
    assert shards["cases"] > 20


def test_our_data_loader_passes_on_real_ranks(write):
    report = checked(write, "ours", "--allow", "padding", "--before-epoch", "set_epoch")
    assert report["failed"] == [], report
    assert {"shards", "equal_steps", "resume", "reshuffle", "after_break"} <= set(report["passed"])
