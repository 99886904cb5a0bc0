"""What the command finds in PyTorch scripts, and that it accuses no sound one."""

import gc
import importlib
import itertools
import json
import os
import random
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from reader.testing import watch
from reader.testing.audit import hooks
from reader.testing.watch.findings import judge
from reader.testing.watch.watcher import Watcher

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:This DataLoader will create")]
torch = pytest.importorskip("torch")
data = torch.utils.data

X, Y = torch.randn(300, 4, generator=torch.Generator().manual_seed(0)), torch.arange(300) % 3
WHOLE = data.TensorDataset(X, Y)
TRAIN, HELD = data.TensorDataset(X[:240], Y[:240]), data.TensorDataset(X[240:], Y[240:])


class Noisy(data.Dataset):
    def __init__(self, rows, draw=lambda: torch.rand(()) + np.random.rand() + random.random()):
        self.rows, self.draw = rows, draw

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        features, label = self.rows[index]
        return features + float(self.draw()), label


def fit(train, *held, epochs=2, steps=None, before_epoch=int, optimizer=None):
    optimizer = optimizer or torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    for epoch in range(epochs):
        before_epoch(epoch)
        for _ in itertools.islice(train, steps):
            optimizer.step()
        for loader in held:
            list(loader)


def with_set_epoch(make):
    sampler = data.DistributedSampler(TRAIN, 2, 0)
    fit(make(TRAIN, 16, sampler=sampler), make(HELD, 16), before_epoch=sampler.set_epoch)


def peeking(make):
    loader = make(TRAIN, 16, sampler=data.DistributedSampler(TRAIN, 1, 0))
    next(iter(loader))
    fit(loader, epochs=1)
    list(itertools.islice(loader, 3))


def equal_rows(make):
    coarse = data.TensorDataset((X > 0).float(), Y)
    train, held = data.random_split(coarse, [240, 60])
    fit(make(train, 16, True), make(held, 16), make(data.TensorDataset(*coarse[held.indices]), 16))


def folds(make):
    for fold in range(3):
        rows = torch.arange(300) // 100 == fold
        train, held = (data.SubsetRandomSampler(part.nonzero()[:, 0].tolist()) for part in (~rows, rows))
        list(itertools.islice(make(WHOLE, 16, sampler=held), 2))
        fit(make(WHOLE, 16, sampler=train), make(WHOLE, 16, sampler=held), epochs=1)


def sweep(make):
    for _ in range(2):
        torch.manual_seed(0)
        fit(make(Noisy(TRAIN), 16, True), epochs=1)


def rebuilt(make):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    for _ in range(2):
        fit(make(TRAIN, 16, sampler=data.DistributedSampler(TRAIN, 2, 0)), epochs=1, optimizer=optimizer)


def no_model(make, train=TRAIN):
    for _ in range(2):
        list(make(train, 16, True))
        list(make(HELD, 16))


SOUND = {
    "set_epoch": with_set_epoch,
    "weighted": lambda make: fit(
        make(TRAIN, 16, sampler=data.WeightedRandomSampler(1.0 + Y[:240], 240)), make(HELD, 16)
    ),
    "drop_last": lambda make: fit(make(TRAIN, 32, True, drop_last=True), make(HELD, 32, drop_last=True)),
    "workers": lambda make: fit(make(Noisy(TRAIN), 16, True, num_workers=2), make(HELD, 16)),
    "peeking": peeking,
    "early break": lambda make: fit(make(TRAIN, 16, True), make(TRAIN, 16), make(HELD, 16), steps=3),
    "training set": lambda make: fit(make(TRAIN, 16, True), make(data.TensorDataset(X[:240], Y[:240]), 16)),
    "training loader": lambda make: fit(loader := make(TRAIN, 16, True), loader),
    "training metric": lambda make: fit(make(TRAIN, 16, True), make(data.Subset(TRAIN, range(50)), 16), make(HELD, 16)),
    "all rows": lambda make: fit(make(TRAIN, 16, True), make(WHOLE, 16)),
    "unshuffled": lambda make: fit(make(TRAIN, 16), make(HELD, 16, True)),
    "equal rows": equal_rows,
    "folds": folds,
    "sweep": sweep,
    "no model": no_model,
}
FAULTY = {
    "no set_epoch": (lambda make: fit(make(TRAIN, 16, sampler=data.DistributedSampler(TRAIN, 2, 0))), "order"),
    "with a break": (lambda make: fit(make(TRAIN, 16, sampler=data.DistributedSampler(TRAIN, 2, 0)), steps=3), "order"),
    "rebuilt": (rebuilt, "order"),
    "leak": (lambda make: fit(make(WHOLE, 16, True), make(HELD, 16, True)), "validation"),
    "part leak": (lambda make: fit(make(TRAIN, 16, True), make(data.TensorDataset(X[230:]), 16)), "validation"),
    "leak with no model": (lambda make: no_model(make, WHOLE), "validation"),
    "cloned": (lambda make: fit(make(Noisy(TRAIN, random.Random(0).random), 16, True, num_workers=2)), "draws"),
    "weights": (lambda make: fit(make(TRAIN, 16, sampler=data.WeightedRandomSampler([1.0, 2, 3], 240))), "coverage"),
}


@pytest.fixture(params=["torch.utils.data", "reader.torch"])
def make(request):
    return importlib.import_module(request.param).DataLoader


def watched(script, make):
    watcher = Watcher()
    hooks.listen(watcher.follow)
    try:
        script(make)
    finally:
        hooks.stop_listening(watcher.follow)
    return judge([watcher.close()])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_script_is_not_accused(make, name):
    report = watched(SOUND[name], make)
    assert report.ok, report


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found(make, name):
    script, problem = FAULTY[name]
    report = watched(script, make)
    assert report.problems == [problem], report


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_no_minibatch_and_no_draw_changes(make, options):
    def script(make):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        loader = make(Noisy(TRAIN), 16, True, **options)
        rows = [features.tolist() for _ in range(2) for features, _ in loader]
        runs.append((rows, type(iter(loader)), torch.rand(()), np.random.rand(), random.random()))

    runs = []
    script(make)
    assert watched(script, make).ok
    assert runs[0] == runs[1]


def test_a_loader_that_was_left_early_is_not_kept_alive(make):
    def script(make):
        loader = make(TRAIN, 16, True, num_workers=1, persistent_workers=True)
        fit(loader, steps=3)
        alive = weakref.ref(loader)
        del loader
        assert alive() is None

    gc.disable()
    try:
        assert watched(script, make).ok
    finally:
        gc.enable()


def test_a_stateful_loader_is_watched_in_place():
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader = StatefulDataLoader(TRAIN, 16, sampler=data.DistributedSampler(TRAIN, 2, 0), num_workers=1)
    watching = watch(loader)
    fit(loader)
    assert watching.report().problems == ["order"]


RANKS = """
import sys, torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

def main(rank=None):
    where = {} if rank is None else {"init_method": f"file://{sys.argv[1]}/group", "rank": rank, "world_size": 2}
    distributed.init_process_group("gloo", **where)
    rank = distributed.get_rank()
    torch.manual_seed(0)
    train, held, even = (TensorDataset(torch.randn(rows, 4)) for rows in (101, 21, 20))
    own = TensorDataset(torch.randn(2, 50, 4)[rank])
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    sound = DataLoader(train, 8, sampler=DistributedSampler(train))
    stale = DataLoader(train, 8, sampler=DistributedSampler(train))
    for epoch in range(2):
        sound.sampler.set_epoch(epoch)
        for _ in sound: optimizer.step()
        for _ in stale: optimizer.step()
        for _ in DataLoader(train, 8, True): optimizer.step()
        for _ in DataLoader(own, 8, True): optimizer.step()
        list(DataLoader(held, 8, sampler=DistributedSampler(held, shuffle=False)))
        list(DataLoader(even, 8, sampler=DistributedSampler(even, shuffle=False)))
        list(DataLoader(held, 8))
        if rank == 0: list(DataLoader(held, 8))
    distributed.destroy_process_group()

if sys.argv[2:]:
    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
else:
    main()
"""
TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"


def command(folder, launcher, *arguments):
    words = [sys.executable, *launcher, "-m", "reader", "watch", "--json", folder / "report.json", *arguments]
    environment = {**os.environ, "ACCELERATE_USE_CPU": "1", "OMP_NUM_THREADS": "1"}
    run = subprocess.run(words, capture_output=True, text=True, cwd=folder, env=environment, timeout=300)
    assert (folder / "report.json").exists(), run.stderr
    return run.returncode, json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize(("launcher", "more"), [(TORCHRUN, ()), ((), ("fork",))], ids=["torchrun", "forked"])
def test_ranks_are_judged_together(tmp_path, launcher, more):
    (tmp_path / "train.py").write_text(RANKS)
    status, report = command(tmp_path, launcher, "train.py", tmp_path, *more)
    problems = [[o["name"] for o in own["observations"] if o["status"] != "ok"] for own in report["loaders"]]
    assert (status, problems) == (1, [[], ["order"], ["ranks"], [], ["padding"], [], [], []])


@pytest.mark.parametrize(
    ("launcher", "arguments"),
    [((), ("with_lightning.py", "run", "2")), (TORCHRUN, ("with_accelerate.py", "run"))],
    ids=["lightning", "accelerate"],
)
@pytest.mark.long
def test_the_examples_are_clean_on_two_ranks(tmp_path, launcher, arguments):
    script = Path(__file__).parents[2] / "examples" / "training" / arguments[0]
    status, report = command(tmp_path, launcher, script, *arguments[1:])
    verdicts = {o["name"]: o["status"] for own in report["loaders"] for o in own["observations"]}
    assert (status, verdicts["order"], verdicts["ranks"], verdicts["padding"]) == (0, "ok", "ok", "ok")
