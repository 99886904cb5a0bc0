"""Data-parallel training on JAX's processes. Start one for each rank.

python examples/training/with_jax.py 127.0.0.1:PORT RANKS RANK
"""

import sys

import jax
import numpy as np
from jax.experimental import multihost_utils

from reader import DataReader, sources


@jax.jit
@jax.grad
def summed_gradient(weights, minibatch):
    return -(jax.nn.log_softmax(minibatch["features"] @ weights) * jax.nn.one_hot(minibatch["labels"], 3)).sum()


def main(coordinator, ranks, rank):
    jax.distributed.initialize(coordinator, int(ranks), int(rank), coordinator_bind_address=coordinator)
    features = np.random.default_rng(0).standard_normal((321, 8), np.float32)
    labels, weights = features[:, :3].argmax(1), np.zeros((8, 3), np.float32)
    reader = DataReader(sources.arrays(features=features, labels=labels), 32, shard="auto", output="jax")
    for _ in range(6):
        for minibatch in reader:
            gradients = multihost_utils.process_allgather(np.asarray(summed_gradient(weights, minibatch)))
            weights = weights - gradients.sum(0) / minibatch.global_size
    accuracy = ((features @ weights).argmax(1) == labels).mean()
    print(f"Accuracy: {accuracy:.3f}, with weights of norm {np.linalg.norm(weights):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
