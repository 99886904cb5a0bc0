"""The training examples, under the real engines."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from reader import DataReader, sources
from tests.sources.storage.servers import free_ports
from tests.support import counting, ids_of

pytestmark = pytest.mark.peers
EXAMPLES = Path(__file__).parents[2] / "examples" / "training"
RANKS = Path(__file__).with_name("ranks.py")
LOCAL_ONLY = {
    "PYTHONPATH": str(EXAMPLES),
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.3",
    "RAY_ADDRESS": "local",
}


def launch(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **LOCAL_ONLY}, capture_output=True, text=True, timeout=400)


@pytest.fixture
def alone(tmp_path):
    """The minibatches and the weights of one uninterrupted process."""
    from examples.training.with_torchrun import train

    seen = []
    return seen, train(tmp_path / "alone.pt", lambda minibatch: seen.append(minibatch.ids.tolist())).state_dict()


def global_minibatches(folder, ranks):
    logs = [(folder / f"rank-{rank}-of-{ranks}.log").read_text().splitlines() for rank in range(ranks)]
    return [[sample for line in step for sample in json.loads(line)] for step in zip(*logs, strict=True)]


def assert_same_run(seen, weights, alone):
    assert seen == alone[0]
    assert sorted(sample for ids in seen[:11] for sample in ids) == list(range(321))
    for name, tensor in alone[1].items():
        np.testing.assert_allclose(weights[name], tensor, atol=1e-5)


def test_torchrun_is_killed_on_three_ranks_and_resumed_on_two(tmp_path, alone):
    import torch

    for ranks, kill_at in ((3, 15), (2, -1)):
        options = f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}"
        result = launch("-m", "torch.distributed.run", *options, RANKS, "torchrun", tmp_path, kill_at)
        assert (result.returncode == 0) == (kill_at < 0), result.stderr
    first, second = global_minibatches(tmp_path, 3), global_minibatches(tmp_path, 2)
    assert len(first) == 15
    assert_same_run(first + second, torch.load(tmp_path / "state.pt")["network"], alone)


@pytest.mark.long
def test_ray_restarts_killed_workers_from_their_last_epoch(tmp_path, alone):
    import torch

    result = launch(RANKS, "ray", tmp_path, 26)
    assert result.returncode == 0, result.stderr
    seen = global_minibatches(tmp_path, 3)
    # Ray may not yet have taken in the second epoch's checkpoint.
    again = {37: 22, 48: 11}[len(seen)]
    assert seen[:26] == alone[0][:26]
    assert_same_run(seen[:again] + seen[26:], torch.load(tmp_path / "weights.pt"), alone)
    assert [(tmp_path / f"plain-{rank}").read_text() for rank in range(2)] == ["[0, 1]", "[2, 3]"]


@pytest.mark.long
def test_lenet_learns_digits_and_classifies_a_pgm(shared, write):
    from examples.training import lenet

    rest, held = sources.fold(lenet.open_part(shared / "mnist", "t10k"), 0, 10)
    network, waited = lenet.train(rest, 2)
    pixels, labels = held.read(range(len(held))).values()
    assert (lenet.predict(network, held) == labels).mean() > 0.95
    assert 0 < waited < 1
    pictures = [write(b"P5\n# a digit\n28 28\n255\n" + pixels[i].tobytes(), f"{i}.pgm") for i in range(3)]
    assert lenet.classify(network, pictures).tolist() == [7, 2, 1]


def lightning_run(folder, view, start=None, **options):
    import lightning
    import torch

    seen = []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch, index):
            rows = batch[1] if isinstance(batch, list | tuple) else batch["labels"]
            assert isinstance(batch, list | tuple) or batch.ids.tolist() == rows.tolist()
            seen.append((self.current_epoch, rows.tolist()))
            return (self.weight * rows).mean()

        def validation_step(self, batch, index):
            self.log("rows", float(len(batch["labels"])))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1, every_n_train_steps=options.pop("every")
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, callbacks=[saving], **quiet, **options)
    train, validation = (DataReader(counting(10), 3, output="torch") for _ in range(2))
    trainer.fit(Module(), view(train), validation, ckpt_path=start and folder / f"step={start}.ckpt")
    return seen


@pytest.mark.parametrize("view", [lambda reader: reader, DataReader.tuples], ids=["minibatches", "tuples"])
@pytest.mark.parametrize(
    ("options", "starts"),
    [({"every": 1}, [1, 4, 6, 8]), ({"every": None}, [4, 8]), ({"every": None, "limit_train_batches": 2}, [2, 4])],
    ids=str,
)
def test_lightning_resumes_from_its_own_checkpoints(tmp_path, view, options, starts):
    reader, whole = DataReader(counting(10), 3), lightning_run(tmp_path, view, **options)
    steps = options.get("limit_train_batches")
    assert whole == [(epoch, ids) for epoch in range(3) for ids in ids_of(reader)[:steps]]
    for start in starts:
        assert lightning_run(tmp_path, view, start, **options) == whole[start:]


def test_frameworks_share_the_readers_memory_and_jax_takes_a_minibatch():
    import jax

    first, second = list(DataReader(counting(10), 4, output="torch"))[:2]
    assert second["features"].data_ptr() - first["features"].data_ptr() == 4 * 2 * 4
    minibatch = next(iter(DataReader(counting(10), 4, output="jax")))
    assert jax.jit(lambda batch: batch["labels"].sum())(minibatch) == minibatch.ids.sum()
