"""Worker processes: their results, their memory, their errors and their end."""

import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fixtures.datasets import Failing, Numbered, Pids, TwoPartError
from reader import DataReader, sources
from reader.errors import WorkerError
from reader.execution.processes import ProcessExecutor

pytestmark = pytest.mark.filterwarnings("ignore:This process.*multi-threaded")
LARGE = 10_000


def in_processes(dataset, size, workers=2, **options):
    return DataReader(sources.dataset(dataset), size, workers="process", num_workers=workers, **options)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


def segments():
    return Path("/proc/self/maps").read_text().count("memfd:minibatch-reader")


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_each_start_method(method):
    executor = ProcessExecutor(Numbered(9, 50_000).__getitem__, 2, context=multiprocessing.get_context(method))
    results = [executor.submit(index) for index in range(9)]
    for index, result in enumerate(results):
        rows, label = result()
        assert (label, set(rows), rows.flags.writeable) == (index, {index}, True)
    executor.close()


def test_a_view_outlives_the_loop_and_its_minibatch():
    held = [(x[1:, ::2], y[1:]) for x, y in in_processes(Numbered(800, LARGE), 4).tuples()]
    assert len(held) == 200
    assert all((x == y[:, None]).all() for x, y in held)


def test_dropped_minibatches_give_their_memory_back():
    gc.collect()
    before, most = segments(), 0
    for x, y in in_processes(Numbered(800, LARGE), 4).tuples():
        assert (x == y[:, None]).all()
        most = max(most, segments() - before)
    assert 2 <= most <= 16
    del x
    gc.collect()
    assert segments() == before


def test_a_child_keeps_the_minibatch_that_it_inherited():
    train, (reading, writing) = iter(in_processes(Numbered(400, LARGE), 4).tuples()), os.pipe()
    x, y = next(train)
    if not (child := os.fork()):
        os.read(reading, 1)
        os._exit(int((x != y[:, None]).any()))
    del x
    assert sum(1 for _ in train) == 99
    os.write(writing, b".")
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_outlive_an_epoch_only_if_asked(persistent):
    with in_processes(Pids(20), 2, persistent_workers=persistent) as train:
        first, second = ({int(pid) for x, _ in train.tuples() for pid in x} for _ in range(2))
        assert len(first) == 2
        assert (first == second) == any(map(is_running, second)) == persistent
    assert not any(map(is_running, second))


def test_an_abandoned_loop_ends_its_workers():
    train = in_processes(Pids(200), 2)
    for minibatch in train:
        pid = minibatch["features"][0]
        break
    assert pid != os.getpid()
    assert not is_running(pid)


def test_a_change_to_the_data_set_shows_in_the_next_epoch():
    items = [(1.0, 0)] * 8
    train = in_processes(items, 4).tuples()
    assert {x.sum() for x, _ in train} == {4}
    items[:] = [(2.0, 0)] * 8
    assert {x.sum() for x, _ in train} == {8}


def test_libraries_get_one_thread():
    executor = ProcessExecutor(lambda _: {pool["num_threads"] for pool in threadpool_info()}, 1)
    assert executor.submit(None)() == {1}
    executor.close()


def test_workers_do_not_share_a_files_position(tmp_path):
    np.arange(4000, dtype=np.int32).repeat(64).tofile(tmp_path / "records")

    class Records(Numbered):
        def __getitem__(self, index):
            file.seek(index * 256)
            os.sched_yield()
            return np.frombuffer(file.read(256), np.int32), index

    with open(tmp_path / "records", "rb", buffering=0) as file:
        assert all((x[:, 0] == y).all() for x, y in in_processes(Records(4000), 50, workers=3).tuples())


@pytest.mark.parametrize(
    ("how", "kind", "text"), [("raise", KeyError, "no such"), ("two parts", TwoPartError, "a.jpg")]
)
def test_an_error_keeps_its_type_and_traceback_and_names_the_item(how, kind, text):
    served = []
    with pytest.raises(kind, match=text) as caught:
        for _, y in in_processes(Failing(how), 8, shuffle=False).tuples():
            served += y.tolist()
    assert served == list(range(16))
    assert "item 21" in caught.value.__notes__[0]
    assert "in __getitem__" in str(caught.value.__cause__)


@pytest.mark.parametrize(("how", "text"), [("kill", "SIGKILL"), ("segfault", "SIGSEGV"), ("exit", "status 3")])
def test_a_dead_worker_is_an_error(how, text):
    with pytest.raises(WorkerError, match=text):
        list(in_processes(Failing(how), 8, shuffle=False))
    assert not multiprocessing.active_children()


def test_a_result_that_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match="pickle"):
        list(in_processes(Numbered(8), 4, collate=lambda items: (item for item in items)))


SCRIPT = """
import multiprocessing, sys, time
from fixtures.datasets import Failing
from reader import DataReader, sources
train = DataReader(sources.dataset(Failing("hang")), 4, shuffle=False, workers="process", num_workers=2)
for step, _ in enumerate(train):
    if step == 4:
        print(*(child.pid for child in multiprocessing.active_children()), flush=True)
        if sys.argv[1] == "exit":
            sys.exit(0)
"""


@pytest.mark.parametrize("end", ["exit", "SIGINT", "SIGKILL"])
def test_no_worker_outlives_its_parent_even_in_a_hung_item(end):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", SCRIPT, end], start_new_session=True, **options) as parent:
        pids = parent.stdout.readline().split()
        if end != "exit":
            (os.killpg if end == "SIGINT" else os.kill)(parent.pid, getattr(signal, end))
        errors = parent.communicate(timeout=30)[1]
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(pids) == 2
    assert not any(map(is_running, pids))
    assert errors.count("Traceback") == (end == "SIGINT")
