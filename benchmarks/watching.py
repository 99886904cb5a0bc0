"""What `minibatch-reader watch` adds to a run of LeNet: python -m benchmarks.watching

Two runs on a busy machine differ by more than that. So this takes the CPU time inside the observer during one run, adds
the CPU time that the command needs to start and to end, and divides by the CPU time of the training loop's thread.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from unittest import mock

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.data import fashion_mnist
from benchmarks.timing import marked, row, table
from examples.training import lenet
from reader.testing.audit import draws, hooks
from reader.testing.watch import watcher
from reader.testing.watch.findings import judge

EPOCHS, TARGET = 2, 0.02
OBSERVER = {
    watcher.Watcher: ("follow", "_note_step", "close"),
    watcher._Follower: ("asked", "served", "ended"),
    draws.Probed: ("_snapshots",),
}


def cpu_seconds(cache, *arguments):
    """With bytecode cached, as it is for an installed package."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def starting_seconds():
    """The command's own process, and what it has the script import."""
    pairs = [
        (("-m", "reader", "watch", "-c", "pass"), ("-c", "pass")),
        (("-c", "import numpy, reader.testing.watch.process"), ("-c", "import numpy")),
    ]
    with tempfile.TemporaryDirectory() as cache:
        added = [[cpu_seconds(cache, *ours) - cpu_seconds(cache, *plain) for _ in range(7)] for ours, plain in pairs]
    return sum(map(statistics.median, added))


def observing_seconds(train):
    """The seconds inside the observer, and all those of this thread."""
    spent = []

    def timed(method):
        def call(*arguments, **options):
            began = time.thread_time()
            try:
                return method(*arguments, **options)
            finally:
                spent.append(time.thread_time() - began)

        return call

    with ExitStack() as stack:
        for owner, names in OBSERVER.items():
            for name in names:
                stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        observer, began = watcher.Watcher(), time.thread_time()
        hooks.listen(observer.follow)
        stack.callback(hooks.stop_listening, observer.follow)
        train()
        report = timed(judge)([observer.close()])
    assert [loader.role for loader in report.loaders] == ["training", "evaluation"], report
    return sum(spent), time.thread_time() - began


def with_our_reader():
    lenet.predict(lenet.train(fashion_mnist(), EPOCHS)[0], fashion_mnist("t10k"))


def with_pytorch():
    def loader(part, size, shuffle):
        source = fashion_mnist(part)
        pixels, labels = map(torch.from_numpy, source.read(range(len(source))).values())
        return DataLoader(TensorDataset(pixels[:, None] / 255, labels), size, shuffle)

    network, train = lenet.lenet(), loader("train", 128, True)
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(EPOCHS):
        for features, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(features), labels).backward()
            optimizer.step()
    with torch.no_grad():
        for features, _ in loader("t10k", 500, False):
            network(features)


def run():
    # A second thread would make this one spin whenever the machine is busy, and the run seem longer.
    torch.set_num_threads(1)
    starting, met = starting_seconds(), True
    table("Loader", "Run, s", "Observing, s", "Starting, s", "Added")
    for name, train in (("DataReader", with_our_reader), ("PyTorch's DataLoader", with_pytorch)):
        observing, total = observing_seconds(train)
        share = (observing + starting) / (total - observing)
        met &= share < TARGET
        row(
            name,
            f"{total - observing:.1f}",
            f"{observing:.2f}",
            f"{starting:.2f}",
            marked(f"{share:.1%}", share < TARGET),
        )
    return met


if __name__ == "__main__":
    sys.exit(not run())
