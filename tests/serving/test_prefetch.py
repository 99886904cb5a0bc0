"""How far ahead the reader works, and with how many threads."""

import os
import subprocess
import sys

import numpy as np
import pytest

from reader import DataReader, RandomResizedCrop, Recolor, sources
from reader.serving import prefetch
from reader.support import machine


@pytest.mark.parametrize("files", [False, True])
def test_read_ahead_is_capped_in_bytes_and_spare_threads_share_a_minibatch(picture, tmp_path, monkeypatch, files):
    pixels = np.array([picture(f"{index:02}.png", (20, 24)) for index in range(96)]).transpose(0, 3, 1, 2)
    data = sources.images(tmp_path) if files else sources.arrays(features=pixels.copy())
    options = {"transforms": {"features": [RandomResizedCrop(400), Recolor(0.1)]}}
    wanted = DataReader(data, 12, num_workers=0, **options).GetMinibatch()["features"]
    monkeypatch.setattr(prefetch, "cores", lambda: 64)
    monkeypatch.setattr(prefetch, "READ_AHEAD_BYTES", 3 * wanted.nbytes - 1)
    started, start = [], prefetch.Prefetcher.start
    monkeypatch.setattr(prefetch.Prefetcher, "start", lambda *a, **k: started.append(a[1]) or start(*a, **k))
    with DataReader(data, 12, **options) as reader:
        assert np.array_equal(reader.GetMinibatch()["features"], wanted)
        assert 2 * 12 <= sum(len(context.ids) for context in started) <= 3 * 12


@pytest.mark.parametrize(
    ("files", "environment", "bound", "wanted"),
    [
        ({}, {}, 64, 64),
        ({"cpu.max": "max 100000"}, {}, 64, 64),
        ({"cpu.max": "250000 100000"}, {}, 64, 3),
        ({"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, {}, 64, 4),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, {}, 64, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 64, 64),
        ({}, {"LOCAL_WORLD_SIZE": "8"}, 64, 8),
        ({}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 8, 8),
        ({}, {"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, 64, 16),
        ({"cpu.max": "800000 100000"}, {"LOCAL_WORLD_SIZE": "4"}, 64, 2),
    ],
)
def test_the_share_of_the_cores(tmp_path, monkeypatch, files, environment, bound, wanted):
    for name, text in {"own": "0::/pod/job\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(machine, "_quota", machine._quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64 if pid else bound), raising=False)
    monkeypatch.setattr(os, "environ", environment)
    assert machine.cores() == wanted


SAVING_OVER = """
import numpy as np
from reader import DataError, DataReader, sources
from reader.serving import prefetch
prefetch.cores = lambda: 4
rows = np.arange(300_000, dtype="float32")[:, None].repeat(100, 1)
for step in range(1, 300, 23):
    np.save("x.npy", rows)
    reader = DataReader({source}, 500)
    try:
        for index, minibatch in enumerate(reader):
            assert (minibatch["features"][:, 0] == minibatch.ids).all()
            if index == step:
                np.save("x.npy", rows[:10])
    except DataError as error:
        assert "has changed" in str(error)
    else:
        raise SystemExit("the change was not noticed")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", ["sources.npy('x.npy', mmap=True)", "sources.arrays(features=np.load('x.npy', 'r'))"]
)
def test_saving_over_a_mapped_file_between_minibatches_is_an_error(tmp_path, source):
    done = subprocess.run(
        [sys.executable, "-c", SAVING_OVER.format(source=source)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
