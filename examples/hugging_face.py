"""Hugging Face datasets: `minibatch-reader check examples/hugging_face.py:make`."""

from datasets import Dataset


def make(features, labels, batch_size, shuffle, drop_last, seed, epoch):
    data = Dataset.from_dict({"features": features, "labels": labels}).with_format("numpy")
    return (data.shuffle(seed + epoch) if shuffle else data).iter(batch_size, drop_last)


def stream(features, labels, batch_size, shuffle, seed, epoch):
    data = Dataset.from_dict({"features": features, "labels": labels}).to_iterable_dataset()
    data = (data.shuffle(seed) if shuffle else data).batch(batch_size)
    data.set_epoch(epoch)
    return data
