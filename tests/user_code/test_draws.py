"""What users' code draws from the global generators depends on the seed and the position alone."""

import random
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.datasets import Noisy, Numbered
from reader import DataReader, sources
from reader.user_code.generators import global_generators

pytestmark = pytest.mark.filterwarnings("ignore:This process.*multi-threaded")


def noise(reader):
    return np.concatenate([minibatch["features"] for minibatch in reader])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.sampled_from([None, 0, 1, 3]), st.sampled_from([0, 60, 99]), st.booleans(), st.data())
def test_draws_ignore_sizes_workers_and_resuming(size, workers, start, shuffle, data):
    def make(size, **options):
        return DataReader(sources.dataset(Noisy(100, start)), size, seed=5, shuffle=shuffle, **options)

    expected, first = noise(make(7)), make(size)
    head = [first.GetMinibatch()["features"] for _ in range(data.draw(st.integers(0, 99 // size)))]
    resumed = make(size, num_workers=workers, workers="process" if workers else None)
    resumed.load_state_dict(first.state_dict())
    assert np.array_equal(np.concatenate([*head, noise(resumed)]), expected)


def test_draws_differ_by_sample_epoch_seed_rank_and_library():
    def make(seed, **options):
        return DataReader(sources.dataset(Noisy(50)), 10, seed=seed, shuffle=False, **options)

    train = make(0)
    ranks = [noise(make(2, shard=(rank, 2))) for rank in range(2)]
    assert len(np.unique(np.concatenate([noise(train), noise(train), noise(make(1)), *ranks]))) == 4 * 50 * 3


@pytest.mark.parametrize("start", [0, 70, 100])
def test_the_callers_draws_are_as_without_a_reader(start):
    def draws(steps):
        random.seed(1)
        np.random.seed(1)
        return [(random.gauss(0, 1), np.random.randn()) for _ in steps()]

    assert draws(lambda: DataReader(sources.dataset(Noisy(100, start)), 4, shuffle=False)) == draws(lambda: range(25))


class NoisySource:
    streams = (("features", (), "float64"),)

    def __len__(self):
        return 40

    def read(self, ids):
        return {"features": np.random.rand(len(ids))}


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (NoisySource(), {}),
        (sources.arrays(features=np.zeros(40)), {"transforms": {"features": lambda row, _: row + random.random()}}),
        (sources.arrays(features=np.zeros(40)), {"batch_transform": lambda *_: {"features": np.random.rand(4)}}),
        (sources.dataset(Numbered(40)), {"collate": lambda items: {"features": np.random.rand(len(items))}}),
    ],
)
def test_every_kind_of_users_code_is_seeded(source, options):
    expected = noise(DataReader(source, 4, **options))
    assert len(set(expected)) == 40
    assert np.array_equal(noise(DataReader(source, 4, workers="process", num_workers=2, **options)), expected)
    assert np.array_equal(noise(DataReader(source, 4, num_workers=0, **options)), expected)


@pytest.mark.parametrize(("workers", "in_caller"), [(None, True), (0, True), (1, False)])
def test_users_code_leaves_the_callers_thread_only_if_asked(workers, in_caller):
    class Threads(Numbered):
        def __getitem__(self, index):
            return threading.get_ident(), index

    seen = set(noise(DataReader(sources.dataset(Threads(100)), 4, num_workers=workers)))
    assert (seen == {threading.get_ident()}) == in_caller


@pytest.mark.parametrize(
    "draw", [random.random, lambda: random.gauss(0, 1), np.random.rand, np.random.randn, lambda: np.random.randint(2)]
)
def test_every_draw_moves_a_mark(draw):
    generators, marks = global_generators(), set()
    for _ in range(1500):
        draw()
        marks.add(b"".join(generator.mark() for generator in generators))
    assert len(marks) == 1500
