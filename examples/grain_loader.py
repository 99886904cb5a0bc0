"""Grain: `minibatch-reader check examples/grain_loader.py:make`."""

import grain


def make(dataset, batch_size, shuffle, drop_last, seed, epoch):
    data = grain.MapDataset.source(dataset)
    sweep = (data.shuffle(seed) if shuffle else data).repeat(epoch + 1)[epoch * len(data) :]
    return sweep.batch(batch_size, drop_remainder=drop_last).to_iter_dataset()
