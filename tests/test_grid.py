"""Every small combination against the plain-list model."""

import itertools

import pytest

from reader import ArgumentError, DataReader
from tests.support import counting, drain, ids_of, model_epoch, share, timeline

ORDERS = [{"shuffle": False}, {}, {"window": 3}, {"replacement": True}]


def starves_a_window(samples, epoch_size, size, window):
    """After `samples` epochs the cuts repeat."""
    epochs = (model_epoch(samples, epoch_size, size, "drop", epoch) for epoch in range(samples))
    served = {position % samples // window for epoch in epochs for rows in epoch for position in rows}
    return window < samples and len(served) < -(-samples // window)


@pytest.mark.parametrize("mode", ["partial", "full", "drop"])
@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_minibatches_are_the_models(mode, order):
    for samples in range(1, 9):
        line = timeline(samples, 60 // samples + 1, **order)
        reader = DataReader(counting(samples), minibatch_mode=mode, **order)
        for epoch_size, size, epoch in itertools.product(range(1, 12), range(1, 7), (0, 1, 2)):
            wanted = model_epoch(samples, epoch_size, size, mode, epoch)
            starved = mode == "drop" and "window" in order and starves_a_window(samples, epoch_size, size, 3)
            if not wanted or starved:
                with pytest.raises(ArgumentError, match="drop"):
                    reader.StartMinibatchLoop(size, epoch, epoch_size)
                continue
            for ranks in (1, 3):
                for rank in range(ranks):
                    reader.StartDistributedMinibatchLoop(size, epoch, rank, ranks, epoch_size)
                    assert len(reader) == len(wanted)
                    assert drain(reader) == [[line[at] for at in share(rows, rank, ranks)] for rows in wanted]


@pytest.mark.parametrize("mode", ["partial", "full", "drop"])
def test_sweep_end_marks_the_last_minibatch_of_each_sweep(mode):
    for samples, epoch_size, size in itertools.product(range(1, 10), range(1, 14), range(1, 6)):
        epochs = [model_epoch(samples, epoch_size, size, mode, epoch) for epoch in range(14)]
        if not all(epochs[:4]):
            continue
        flat = [rows for epoch in epochs for rows in epoch]
        last_holder = {at // samples: step for step, rows in enumerate(flat) for at in rows}
        reader = DataReader(counting(samples), size, epoch_size=epoch_size, minibatch_mode=mode)
        seen = [(minibatch.sweep_end, minibatch.global_size) for _ in range(4) for minibatch in reader]
        assert seen == [(step in last_holder.values(), len(rows)) for step, rows in enumerate(flat[: len(seen)])]


def test_drop_is_refused_exactly_when_a_window_starves():
    for samples in range(2, 19):
        source = counting(samples)
        for epoch_size, size, window in itertools.product([*range(2, 15), 36], range(2, 7), range(1, 6)):
            if size > min(samples, epoch_size):
                continue
            try:
                DataReader(source, size, epoch_size=epoch_size, window=window, minibatch_mode="drop")
                refused = False
            except ArgumentError:
                refused = True
            assert refused == starves_a_window(samples, epoch_size, size, window), (samples, epoch_size, size, window)


@pytest.mark.parametrize(
    ("mode", "epoch_size", "wanted"),
    [
        ("partial", 23, ["0123 4567 89 0123 4567 89 012"]),
        ("full", 10, ["0123 4567 8901", "2345 6789 0123"]),
        ("drop", 10, ["0123 4567", "0123 4567"]),
    ],
)
def test_the_documented_examples(mode, epoch_size, wanted):
    reader = DataReader(counting(10), 4, epoch_size=epoch_size, shuffle=False, minibatch_mode=mode)
    assert [" ".join("".join(map(str, ids)) for ids in ids_of(reader)) for _ in wanted] == wanted


@pytest.mark.parametrize("workers", [0, 1, 3, 40])
@pytest.mark.parametrize("mode", ["partial", "full", "drop"])
def test_many_blocks_on_threads(workers, mode):
    samples, epoch_size, size = 5003, 12001, 7
    line = timeline(samples, 6, window=2000)
    options = {"epoch_size": epoch_size, "window": 2000, "minibatch_mode": mode, "shard": (1, 2)}
    reader = DataReader(counting(samples, 5), size, num_workers=workers, **options)
    for epoch in range(2):
        minibatches = list(reader)
        wanted = model_epoch(samples, epoch_size, size, mode, epoch)
        assert ids_of(minibatches) == [[line[at] for at in share(rows, 1, 2)] for rows in wanted]
        for minibatch in minibatches:
            assert (minibatch["features"][:, 4] - 4000).tolist() == minibatch["labels"].tolist() == list(minibatch.ids)
