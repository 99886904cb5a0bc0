"""A Hugging Face stream from a generator, with declared types and a `map`."""

from datasets import Features, IterableDataset, Sequence, Value
from torch.utils.data import DataLoader


def make(features, labels, batch_size):
    def rows():
        for row, label in zip(features, labels):
            yield {"x": row, "y": label}

    types = Features({"x": Sequence(Value("float32")), "y": Value("int64")})
    data = IterableDataset.from_generator(rows, types).map(lambda row: {"features": row["x"], "labels": row["y"]})
    return DataLoader(data.select_columns(["features", "labels"]).with_format("torch"), batch_size)


def with_epoch(features, labels, batch_size, epoch):
    loader = make(features, labels, batch_size)
    loader.dataset.set_epoch(epoch)
    return loader
