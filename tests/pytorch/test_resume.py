"""The loader's state, its draws, and iterable data sets."""

import io
import itertools
import json
import random

import numpy as np
import pytest

from reader import sources, transforms
from reader.errors import DataError, StateError
from reader.testing import check

torch = pytest.importorskip("torch")
from torch.utils import data  # noqa: E402

from reader.torch import DataLoader  # noqa: E402

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:This (DataLoader will create|process)")]


def draws():
    return torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()], dtype=torch.float64)


class Augmented(data.Dataset):
    def __init__(self):
        self.read = []

    def __len__(self):
        return 22

    def __getitem__(self, index):
        self.read.append(index)
        return draws(), index


class NumpyShuffle(data.Sampler):
    def __iter__(self):
        return iter(np.random.permutation(22).tolist())


class LazyBuckets(data.Sampler):
    def __iter__(self):
        for _ in range(6):
            yield random.sample(range(22), random.randint(1, 4))


class OwnGenerator(data.Sampler):
    def __init__(self):
        self.generator = np.random.default_rng()

    def __iter__(self):
        return iter(self.generator.permutation(22).tolist())


class Stream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        share = list(range(22))[info.id :: info.num_workers] if info else list(range(22))
        random.shuffle(share)
        return ((draws(), index) for index in share)


class StatefulStream(data.IterableDataset):
    done = 0

    def __iter__(self):
        info = data.get_worker_info()
        for index in list(range(info.id, 22, info.num_workers) if info else range(22))[self.done :]:
            self.done += 1
            yield draws(), index
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


def table():
    return sources.arrays(features=np.arange(22 * 16, dtype=np.float32).reshape(22, 1, 4, 4), labels=np.arange(22))


FLIPS = {"transforms": {"features": transforms.Flip()}}
LOADERS = {
    "shuffle": lambda **o: DataLoader(Augmented(), 4, True, **o),
    "in order": lambda **o: DataLoader(Augmented(), 4, drop_last=True, **o),
    "generator": lambda **o: DataLoader(Augmented(), 4, True, generator=torch.Generator().manual_seed(1), **o),
    "unbatched": lambda **o: DataLoader(Augmented(), None, sampler=data.SubsetRandomSampler(range(6)), **o),
    "weighted": lambda **o: DataLoader(Augmented(), 4, sampler=data.WeightedRandomSampler(range(22), 22), **o),
    "numpy sampler": lambda **o: DataLoader(Augmented(), 4, sampler=NumpyShuffle(), **o),
    "lazy batch sampler": lambda **o: DataLoader(Augmented(), batch_sampler=LazyBuckets(), **o),
    "own generator": lambda **o: DataLoader(Augmented(), 4, sampler=OwnGenerator(), **o),
    "drawing collate": lambda **o: DataLoader(range(22), 4, True, collate_fn=lambda i: (draws(), torch.tensor(i)), **o),
    "source": lambda **o: DataLoader(table(), 4, True, **FLIPS, **o),
    "source with a sampler": lambda **o: DataLoader(table(), 4, sampler=NumpyShuffle(), **FLIPS, **o),
    "replayed stream": lambda **o: DataLoader(Stream(), 4, **o),
    "seeded stream": lambda **o: DataLoader(Stream(), 4, worker_init_fn=np.random.seed, **o),
    "stateful stream": lambda **o: DataLoader(StatefulStream(), 4, **o),
}


def plain(batch):
    parts = batch.values() if isinstance(batch, dict) else batch
    return [torch.as_tensor(part).tolist() for part in parts]


def train(loader, epochs):
    for _ in range(epochs):
        for batch in loader:
            draws()  # As dropout does.
            yield plain(batch)


@pytest.mark.parametrize(("before", "after", "persistent"), [(0, 0, False), (0, 2, False), (2, 0, False), (2, 3, True)])
@pytest.mark.parametrize("name", LOADERS)
def test_every_cut_resumes_on_any_worker_count(name, before, after, persistent):
    first, expected = LOADERS[name](num_workers=before, persistent_workers=persistent), []
    states = [first.state_dict()]
    for batch in train(first, 3):
        expected.append(batch)
        states.append(first.state_dict())
    for cut in range(0, len(expected) * 2 // 3, 1 + bool((before or after) and "stream" not in name)):
        resumed = LOADERS[name](num_workers=after, persistent_workers=persistent)
        resumed.load_state_dict(json.loads(json.dumps(states[cut])))
        # An iterable data set is split by the number of workers, so only the epoch in hand can agree.
        stop = len(expected) if before == after or "stream" not in name else -(-cut // 6) * 6
        assert list(itertools.islice(train(resumed, 3), stop - cut)) == expected[cut:stop], cut


def test_skipped_items_are_not_read_and_the_state_loads_safely():
    first, second, file = LOADERS["shuffle"](), LOADERS["shuffle"](), io.BytesIO()
    list(itertools.islice(first, 3))
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert [i for _, y in second for i in y.tolist()] == second.dataset.read
    assert sorted(first.dataset.read + second.dataset.read) == list(range(22))


@pytest.mark.parametrize("name", ["shuffle", "in order", "drawing collate"])
def test_draws_follow_pytorchs_seed_and_never_repeat(name):
    def run(seed, **options):
        torch.manual_seed(seed)
        return list(train(LOADERS[name](**options), 2))

    assert run(0) == run(0, num_workers=2) == run(0, num_workers=3, persistent_workers=True)
    noise = np.concatenate([np.ravel(x) for x, _ in run(0) + run(1)])
    assert len(set(noise)) == len(noise)


def test_a_distributed_sampler_resumes_its_epoch_and_ranks_draw_apart():
    def make(rank):
        torch.manual_seed(0)
        return DataLoader(Augmented(), 4, sampler=data.DistributedSampler(range(22), 2, rank))

    first, second = make(0), make(0)
    first.sampler.set_epoch(5)
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert list(map(plain, second)) == list(map(plain, batches))
    assert plain(next(iter(make(0))))[0] != plain(next(iter(make(1))))[0]


def test_a_sampler_that_cannot_repeat_is_an_error():
    class FromSystem(data.Sampler):
        def __iter__(self):
            return iter(np.random.default_rng().permutation(1000).tolist())

    first, second = (DataLoader(range(1000), 8, sampler=FromSystem()) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.raises(StateError, match="does not repeat"):
        iter(second)


class Unsplit(data.IterableDataset):
    def __init__(self, item, shuffled=False):
        self.item, self.shuffled = item, shuffled

    def __iter__(self):
        return map(self.item, random.sample(range(40), 40) if self.shuffled else range(40))


@pytest.mark.parametrize("dataset", [Unsplit(int), Unsplit(lambda i: (draws(), i)), Unsplit(int, shuffled=True)])
def test_workers_that_serve_the_same_samples_are_an_error(dataset):
    with pytest.raises(DataError, match="get_worker_info"):
        list(DataLoader(dataset, 8, num_workers=2))


def test_workers_that_invent_their_samples_need_no_split():
    assert len(list(DataLoader(Unsplit(lambda _: (draws(), 0)), 8, num_workers=2))) == 10


@pytest.mark.parametrize("kind", ["to_iterable_dataset", "shuffled"])
@pytest.mark.parametrize("workers", [0, 2])
def test_hugging_faces_streams_resume(kind, workers):
    datasets = pytest.importorskip("datasets")

    def make():
        rows = datasets.Dataset.from_dict({"id": list(range(40))})
        rows = rows.shuffle(seed=1) if kind == "shuffled" else rows
        return DataLoader(rows.to_iterable_dataset(num_shards=4).with_format("torch"), 3, num_workers=workers)

    first, second = make(), make()
    batches = iter(first)
    head = [plain(next(batches)) for _ in range(5)]
    second.load_state_dict(first.state_dict())
    rest = list(map(plain, second))
    assert rest == list(map(plain, batches))
    assert sorted(i for (ids,) in head + rest for i in ids) == list(range(40))


class WithNoise:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return *self.dataset[index], draws().sum()


def test_the_framework_passes_it():
    def make(dataset, batch_size, shuffle, drop_last, seed, num_workers):
        options = {"drop_last": drop_last, "num_workers": num_workers}
        generator = torch.Generator().manual_seed(seed)
        return DataLoader(WithNoise(dataset), batch_size, shuffle, generator=generator, **options)

    report = check(make, effort="quick", isolate=False)
    assert report.ok, str(report)
    assert {"augmentation", "resume", "workers", "errors", "leaks", "ownership"} <= set(report.passed)


@pytest.mark.parametrize("sampler", [None, NumpyShuffle, OwnGenerator])
def test_after_set_epoch_a_pass_depends_only_on_the_seed_and_its_epoch(sampler):
    def epochs(first, count, state=None):
        torch.manual_seed(3)
        loader = DataLoader(Augmented(), 4, shuffle=not sampler, sampler=sampler and sampler())
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        loader.set_epoch(first)
        torch.rand(first)
        return [[noise.tolist() for noise, _ in loader] for _ in range(count)], loader

    whole, loader = epochs(0, 3)
    assert whole[0] != whole[1]
    # A sampler with an unseeded generator gives its seed by the state.
    state = loader.state_dict() if sampler is OwnGenerator else None
    assert epochs(1, 2, state)[0] == whole[1:]
    loader.set_epoch(1)
    list(itertools.islice(loader, 2))
    assert epochs(1, 2, loader.state_dict())[0] == [whole[1][2:], whole[2]]
    assert epochs(2, 1, loader.state_dict())[0] == whole[2:]


def test_set_epoch_refuses_a_position_that_has_no_epoch():
    loader = DataLoader(Augmented(), 4)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(StateError, match="did not call set_epoch"):
        loader.set_epoch(0)


def test_two_loaders_never_repeat_each_others_epochs():
    torch.manual_seed(0)
    loaders = [DataLoader(range(30), 30, shuffle=True) for _ in range(2)]
    assert len({tuple(batch.tolist()) for _ in range(4) for loader in loaders for batch in loader}) == 8


def test_the_users_own_names_are_left_alone():
    class Rows(list):
        epoch = None

        def set_epoch(self, epoch):
            self.epoch = epoch

    class Loader(DataLoader):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.transforms = [str]

    loader = Loader(rows := Rows(range(4)), 4)
    loader.set_epoch(1)
    rows.set_epoch(101)
    assert ([batch.tolist() for batch in loader], rows.epoch) == ([[0, 1, 2, 3]], 101)
    rows.set_epoch = lambda epoch, total: None
    loader.set_epoch(2)


def test_a_shuffled_hugging_face_stream_loses_no_buffered_row():
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"x": range(20)})
    first, second = (DataLoader(rows.to_iterable_dataset().shuffle(0, buffer_size=5).map(dict), 2) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert [batch["x"].tolist() for batch in second] == [batch["x"].tolist() for batch in batches]
