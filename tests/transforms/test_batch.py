"""`batch_transform`."""

import pickle
import threading

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, OneHot, Pad, sources
from tests.support import counting


def mix(batch, generator):
    weight, other = generator.random(), generator.permutation(batch.size)
    return {**{name: weight * rows + (1 - weight) * rows[other] for name, rows in batch.items()}, "weight": weight}


def draws(reader):
    return [minibatch["weight"] for minibatch in reader]


def test_it_sees_all_streams_after_their_own_transforms():
    reader = DataReader(counting(10), 4, transforms={"labels": OneHot(10)}, batch_transform=mix)
    for minibatch, plain in zip(reader, DataReader(counting(10), 4), strict=True):
        assert minibatch["labels"] @ np.arange(10) == pytest.approx(minibatch["features"][:, 0], abs=1e-5)
        assert (minibatch.ids.tolist(), minibatch.sweep_end) == (plain.ids.tolist(), plain.sweep_end)


def test_its_draws_follow_the_specification():
    reader = DataReader(counting(10), 4, seed=5, batch_transform=[lambda batch, _: batch, mix], shard=(1, 2))
    bits = [np.random.Philox(key=[5, position], counter=[0, 0, 1, 1]) for position in (2, 6, 9)]
    assert draws(reader) == [np.random.Generator(own).random() for own in bits]


def test_workers_and_resuming_change_no_draw():
    first, *others = (DataReader(counting(5000), 3, batch_transform=mix, num_workers=n) for n in (0, 1, 3))
    wanted = draws(first)
    assert [draws(other) for other in others] == [wanted, wanted]
    assert len({*wanted, *draws(first)}) == 2 * len(wanted)
    reader = DataReader(counting(5000), 3, batch_transform=mix)
    reader.GetMinibatch()
    others[0].load_state_dict(reader.state_dict())
    assert draws(others[0]) == draws(pickle.loads(pickle.dumps(reader))) == wanted[1:]


def test_it_runs_in_the_callers_thread_as_each_minibatch_is_taken():
    calls = []
    reader = DataReader(counting(99), 4, batch_transform=lambda b, _: calls.append(threading.get_ident()) or b)
    reader.GetMinibatch()
    assert calls == [threading.get_ident()]


def test_its_error_comes_at_its_minibatch_and_is_tried_again():
    broken = [True]

    def double(batch, generator):
        batch["labels"] *= 2
        if 5 in batch.ids and broken:
            raise KeyError(broken.pop())
        return batch

    reader = DataReader(counting(8), 4, shuffle=False, batch_transform=double)
    assert reader.GetMinibatch()["labels"].tolist() == [0, 2, 4, 6]
    with pytest.raises(KeyError):
        reader.GetMinibatch()
    assert reader.GetMinibatch()["labels"].tolist() == [8, 10, 12, 14]


def test_it_sees_padded_sequences_and_may_add_streams():
    def with_mask(batch, generator):
        return {"x": batch["x"], "real": np.arange(batch["x"].shape[1]) < batch["x_lengths"][:, None]}

    data = sources.arrays(x=[[1, 2], [3]])
    reader = DataReader(data, 2, count="rows", shuffle=False, transforms={"x": Pad()}, batch_transform=with_mask)
    assert [real.tolist() for (real,) in reader.tuples("real")] == [[[True, True], [True, False]]]
    assert [len(streams) for streams in reader.tuples()] == [2]


def test_misuse_is_named():
    with pytest.raises(ArgumentError, match="a batch and a generator"):
        DataReader(counting(4), 2, batch_transform=lambda batch: batch)
    with pytest.raises(DataError, match="must return a mapping, but gave NoneType"):
        DataReader(counting(4), 2, batch_transform=lambda batch, generator: None).GetMinibatch()


@pytest.mark.peers
def test_its_result_is_exported():
    import torch

    def flipped(batch, generator):
        return {"x": batch["features"][::-1], "n": 3}

    minibatch = DataReader(counting(4), 2, shuffle=False, batch_transform=flipped, output="torch").GetMinibatch()
    assert (type(minibatch["x"]), minibatch["x"][:, 0].tolist(), minibatch["n"]) == (torch.Tensor, [1, 0], 3)
