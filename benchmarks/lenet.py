"""How much of a training step LeNet spends waiting for data, and where the rest goes."""

import gc
import statistics
import time
from collections import Counter

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.data import fashion_mnist
from benchmarks.timing import marked, row, table
from examples.training import lenet
from reader.support.machine import cores

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SECONDS, SIZE = 4, 128
KINDS = {nn.Conv2d: "convolution", nn.MaxPool2d: "pooling", nn.Linear: "dense"}


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def forward_milliseconds(network, features):
    rounds = []
    with torch.no_grad():
        for _ in range(7):
            spent, x, began = Counter(), features, now()
            network(x)
            spent["network"] = now() - began
            for layer in network:
                began, x = now(), layer(x)
                spent[KINDS.get(type(layer))] += now() - began
            rounds.append(spent)
    return [1e3 * statistics.median(spent[name] for spent in rounds) for name in ("network", *KINDS.values())]


def waiting(network, loader):
    """Milliseconds a step, and the share of that in which the loop had no minibatch."""
    optimizer, waited, steps = torch.optim.SGD(network.parameters(), 0.01), 0.0, 0
    began = asked = now()
    while asked - began < SECONDS:
        for features, labels in loader:
            features, labels = features.to(DEVICE, non_blocking=True), labels.to(DEVICE, non_blocking=True)
            waited += now() - asked
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(features), labels).backward()
            optimizer.step()
            asked, steps = now(), steps + 1
            if asked - began >= SECONDS:
                break
    return 1e3 * (asked - began) / steps, waited / (asked - began)


def run():
    # Other suites leave one thread, and garbage whose collection would count as waiting.
    torch.set_num_threads(cores())
    gc.collect()
    source = fashion_mnist()
    pixels, labels = map(torch.from_numpy, source.read(range(len(source))).values())
    forward = [f"{name.capitalize()}, ms" for name in ("network", *KINDS.values())]
    table(f"LeNet on the {DEVICE}", *forward, "Step, ms", "We wait", "The DataLoader waits", "With a worker")
    met = True
    for dtype in (torch.float16, torch.float32, torch.float64):
        network, ready = lenet.lenet().to(DEVICE, dtype), TensorDataset((pixels[:, None] / 255).to(dtype), labels)
        reader = lenet.reader_of(source, SIZE, dtype=dtype, device=DEVICE)
        layers = forward_milliseconds(network, next(iter(reader))["features"])
        step, ours = waiting(network, reader.tuples())
        options = {"shuffle": True, "pin_memory": DEVICE == "cuda"}
        theirs = [waiting(network, DataLoader(ready, SIZE, num_workers=n, **options))[1] for n in (0, 1)]
        met &= ours < 0.02
        shares = marked(f"{ours:.2%}", ours < 0.02), *(f"{share:.2%}" for share in theirs)
        row(str(dtype).removeprefix("torch."), *(f"{ms:.1f}" for ms in (*layers, step)), *shares)
    return met
