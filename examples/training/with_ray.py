"""The training of with_torchrun.py, in Ray Train workers. After a failure, Ray restarts it from the last epoch.

python examples/training/with_ray.py [WORKERS]
"""

import sys
import tempfile
from pathlib import Path

import ray.train.torch
import torch
from with_torchrun import EPOCHS, data, model, step

from reader import DataReader


def work(config):
    reader = DataReader(data(), 32, shard="auto", output="torch")
    network = model()
    optimizer = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    parts = {"reader": reader, "network": network, "optimizer": optimizer}
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            for name, state in torch.load(Path(folder, "state.pt")).items():
                parts[name].load_state_dict(state)
    shared = ray.train.torch.prepare_model(network)
    for epoch in range(reader.epoch, EPOCHS):
        for minibatch in reader:
            step(shared, optimizer, minibatch)
            config.get("after_step", id)(minibatch)
        with tempfile.TemporaryDirectory() as folder:
            torch.save({name: part.state_dict() for name, part in parts.items()}, Path(folder, "state.pt"))
            first = ray.train.get_context().get_world_rank() == 0
            ray.train.report({"epoch": epoch}, ray.train.Checkpoint.from_directory(folder) if first else None)


def train(workers, storage=None, **config):
    trainer = ray.train.torch.TorchTrainer(
        work,
        train_loop_config=config,
        scaling_config=ray.train.ScalingConfig(num_workers=workers),
        run_config=ray.train.RunConfig(storage_path=storage, failure_config=ray.train.FailureConfig(max_failures=1)),
    )
    with trainer.fit().checkpoint.as_directory() as folder:
        return torch.load(Path(folder, "state.pt"))["network"]


if __name__ == "__main__":
    ray.init(runtime_env={"working_dir": str(Path(__file__).parent)})
    print(f"The biases end as {train(int(sys.argv[1]) if sys.argv[1:] else 2)['2.bias'].tolist()}")
