"""Accelerate: `minibatch-reader check examples/accelerate_loader.py:make --processes --allow padding`."""

from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from accelerate.utils import set_seed
from torch.utils.data import DataLoader

from reader.testing import Decline


def make(dataset, batch_size, shuffle, drop_last, seed):
    """Needs `--processes`, since the ranks agree on an order through a broadcast."""
    set_seed(seed)
    return Accelerator(cpu=True).prepare(DataLoader(dataset, batch_size, shuffle, drop_last=drop_last))


def stateful(dataset, batch_size, shuffle, seed, rank, world_size):
    set_seed(seed)
    return prepare_data_loader(
        DataLoader(dataset, batch_size, shuffle),
        num_processes=world_size,
        process_index=rank,
        use_seedable_sampler=True,
        use_stateful_dataloader=True,
    )


def split_batches(dataset, minibatch_size, rank, world_size):
    if minibatch_size % world_size:
        raise Decline("Accelerate splits a batch only into equal parts.")
    loader = DataLoader(dataset, minibatch_size)
    return prepare_data_loader(
        loader, num_processes=world_size, process_index=rank, split_batches=True, even_batches=False
    )
