"""A Hugging Face stream with a `map`."""

from datasets import Dataset


def make(features, labels, batch_size):
    data = Dataset.from_dict({"x": features, "y": labels}).to_iterable_dataset()
    return data.map(lambda row: {"features": row["x"], "labels": row["y"]}, remove_columns=["x", "y"]).batch(batch_size)


def with_epoch(features, labels, batch_size, epoch):
    data = make(features, labels, batch_size)
    data.set_epoch(epoch)
    return data
