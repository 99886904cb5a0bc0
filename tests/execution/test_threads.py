"""Errors, endings and users' code on the prefetching threads."""

import contextlib
import gc
import os
import threading
import time
import tracemalloc

import numpy as np
import pytest

from reader import DataError, DataReader, OneHot, sources
from tests.support import counting, drain, ids_of, reader_threads


class Rows:
    def __init__(self, count, visit=lambda index: None):
        self.count, self.visit = count, visit

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.visit(index)
        return np.full(2, index, np.float32), index


KINDS = {"arrays": lambda: counting(5000), "dataset": lambda: sources.dataset(Rows(5000))}


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize("error", [OSError, StopIteration, SystemExit])
def test_a_failing_read_comes_at_its_minibatch_and_is_not_skipped(workers, error):
    broken = set()

    def visit(index):
        if index in broken:
            raise error("bad sector")

    reader = DataReader(sources.dataset(Rows(20, visit)), 4, shuffle=False, num_workers=workers)
    seen = []
    broken.add(13)
    with pytest.raises(RuntimeError if error is StopIteration else error):
        seen.extend(reader)
    assert len(seen) == 3
    reader.close()
    broken.clear()
    assert drain(reader) == [[12, 13, 14, 15], [16, 17, 18, 19]]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_label_comes_at_its_minibatch(workers):
    labels = np.zeros(9000, np.int64)
    labels[7001] = 3
    options = {"shuffle": False, "transforms": {"labels": OneHot(3)}, "num_workers": workers}
    seen = []
    with pytest.raises(DataError, match=r"Sample 7001 has 'labels' = 3.*0 to 2"):
        seen.extend(DataReader(sources.arrays(labels=labels), 4, **options))
    assert len(seen) == 1750


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ending", ["close", "drop"])
def test_no_thread_is_left(kind, ending):
    before = reader_threads()
    reader = DataReader(KINDS[kind](), 2, num_workers=2)
    for _ in range(50):
        next(iter(reader))
    reader.GetMinibatch()
    assert len(reader_threads() - before) == 2
    if ending == "close":
        with reader:
            pass
    else:
        del reader
    assert not reader_threads() - before


def test_the_next_minibatches_are_read_while_the_caller_works():
    reached = threading.Event()
    source = sources.dataset(Rows(100, lambda index: index == 9 and reached.set()))
    reader = DataReader(source, 4, shuffle=False, num_workers=1)
    reader.GetMinibatch()
    assert reached.wait(30)


def test_by_default_no_two_threads_enter_one_data_set():
    inside = threading.Lock()

    def visit(_):
        assert inside.acquire(blocking=False)
        time.sleep(0.0005)
        inside.release()

    rows = Rows(120, visit)
    train, held = (DataReader(part, 4) for part in sources.split(sources.dataset(rows), [0.5, 0.5]))
    steps = [train.state_dict() for _ in zip(train, held)]
    assert len(steps) == 15


def test_memory_does_not_grow_with_the_data_or_with_abandoned_loops():
    source = sources.arrays(features=np.broadcast_to(np.zeros(500, np.uint8), (10**9, 500)))
    reader = DataReader(source, 128, dtype="float32", num_workers=1)
    reader.GetMinibatch()
    tracemalloc.start()
    for _ in range(100):
        for _ in zip(range(40), reader):
            pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48 << 20


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_forked_child_goes_on_in_mid_epoch(kind):
    wanted = ids_of(DataReader(KINDS[kind](), 2))[1:]
    reader = DataReader(KINDS[kind](), 2, num_workers=1)
    reader.GetMinibatch()
    if (child := os.fork()) == 0:
        try:
            os._exit([mb["labels"].tolist() for mb in iter(reader.GetMinibatch, None)] != wanted)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert drain(reader) == wanted


@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_while_threads_start(kind, monkeypatch):
    before, start = reader_threads(), threading.Thread.start

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    reader = DataReader(KINDS[kind](), 2, shuffle=False, num_workers=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        reader.GetMinibatch()
    assert len(drain(reader)) == 2500
    reader.close()
    assert not reader_threads() - before


def test_an_error_does_not_keep_a_dropped_readers_thread():
    before = reader_threads()
    gc.disable()
    try:
        with contextlib.suppress(ZeroDivisionError):
            list(DataReader(sources.dataset(Rows(20, lambda index: 1 / (9 - index))), 4))
        assert not reader_threads() - before
    finally:
        gc.enable()
