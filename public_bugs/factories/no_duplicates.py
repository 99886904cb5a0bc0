"""The sampler of sentence-transformers that keeps equal texts out of one batch."""

import torch
from datasets import Dataset
from sentence_transformers.sampler import NoDuplicatesBatchSampler
from torch.utils.data import DataLoader


def make(dataset, texts, batch_size, drop_last, seed, epoch):
    table = Dataset.from_dict({"text": texts})
    sampler = NoDuplicatesBatchSampler(table, batch_size, drop_last, generator=torch.Generator(), seed=seed)
    sampler.set_epoch(epoch)
    return DataLoader(dataset, batch_sampler=sampler)
