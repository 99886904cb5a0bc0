"""Our own reader under every knob: `minibatch-reader check examples/our_reader.py:make`."""

import numpy as np

from reader import DataReader, sources


class WithNoise:
    """Adds a stream for the transform to fill with its draws."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        row, label = self.dataset[index]
        return {"features": row, "labels": label, "noise": np.float64(0)}


def make(
    dataset,
    minibatch_size,
    shuffle,
    window,
    seed,
    minibatch_mode,
    epoch,
    epoch_size,
    rank,
    world_size,
    num_workers,
    dtype,
    device,
):
    reader = DataReader(
        sources.dataset(WithNoise(dataset)),
        minibatch_size,
        epoch_size=epoch_size,
        shuffle=shuffle,
        window=window,
        seed=seed,
        minibatch_mode=minibatch_mode,
        transforms={"noise": lambda row, generator: generator.random()},
        dtype=dtype,
        device=device,
        shard=(rank, world_size),
        num_workers=num_workers,
    )
    reader.set_epoch(epoch)
    return reader
