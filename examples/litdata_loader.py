"""litdata: `minibatch-reader check examples/litdata_loader.py:make`."""

import os
from unittest import mock

import torch
from litdata import StreamingDataLoader, StreamingDataset
from litdata.streaming import Cache


def written(features, labels, folder, files):
    if not (folder / "index.json").exists():
        cache = Cache(str(folder), chunk_size=-(-len(labels) // files))
        for index, (row, label) in enumerate(zip(features, labels)):
            cache[index] = {"features": row, "labels": int(label)}
        cache.done()
        cache.merge()
    return str(folder)


def make(features, labels, folder, files, batch_size, shuffle, drop_last, seed, num_workers):
    data = StreamingDataset(written(features, labels, folder, files), shuffle=shuffle, drop_last=drop_last, seed=seed)
    return StreamingDataLoader(data, batch_size=batch_size, num_workers=num_workers)


def distributed(features, labels, folder, files, batch_size, shuffle, drop_last, seed):
    """Needs `--processes`, since litdata asks `torch.distributed` for the rank."""
    if torch.distributed.get_rank() == 0:
        with mock.patch.dict(os.environ, WORLD_SIZE="1"):  # Or the writer waits for a part from every rank.
            written(features, labels, folder, files)
    torch.distributed.barrier()
    return make(features, labels, folder, files, batch_size, shuffle, drop_last, seed, 0)


def one_chunk(features, labels, folder, batch_size, shuffle, drop_last, seed):
    return make(features, labels, folder, 1, batch_size, shuffle, drop_last, seed, 0)
