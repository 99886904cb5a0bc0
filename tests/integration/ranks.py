"""Runs the training examples under their engines, and logs what each rank saw."""

import json
import os
import signal
import sys
from functools import partial
from pathlib import Path


def log(folder, kill_at, minibatch):
    from torch import distributed

    file = folder / f"rank-{distributed.get_rank()}-of-{distributed.get_world_size()}.log"
    with open(file, "a") as out:
        print(json.dumps(minibatch.ids.tolist()), file=out)
    distributed.barrier()
    if len(file.read_text().splitlines()) == kill_at:
        os.kill(os.getpid(), signal.SIGKILL)


def under_torchrun(folder, kill_at):
    from torch import distributed
    from with_torchrun import train

    distributed.init_process_group("gloo")
    train(folder / "state.pt", partial(log, folder, kill_at))
    distributed.destroy_process_group()


def under_ray(folder, kill_at):
    import ray
    import torch
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    from with_ray import train

    from reader import DataReader, sources

    def with_no_torch_back_end():
        reader = DataReader(sources.arrays(features=range(4)), 4, shuffle=False, shard="auto")
        (folder / f"plain-{ray.train.get_context().get_world_rank()}").write_text(str(next(iter(reader)).ids.tolist()))

    ray.init(num_cpus=3, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
    torch.save(train(3, str(folder), after_step=partial(log, folder, kill_at)), folder / "weights.pt")
    plain = {
        "scaling_config": ray.train.ScalingConfig(num_workers=2),
        "run_config": ray.train.RunConfig(storage_path=str(folder)),
    }
    DataParallelTrainer(with_no_torch_back_end, **plain).fit()
    assert len(DataReader(sources.arrays(features=range(4)), 4).GetMinibatch().ids) == 4


if __name__ == "__main__":
    {"torchrun": under_torchrun, "ray": under_ray}[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
