"""A Hugging Face stream under a StatefulDataLoader whose workers persist."""

from datasets import Dataset
from torchdata.stateful_dataloader import StatefulDataLoader


def make(features, labels, files, batch_size, num_workers):
    data = Dataset.from_dict({"features": features, "labels": labels}).to_iterable_dataset(files).with_format("torch")
    return StatefulDataLoader(data, batch_size, num_workers=num_workers, persistent_workers=num_workers > 0)
