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

# A factory with its options, and every kind of failure that is reported of it.
FINDINGS = {
    "pytorch_loader.py:make": [],
    "pytorch_loader.py:distributed": ["shards:shards_padded"],
    "pytorch_loader.py:without_set_epoch": ["reshuffle:epoch_not_in_shuffle"],
    "pytorch_loader.py:naive_iterable": [
        "coverage:workers_overlap",
        "batch_sizes:short_minibatch_per_part",
        "workers:workers_overlap",
    ],
    "stateful_loader.py:make": ["resume:shuffle_not_saved"],
    "stateful_loader.py:unshuffled": [],
    "torchdata_nodes.py:make --max-samples 100": ["resume:state_forgets_restore"],
    "hugging_face.py:make": [],
    "hugging_face.py:stream": [
        "uniformity:biased_shuffle",
        "resume:state_forgets_restore",
        "resume:state_counts_prefetched",
    ],
    "accelerate_loader.py:make --max-samples 100 --processes --allow padding": [],
    "accelerate_loader.py:stateful --max-samples 100 --only resume": [
        "resume:shuffle_not_saved",
        "resume:state_forgets_restore",
    ],
    "accelerate_loader.py:split_batches --max-samples 100": ["length:wrong_len", "equal_steps:uneven_shards"],
    "keras_arrays.py:make --max-samples 100 --skip uniformity": [
        "values:values_altered",
        "reshuffle:epoch_not_in_shuffle",
        "seeding:seed_ignored",
    ],
    "grain_loader.py:make": [],
    "grain_loader.py:random_split --only held_out": ["held_out:split_after_shuffle"],
    "tf_data.py:make": [],
    "tf_data.py:small_buffer": ["uniformity:biased_shuffle"],
}


ROWS = [pytest.param(row, marks=() if row.startswith("pytorch") else pytest.mark.long) for row in FINDINGS]


@pytest.mark.parametrize("row", ROWS)
def test_findings(row, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    factory, *options = row.split()
    command = [sys.executable, "-m", "reader", "check", f"{EXAMPLES}/{factory}", "--json", "--effort", "quick"]
    report = json.loads(subprocess.run([*command, *options], capture_output=True).stdout)
    outcomes = report["invariants"].items()
    found = {f"{name}:{finding['kind']}" for name, outcome in outcomes for finding in outcome["findings"]}
    assert found == set(FINDINGS[row])
    assert "--only" in options or len(report["passed"]) >= 5


def test_declaring_the_design_clears_pytorchs_sampler():
    padded = check(example("pytorch_loader.py", "distributed"), only=["shards"], effort="quick", allow=["padding"])
    driven = check(
        example("pytorch_loader.py", "without_set_epoch"),
        only=["reshuffle"],
        before_epoch=lambda loader, epoch: loader.sampler.set_epoch(epoch),
    )
    assert (padded.passed, driven.passed) == (["shards"], ["reshuffle"])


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
