"""A plain-list model of the contract, and small helpers."""

import threading

import numpy as np

from reader import DataReader, sources


def counting(samples, width=2):
    """Row i is [i, i + 1000, ...], with the label i."""
    ids = np.arange(samples)
    return sources.arrays(features=(ids[:, None] + 1000 * np.arange(width)).astype(np.float32), labels=ids)


def ids_of(minibatches):
    return [minibatch.ids.tolist() for minibatch in minibatches]


def drain(reader):
    return ids_of(iter(reader.GetMinibatch, None))


def timeline(samples, sweeps, **order):
    """The first sweeps' ids, read one whole sweep at a time."""
    reader = DataReader(counting(samples), samples, num_workers=0, **order)
    return [sample for _ in range(sweeps) for minibatch in reader for sample in minibatch.ids.tolist()]


def epoch_length(epoch_size, size, mode):
    return -(-epoch_size // size) * size if mode == "full" else epoch_size


def model_epoch(samples, epoch_size, size, mode, epoch, skip=0):
    """Each minibatch's positions, found one position at a time."""
    length = epoch_length(epoch_size, size, mode)
    minibatches, current = [], []
    for position in range(epoch * length + skip, (epoch + 1) * length):
        current.append(position)
        if len(current) == size or (mode != "full" and (position + 1) % samples == 0):
            minibatches.append(current)
            current = []
    return [m for m in [*minibatches, current] if len(m) == size or (m and mode != "drop")]


def share(rows, rank, ranks):
    return rows[len(rows) * rank // ranks : len(rows) * (rank + 1) // ranks]


def reader_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("reader-")}


def everything(source):
    return source.read(range(len(source)))
