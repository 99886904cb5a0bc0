"""What docs/findings.md reports of other libraries."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.sound import example
from reader.testing import Case, audit, check

pytestmark = pytest.mark.peers
EXAMPLES = Path(__file__).parents[2] / "examples"

FINDINGS = {
    "pytorch_loader.py:make": {},
    "pytorch_loader.py:distributed": {"shards": "padded with repeats"},
    "pytorch_loader.py:without_set_epoch": {"reshuffle": "set_epoch"},
    "pytorch_loader.py:naive_iterable": {
        "coverage": "every worker",
        "batch_sizes": "worker",
        "workers": "every worker",
    },
    "stateful_loader.py:make": {"resume": "generator"},
    "stateful_loader.py:unshuffled": {},
    "hugging_face.py:make": {},
    "hugging_face.py:stream": {"uniformity": "buffer", "resume": "buffered"},
    "grain_loader.py:make": {},
    "tf_data.py:make": {},
    "tf_data.py:small_buffer": {"uniformity": "buffer"},
}


@pytest.mark.parametrize("factory", FINDINGS)
def test_findings(factory):
    command = [sys.executable, "-m", "reader", "check", f"{EXAMPLES}/{factory}", "--json", "--effort", "quick"]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert report["failed"] == list(FINDINGS[factory])
    assert len(report["passed"]) >= 5
    for name, cause in FINDINGS[factory].items():
        assert cause in report["invariants"][name]["finding"]["cause"]


def test_distributed_sampler_serves_12_samples_for_10_rows():
    make = example("pytorch_loader.py", "distributed")
    finding = check(make, only=["shards"], case=Case(10, 2, world_size=3))["shards"].finding
    assert ("12 rows for 10 samples" in finding.what, finding.repeated) == (True, (0, 1))


def test_a_stream_forgets_a_state_that_it_has_only_loaded():
    outcome = check(example("hugging_face.py", "stream"), only=["resume"], case=Case(2, 1))["resume"]
    assert "restored, and again at once" in outcome.finding.what


def test_auditing_real_data_loaders():
    import torch
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    data = TensorDataset(torch.rand(100, 3, 4).bfloat16(), torch.arange(100) % 5)
    assert audit(DataLoader(data, 8, shuffle=True)).ok
    ranks = [DataLoader(data, 8, sampler=DistributedSampler(data, 3, rank)) for rank in range(3)]
    assert audit(ranks).problems == ["order", "ranks"]


def test_jax_arrays():
    import jax.numpy as jnp

    plain = example("plain_generator.py")

    def make(features, labels, batch_size, shuffle, seed, epoch):
        return (
            tuple(map(jnp.asarray, pair)) for pair in plain(features, labels, batch_size, shuffle, False, seed, epoch)
        )

    assert check(make, effort="quick").ok
