"""What the survey's cases share. The sizes are odd ones, which no other suite uses."""

from functools import partial

import numpy as np

from reader import DataReader, Matrix

CASES = {}
RANDOM = np.random.default_rng(0)
SIZE = 96


def case(work, large, small, **options):
    """Registers `build(rows, folder, **options)`, which gives our calls and the peers', each by name."""

    def register(build):
        CASES[work] = partial(build, **options), large, small
        return build

    return register


def rows(count, shape=(54,), dtype=np.float32, classes=7):
    is_float = np.dtype(dtype).kind == "f"
    features = RANDOM.standard_normal((count, *shape)) if is_float else RANDOM.integers(0, 256, (count, *shape), dtype)
    return features.astype(dtype, copy=False), RANDOM.integers(0, classes, count)


def both_styles(source, size=SIZE, **options):
    """A pass of each, which looks at every stream."""
    reader = source if isinstance(source, DataReader) else DataReader(source, size, **options)
    first, second = Matrix(), Matrix()

    def iterate():
        for _ in reader.tuples():
            pass

    def get_minibatch():
        reader.StartMinibatchLoop(size, reader.epoch)
        while reader.GetMinibatch(first, second):
            pass

    return {"for": iterate, "GetMinibatch": get_minibatch}


def loop(count, take, size=SIZE, order=RANDOM.permutation):
    def epoch():
        ids = order(count)
        for start in range(0, len(ids), size):
            take(ids[start : start + size])

    return epoch


def numpy_loops(features, labels, size=SIZE, order=RANDOM.permutation):
    return {
        "NumPy loop": loop(len(labels), lambda ids: (features.take(ids, 0), labels.take(ids, 0)), size, order),
        "NumPy loop, indexing": loop(len(labels), lambda ids: (features[ids], labels[ids]), size, order),
    }
