"""`reader.torch.DataLoader` gives what PyTorch's gives."""

import dataclasses
import inspect
from collections import OrderedDict, UserDict, namedtuple
from collections.abc import Mapping

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.datasets import Failing, Numbered
from reader.errors import WorkerError

torch = pytest.importorskip("torch")
from torch.utils import data  # noqa: E402

from reader.torch import DataLoader  # noqa: E402

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore:This (DataLoader will create|process)")]
Pair = namedtuple("Pair", "left right")

LEAVES = [
    lambda i: i,
    lambda i: i / 2,
    lambda i: i % 2 == 0,
    lambda i: i if i % 2 else i + 0.5,
    lambda i: 2**62 + i,
    lambda i: f"text {i}",
    lambda i: b"x" * i,
    lambda i: np.float32(i),
    lambda i: np.int16(i),
    lambda i: np.bool_(i % 2),
    lambda i: np.array(i),
    lambda i: np.full((2, 3), i, np.uint8),
    lambda i: np.arange(6.0).reshape(2, 3).T + i,
    lambda i: np.zeros((0, 2)),
    lambda i: np.full(20_000, i, np.float32),
    lambda i: np.full(2, i, np.float32 if i % 2 else np.float64),
    lambda i: np.zeros(1 + i % 2),
    lambda i: np.array(["a"]),
    lambda i: None,
    lambda i: torch.tensor(i),
    lambda i: torch.full((2,), i, dtype=torch.bfloat16),
    lambda i: torch.full((200, 100), float(i)).T,
    lambda i: torch.full((40_000,), i % 2, dtype=torch.bool),
    lambda i: torch.full((2,), 1j * i),
]


def nested(parts):
    containers = [tuple, list, lambda v: dict(zip("abc", v)), lambda v: OrderedDict(enumerate(v))]
    containers += [lambda v: UserDict(zip("abc", v)), lambda v: Pair(v[0], v[-1])]
    return st.builds(
        lambda container, makers: lambda i: container([make(i) for make in makers]),
        st.sampled_from(containers),
        st.lists(parts, min_size=1, max_size=3),
    )


class Items(data.Dataset):
    def __init__(self, length, make):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(int(index))


class Batched(Items):
    def __getitems__(self, indices):
        return [self.make(index + 1) for index in indices]


class Stream(data.IterableDataset):
    def __init__(self, length, make):
        self.length, self.make = length, make

    def __len__(self):
        return self.length

    def __iter__(self):
        info = data.get_worker_info()
        share = np.array_split(range(self.length), [1, 8][: info.num_workers - 1])[info.id] if info else None
        return map(self.make, range(self.length) if share is None else share.tolist())


def plain(value):
    """A form that compares equal only for the same structure, types and values."""
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.shape, value.resolve_conj().tolist()
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.tolist()
    if isinstance(value, Mapping):
        return type(value), [(key, plain(part)) for key, part in value.items()]
    return type(value), [plain(part) for part in value] if isinstance(value, list | tuple) else value


def outcome(kind, dataset, options, epochs=2):
    served = []
    try:
        loader = kind(dataset, **options())
        served.append(len(loader))
        for _ in range(epochs):
            served.extend(map(plain, loader))
    except Exception as error:
        served.append(next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins"))
    return served


@st.composite
def arguments(draw, length):
    options = {"batch_size": draw(st.sampled_from([None, 1, 2, 5, 30])), "drop_last": draw(st.booleans())}
    options["collate_fn"] = draw(st.sampled_from([None, None, None, lambda items: ("own", items)]))
    indices = st.lists(st.integers(0, max(0, length - 1)), max_size=length)
    match draw(st.sampled_from(["plain", "plain", "shuffle", "sampler", "batch_sampler"])):
        case "shuffle":
            options["shuffle"] = True
        case "sampler":
            options["sampler"] = draw(indices)
        case "batch_sampler":
            options |= {"batch_sampler": draw(st.lists(indices, max_size=4)), "batch_size": 1, "drop_last": False}
    if workers := draw(st.sampled_from([0, 0, 1, 2, 3])):
        options |= {"num_workers": workers, "prefetch_factor": draw(st.sampled_from([None, 1, 3]))}
        options["persistent_workers"] = "shuffle" not in options and draw(st.booleans())
    return lambda: {**options, "generator": torch.Generator().manual_seed(7)}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from([Items, Items, Batched, Stream]),
    st.integers(0, 12),
    st.recursive(st.sampled_from(LEAVES), nested, max_leaves=3),
    st.data(),
)
def test_the_same_batches_or_the_same_error(kind, length, make, drawn):
    dataset, options = kind(length, make), drawn.draw(arguments(length))
    assert outcome(DataLoader, dataset, options) == outcome(data.DataLoader, dataset, options)


def test_the_signature_is_pytorchs():
    ours, theirs = (inspect.signature(kind).parameters.values() for kind in (DataLoader, data.DataLoader))
    assert [(p.name, p.kind, p.default) for p in ours][:-2] == [(p.name, p.kind, p.default) for p in theirs]
    assert [(p.name, p.kind.name) for p in ours][-2:] == [("transforms", "KEYWORD_ONLY"), ("device", "KEYWORD_ONLY")]


def test_pytorchs_seed_gives_its_first_epoch_and_leaves_its_generator_alike():
    def run(kind):
        torch.manual_seed(3)
        return [batch.tolist() for batch in kind(range(50), 8, shuffle=True)], torch.rand(1)

    assert run(DataLoader) == run(data.DataLoader)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda d: d,
        lambda d: data.Subset(data.Subset(d, [5, 1, -1, 3, 7]), torch.tensor([4, 2, 0])),
        lambda d: data.ConcatDataset([d, d]),
        lambda d: data.StackDataset(a=d, b=d),
    ],
)
def test_pytorchs_own_data_sets(wrap, workers):
    dataset = wrap(data.TensorDataset(torch.rand(9, 2), torch.arange(9)))
    ours, theirs = (
        outcome(kind, dataset, lambda: {"batch_size": 2, "num_workers": workers})
        for kind in (DataLoader, data.DataLoader)
    )
    assert ours == theirs
    assert len(ours) > 4


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_each_start_method(method):
    loader = DataLoader(Numbered(20, 20_000), 4, num_workers=2, multiprocessing_context=method)
    assert list(map(plain, loader)) == list(map(plain, data.DataLoader(loader.dataset, 4)))


def test_workers_know_who_they_are():
    def note(worker):
        data.get_worker_info().dataset.mark = 10 + worker

    def describe(_):
        info = data.get_worker_info()
        return info.id, info.num_workers, info.seed, info.dataset.mark, torch.get_num_threads()

    def options():
        return {"num_workers": 3, "worker_init_fn": note, "generator": torch.Generator().manual_seed(1)}

    dataset = Items(7, describe)
    assert outcome(DataLoader, dataset, options) == outcome(data.DataLoader, dataset, options)
    assert not hasattr(dataset, "mark")


@pytest.mark.parametrize("workers", [0, 2])
def test_the_loop_may_go_on_after_an_error(workers):
    batches = iter(DataLoader(Failing("raise"), 10, num_workers=workers))
    assert [int(next(batches)[1][0]) for _ in range(2)] == [0, 10]
    with pytest.raises(KeyError, match="item 21"):
        next(batches)
    assert [int(y[0]) for _, y in batches] == [30]


def test_an_error_in_worker_init_fn_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(4), num_workers=1, worker_init_fn=lambda worker: 1 / worker))


def test_timeout():
    with pytest.raises(RuntimeError, match=r"timed out after 0\.5 seconds") as caught:
        list(DataLoader(Failing("hang"), 40, num_workers=1, timeout=0.5))
    assert isinstance(caught.value, WorkerError)


@pytest.mark.parametrize("workers", [0, 2])
def test_two_loops_at_once(workers):
    loader = DataLoader(range(6), 2, num_workers=workers)
    assert [(a.tolist(), b.tolist()) for a, b in zip(loader, loader)] == [([i, i + 1],) * 2 for i in (0, 2, 4)]


@dataclasses.dataclass
class Own:
    rows: object


def test_any_result_of_collate_fn_crosses_from_a_worker():
    def collate(items):
        rows = torch.ones(30_000) * items[0]
        return Own([rows, rows[:5], rows.to_sparse(), torch.nn.Parameter(rows[:2]), rows.clone().requires_grad_()])

    for index, batch in enumerate(DataLoader(range(4), num_workers=2, collate_fn=collate)):
        sums = [float(part.detach().sum()) for part in batch.rows]
        assert sums == [index * n for n in (30_000, 5, 30_000, 2, 30_000)]
        assert [part.requires_grad for part in batch.rows] == [False, False, False, True, True]
