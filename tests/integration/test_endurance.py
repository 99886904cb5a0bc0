"""Long and rough use leaves nothing behind, and never gives a wrong minibatch."""

import gc
import itertools
import os
import pickle
import random
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numba.core import event

from reader import DataError, DataReader, RandomCrop, sources
from reader.native.jit import kernel
from tests.support import counting, drain, everything, ids_of, reader_threads

ROWS = 3000


class Failing:
    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        if index % 50 == 1:
            raise OSError("bad sector")
        return np.float32([index, index + 1000]), index


def pictures(fixtures):
    return sources.concat(*[sources.images(fixtures / "shapes/images")] * 4)


READERS = {
    "arrays": lambda folder, _: DataReader(counting(ROWS, 300), 500, num_workers=2),
    "dataset": lambda folder, _: DataReader(sources.dataset(list(zip(*everything(counting(ROWS)).values()))), 4),
    "shards": lambda folder, _: DataReader(sources.convert(counting(ROWS), folder, chunk=8, lanes=2, window=256), 64),
    "images": lambda _, fixtures: DataReader(pictures(fixtures), 1, transforms={"features": RandomCrop(16)}),
}


def in_use():
    gc.collect()
    return len(reader_threads()), len(os.listdir("/dev/fd")), tracemalloc.get_traced_memory()[0]


def assert_no_growth(action, times, settle=lambda: None):
    for _ in range(20):
        action()
    tracemalloc.start()
    try:
        settle()
        threads, descriptors, memory = in_use()
        for _ in range(times):
            action()
        settle()
        after = in_use()
    finally:
        tracemalloc.stop()
    assert after[0] <= threads
    assert after[1] <= descriptors
    assert after[2] - memory < 200_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "loops"), [("arrays", 10_000), ("dataset", 10_000), ("shards", 300), ("images", 1000)]
)
def test_abandoned_loops(tmp_path, fixtures, kind, loops):
    reader, most_threads = READERS[kind](tmp_path, fixtures), len(reader_threads()) + 3 * os.cpu_count() + 4

    def abandon():
        next(iter(reader))
        assert len(reader_threads()) <= most_threads

    assert_no_growth(abandon, loops, reader.close)
    fresh = READERS[kind](tmp_path / "again", fixtures)
    fresh.set_epoch(reader.epoch)
    assert ids_of(reader) == ids_of(fresh)


@pytest.mark.slow
def test_dropped_readers_and_failed_loops():
    def fail():
        with pytest.raises(OSError, match="bad sector"):
            list(DataReader(sources.dataset(Failing()), 4))

    assert_no_growth(fail, 200)


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_waits_for_a_kernel_to_be_compiled(ctrl_c):
    class Pressing(event.Listener):
        def on_start(self, _):
            signal.raise_signal(signal.SIGINT)

        on_end = on_start

    def double(number):
        return 2 * number

    double = kernel(double)
    with event.install_listener("numba:compiler_lock", Pressing()), pytest.raises(KeyboardInterrupt):
        double(1)
    assert len(double.signatures) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", READERS)
@pytest.mark.slow
def test_ctrl_c_at_any_moment(tmp_path, fixtures, kind, ctrl_c):
    """After each, the reader goes on from where its state says."""
    before, chance = reader_threads(), random.Random(0)
    reader, twin = (READERS[kind](tmp_path / name, fixtures) for name in "ab")
    reader.GetMinibatch()
    pressed = []
    handler = signal.signal(signal.SIGALRM, lambda *_: pressed.append(True) or signal.raise_signal(signal.SIGINT))
    try:
        for _ in range(150):
            try:
                pressed.clear()
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 3e-3))
                while not pressed:  # Python drops one that lands in a finaliser.
                    reader.GetMinibatch() or reader.set_epoch(reader.epoch)
            except KeyboardInterrupt:
                pass
            twin.load_state_dict(reader.state_dict())
            for found, wanted in zip(itertools.islice(iter(reader.GetMinibatch, None), 3), twin):
                assert all(np.array_equal(found[name], wanted[name]) for name in wanted)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    reader.close(), twin.close()
    assert not reader_threads() - before


def mapped(path, **options):
    np.save(path, np.arange(20_000)[:, None].repeat(2, 1))
    os.utime(path, (0, 0))  # Or a clock with coarse ticks could give the next write the same time.
    source = sources.arrays(features=np.load(path, "r")) if options else sources.npy(path, mmap=True)
    reader = DataReader(source, 2, num_workers=0)
    reader.GetMinibatch()
    return reader


@pytest.mark.parametrize(("rows", "options"), [(20_000, {}), (5, {}), (5, {"by_the_user": True})])
def test_a_mapped_file_that_is_saved_over(tmp_path, rows, options):
    reader = mapped(tmp_path / "rows.npy", **options)
    np.save(tmp_path / "rows.npy", np.full((rows, 2), -1))
    with pytest.raises(DataError, match=r"rows\.npy has changed"):
        for minibatch in iter(reader.GetMinibatch, None):
            assert minibatch["features"][:, 0].tolist() == minibatch.ids.tolist()


def test_a_mapped_file_that_is_removed_or_replaced_is_still_served(tmp_path):
    reader = mapped(tmp_path / "rows.npy")
    (tmp_path / "rows.npy").unlink()
    for _ in range(2):
        assert all(minibatch["features"][:, 0].tolist() == minibatch.ids.tolist() for minibatch in reader)
        np.save(tmp_path / "rows.npy", [-1])


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 100)])
def test_an_image_that_vanishes_or_is_cut_short(tmp_path, fixtures, damage):
    source = sources.images(shutil.copytree(fixtures / "shapes/images", tmp_path / "images"))
    reader = DataReader(source, 1, shuffle=False, transforms={"features": RandomCrop(16)})
    drain(reader)
    damage(source.paths[2])
    seen = []
    with pytest.raises(DataError, match=os.path.basename(source.paths[2])):
        seen.extend(reader)
    assert ids_of(seen) == [[0], [1]]


def test_the_command_on_a_disk_that_takes_no_more(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((100_000, 20)))
    result = subprocess.run(
        [sys.executable, "-m", "reader", "convert", tmp_path / "rows.npy", tmp_path / "shards"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, 1 << 22)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.strip()) == (
        2,
        f"Error: {tmp_path}/shards was not written: File too large.",
    )
    assert os.listdir(tmp_path) == ["rows.npy"]


def test_a_pickle_of_a_mapped_file_that_was_replaced(tmp_path):
    reader = mapped(tmp_path / "rows.npy")
    np.save(tmp_path / "other.npy", np.ones((30_000, 2)))
    os.replace(tmp_path / "other.npy", tmp_path / "rows.npy")
    with pytest.raises(DataError, match=r"rows\.npy has changed"):
        pickle.loads(pickle.dumps(reader))
