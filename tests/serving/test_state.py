import json

import numpy as np
import pytest

from reader import DataReader, StateError, sources
from tests.support import counting, drain, ids_of


def after(steps, reader):
    for _ in range(steps):
        reader.GetMinibatch()
    return json.loads(json.dumps(reader.state_dict()))


def test_resuming_with_another_minibatch_size_and_rank_count():
    flat = [sample for ids in ids_of(DataReader(counting(20), 4)) for sample in ids]
    state = after(2, DataReader(counting(20), 4, shard=(2, 3)))
    readers = [DataReader(counting(20), 5, shard=(rank, 2)) for rank in range(2)]
    for reader in readers:
        reader.load_state_dict(state)
    assert [sample for step in zip(*readers) for mb in step for sample in mb.ids] == flat[8:]


def test_a_reader_with_no_sizes_takes_the_saved_ones():
    first = DataReader(counting(10), shuffle=False)
    first.StartMinibatchLoop(3, 1, 7)
    second = DataReader(counting(10), shuffle=False)
    second.load_state_dict(after(1, first))
    with pytest.raises(StateError, match="epoch_size was 7 and is 8"):
        second.StartMinibatchLoop(3, 1, 8)
    second.StartMinibatchLoop(3, 1, 7)
    assert drain(second) == [[0, 1, 2], [3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"shuffle": False}, "shuffle"),
        ({"window": 5}, "window"),
        ({"replacement": True}, "replacement"),
        ({"epoch_size": 9}, "epoch_size was 10 and is 9"),
        ({"minibatch_mode": "full"}, "epoch_size was 10 and is 12"),
        ({"source": counting(11)}, "samples was 10 and is 11"),
        ({"source": counting(10, 3)}, "streams"),
        ({"source": sources.arrays(features=np.zeros((10, 2), "f4"), labels=np.arange(10))}, "fingerprint.*features"),
    ],
)
def test_another_readers_state_is_refused(options, message):
    reader = DataReader(**{"source": counting(10), "minibatch_size": 4, **options})
    with pytest.raises(StateError, match=message):
        reader.load_state_dict(after(1, DataReader(counting(10), 4)))
    assert reader.state_dict()["offset"] == 0


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 3},
        {"version": 4},
        {"offset": 10},
        {"offset": -1},
        {"epoch": "1"},
        {"epoch_size": 0},
        {"fingerprint": 3},
    ],
)
def test_damaged_state_is_refused(damage):
    reader = DataReader(counting(10), 4)
    with pytest.raises(StateError):
        reader.load_state_dict({**reader.state_dict(), **damage})


def test_a_data_set_that_augments_at_random_still_resumes():
    class Noisy:
        random = np.random.default_rng(0)

        def __len__(self):
            return 10

        def __getitem__(self, index):
            return self.random.random(3), index

    first, second = (DataReader(sources.dataset(Noisy()), 4) for _ in range(2))
    second.load_state_dict(after(1, first))
    assert drain(second) == drain(first)


def test_a_version_1_state_opens(fixtures):
    stored = json.loads((fixtures / "stored" / "state_v1.json").read_text())
    reader = DataReader(sources.table(fixtures / "tables" / "flowers.csv", label="kind"), **stored["options"])
    reader.load_state_dict(stored["state"])
    assert [ids_of(reader), ids_of(reader)] == stored["then"]


def test_a_rounded_epoch_size_does_not_outlive_its_minibatch_size():
    first, second = (DataReader(counting(10), minibatch_mode="full") for _ in range(2))
    first.StartMinibatchLoop(4, 0)
    second.load_state_dict(after(1, first))
    for reader in (first, second):
        reader.StartMinibatchLoop(5, 1)
    assert drain(first) == drain(second)


@pytest.mark.parametrize("window", [20, 21])
def test_a_window_of_all_rows_is_no_window(window):
    assert DataReader(counting(20), 4, window=window).state_dict() == DataReader(counting(20), 4).state_dict()
