"""`audit` on PyTorch's DataLoader and on ours, in one process and under torchrun."""

import importlib
import json
import random
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from reader import sources
from reader.testing import audit

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:This DataLoader will create")]
torch = pytest.importorskip("torch")
data = torch.utils.data

X, Y = torch.randn(200, 8, generator=torch.Generator().manual_seed(0)), torch.arange(200) // 20
PLAIN = data.TensorDataset(X, Y)
SHARED = np.random.default_rng(0)


@pytest.fixture(params=["torch.utils.data", "reader.torch"])
def loader(request):
    return importlib.import_module(request.param).DataLoader


class Noisy(data.Dataset):
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index] + float(self.draw()), Y[index]


SOUND = {
    "shuffled": lambda: {"shuffle": True},
    "dropping": lambda: {"shuffle": True, "drop_last": True},
    "workers": lambda: {"shuffle": True, "num_workers": 2},
    "persistent workers": lambda: {"shuffle": True, "num_workers": 2, "persistent_workers": True},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler(1.0 + (Y == 9), 200)},
    "a subset": lambda: {"sampler": data.SubsetRandomSampler(range(0, 200, 2))},
    "short epochs": lambda: {"sampler": data.RandomSampler(PLAIN, num_samples=100)},
}


@pytest.mark.parametrize("name", SOUND)
def test_indices_see_through_augmentation(loader, name):
    result = audit(loader(Noisy(lambda: torch.rand(()) + np.random.rand() + random.random()), 16, **SOUND[name]()))
    assert (result.ok, result.unknown) == (True, []), result


def test_a_source_in_our_loader_is_known_by_index():
    from reader.torch import DataLoader

    source = sources.arrays(features=np.zeros((200, 2)), labels=Y.numpy())
    for options in ({"shuffle": True}, {"sampler": data.RandomSampler(range(200))}):
        result = audit(DataLoader(source, 16, **options))
        assert (result.ok, result.unknown) == (True, []), result


def test_a_sampler_with_a_weight_for_each_class(loader):
    result = audit(loader(PLAIN, 16, sampler=data.WeightedRandomSampler([1.0, 19.0], 200)))
    assert "coverage" in result.problems
    assert "reaches 2 of 200 rows" in result["coverage"].text


def test_a_sampler_that_repeats_indices(loader):
    assert audit(loader(PLAIN, 16, sampler=[*range(200), 3]), shuffled=False).problems == ["repeats"]


def test_a_subclass_that_drops_minibatches_is_known_by_fingerprint():
    class Skipping(data.DataLoader):
        def __iter__(self):
            return (batch for step, batch in enumerate(super().__iter__()) if step % 2)

    assert audit(Skipping(PLAIN, 10), shuffled=False, samples=200).problems == ["count"]


def test_a_leak_between_subsets_shows_through_augmentation(loader):
    whole = Noisy(np.random.rand)
    train = loader(data.Subset(whole, range(150)), 16, True)
    assert audit(train, validation=loader(data.Subset(whole, range(140, 200)), 16))["validation"].count == 10
    assert audit(train, validation=loader(data.Subset(whole, range(150, 200)), 16))["validation"].status == "ok"


def test_a_leak_between_two_copies_of_a_data_set(loader):
    train = loader(data.Subset(Noisy(np.random.rand), range(150)), 16, True)
    assert audit(train, validation=loader(data.Subset(PLAIN, range(100, 200)), 16))["validation"].count == 50
    others = data.TensorDataset(-X, Y.flip(0))
    assert not audit(train, validation=loader(data.Subset(others, range(100, 200)), 16)).problems


def first_of_several(generator):
    return generator.rand(random.randint(1, 9))[0]


CLONED = {
    "a global": lambda: Noisy(lambda: SHARED.normal()),
    "an attribute": lambda: Noisy(random.Random(0).random),
    "a varying number of draws": lambda: Noisy(partial(first_of_several, np.random.RandomState(0))),
    "PyTorch's": lambda: Noisy(partial(torch.rand, (), generator=torch.Generator())),
}


@pytest.mark.parametrize("name", CLONED)
def test_a_generator_that_workers_clone(loader, name):
    result = audit(loader(CLONED[name](), 16, True, num_workers=2))
    assert result.problems == ["draws"], result
    assert "every worker and every epoch" in result["draws"].text
    assert audit(loader(CLONED[name](), 16, True)).ok


def test_workers_that_are_seeded_alike_in_every_epoch():
    result = audit(data.DataLoader(Noisy(np.random.rand), 16, True, num_workers=2, worker_init_fn=np.random.seed))
    assert "`numpy.random` in every epoch" in result["draws"].text


def test_a_generator_that_each_worker_seeds_for_itself():
    def seed(worker):
        info = data.get_worker_info()
        info.dataset.draw.__self__.seed(info.seed)

    assert audit(data.DataLoader(Noisy(random.Random(0).random), 16, True, num_workers=2, worker_init_fn=seed)).ok


def test_seeding_by_index_is_no_clone_but_seeding_by_a_constant_is():
    class Seeded(Noisy):
        def __getitem__(self, index):
            np.random.seed(self.draw(index))
            return X[index] + np.random.rand(), Y[index]

    assert audit(data.DataLoader(Seeded(int), 16, True, num_workers=2)).ok
    assert audit(data.DataLoader(Seeded(lambda index: 0), 16, True, num_workers=2)).problems == ["draws"]


def test_a_draw_that_sets_up_each_worker_alike_is_no_clone():
    class Lazy(Noisy):
        offset = None

        def __getitem__(self, index):
            self.offset = self.offset or self.draw()
            return X[index] + self.offset, Y[index]

    assert audit(data.DataLoader(Lazy(random.Random(0).random), 16, True, num_workers=2)).ok


def test_an_iterable_data_set_that_workers_do_not_split():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(X)

    assert audit(data.DataLoader(Stream(), 16, num_workers=2), shuffled=False).problems == ["repeats"]


UNDER_TORCHRUN = """
import json, sys
import numpy as np, torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, WeightedRandomSampler
import reader.torch
from reader import DataReader, sources
from reader.testing import audit
from reader.testing.audit import gathering

class Noisy(TensorDataset):
    rng = np.random.default_rng(0)
    def __getitem__(self, index):
        return self.tensors[0][index] + self.rng.normal(), self.tensors[1][index]

def sampled(data, shuffled=None, workers={}, **options):
    sampler = DistributedSampler(data, shuffle=shuffled is None, **options)
    loader = DataLoader(data, 8, sampler=sampler, **workers)
    return audit(loader, 2 - bool(workers), before_epoch=sampler.set_epoch, samples=len(data), shuffled=shuffled)

if __name__ == "__main__":
    accelerator = Accelerator(cpu=True)
    rank = accelerator.process_index
    torch.manual_seed(0)
    X, Y = torch.randn(201, 4), torch.randint(5, (201,))
    data, source = TensorDataset(X, Y), sources.arrays(features=X.numpy())
    spawning = {"num_workers": 2, "multiprocessing_context": "spawn"}
    results = {
        "sampler": sampled(data),
        "evaluation": sampled(data, False),
        "seeds": sampled(data, seed=rank),
        "no set_epoch": audit(DataLoader(data, 8, sampler=DistributedSampler(data, drop_last=True))),
        "no sampler": audit(DataLoader(Noisy(X, Y), 8, True)),
        "own parts": audit(DataLoader(TensorDataset(X[rank:200:2], Y[:100]), 8, True)),
        "reader": audit(DataReader(source, 16, shard="auto"), samples=201),
        "whole reader": audit(DataReader(source, 16, shard=(0, 1))),
        "accelerate": audit(accelerator.prepare(DataLoader(Noisy(X, Y), 8, True)), samples=201),
        "accelerate, ours": audit(accelerator.prepare(reader.torch.DataLoader(Noisy(X, Y), 8, True)), samples=201),
    }
    torch.manual_seed(rank)
    results["weighted"] = audit(DataLoader(data, 8, sampler=WeightedRandomSampler(1.0 + Y, 100)))
    if rank == 0:
        gathering.PATIENCE = 0.1
        results["alone"] = audit(DataLoader(data, 8, True))
        results["spawn"] = audit(DataLoader(Noisy(X, Y), 8, True, **spawning), 1, gather=False)
    with open(f"{sys.argv[1]}/{rank}.json", "w") as file:
        json.dump({name: result.ok or result.problems for name, result in results.items()}, file)
    accelerator.wait_for_everyone()
    accelerator.end_training()
"""


def test_under_torchrun_every_rank_gets_the_verdict_on_all(tmp_path):
    (script := tmp_path / "script.py").write_text(UNDER_TORCHRUN)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    run = subprocess.run([*launcher, script, tmp_path], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first == {**second, "alone": True, "spawn": ["draws"]}
    assert {name: verdict for name, verdict in second.items() if verdict is not True} == {
        "evaluation": ["ranks"],
        "seeds": ["repeats", "epochs", "ranks"],
        "no set_epoch": ["order"],
        "no sampler": ["repeats", "ranks"],
        "whole reader": ["repeats", "ranks"],
    }
