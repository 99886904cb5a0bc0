"""A loader by hand: `minibatch-reader check examples/plain_generator.py:make`."""

import numpy as np


def make(features, labels, batch_size, shuffle, drop_last, seed, epoch):
    count = len(labels)
    order = np.random.default_rng([seed, epoch]).permutation(count) if shuffle else np.arange(count)
    for start in range(0, count - batch_size + 1 if drop_last else count, batch_size):
        ids = order[start : start + batch_size]
        yield features[ids], labels[ids]
