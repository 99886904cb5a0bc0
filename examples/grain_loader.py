"""Grain: `minibatch-reader check examples/grain_loader.py:make`."""

import grain


def make(dataset, batch_size, shuffle, drop_last, seed, epoch):
    data = grain.MapDataset.source(dataset)
    sweep = (data.shuffle(seed) if shuffle else data).repeat(epoch + 1)[epoch * len(data) :]
    return sweep.batch(batch_size, drop_remainder=drop_last).to_iter_dataset()


def random_split(dataset, split, batch_size, seed, epoch):
    data = grain.MapDataset.source(dataset).shuffle(seed)
    cut = len(data) * 4 // 5
    part = {None: data, "train": data[:cut], "validation": data[cut:]}[split]
    return part.repeat(epoch + 1)[epoch * len(part) :].batch(batch_size).to_iter_dataset()
