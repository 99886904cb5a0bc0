"""torchdata.nodes: `minibatch-reader check examples/torchdata_nodes.py:make`."""

from torch.utils.data import DistributedSampler, default_collate
from torchdata import nodes


def make(dataset, batch_size, shuffle, drop_last, seed, num_workers):
    node = nodes.SamplerWrapper(DistributedSampler(dataset, 1, 0, shuffle, seed))
    node = nodes.ParallelMapper(node, dataset.__getitem__, num_workers)
    return nodes.Loader(nodes.Mapper(nodes.Batcher(node, batch_size, drop_last), default_collate))
