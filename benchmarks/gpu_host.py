"""The host's share of each step on a GPU: `python -m benchmarks.gpu_host`. It needs CuPy, but no card.

The simulator only counts the work, so this is Python's time, and says nothing of a card's speed.
"""

from tests.backends.cuda.simulator import machine

# isort: split
from functools import partial

import cupy
import numpy as np

from benchmarks.timing import drain, marked, race, row, table
from reader import DataReader, Flip, Normalize, OneHot, PaddedCrop, sources

CARD_BYTES = 80 << 30
CASES = [
    ("28 x 28, 128 a step", 60_000, (28, 28), 128, [], 2),
    ("3 x 32 x 32, 4,096 a step", 200_000, (3, 32, 32), 4096, [], 15),
    ("The same, cropped and flipped", 200_000, (3, 32, 32), 4096, [PaddedCrop(4), Flip()], 15),
]


def measure(name, count, shape, size, augmentation, target):
    source = sources.arrays(features=np.zeros((count, *shape), np.uint8), labels=np.arange(count) % 10)
    transforms = {"features": [*augmentation, Normalize(128, 64)], "labels": OneHot(10)}
    train = DataReader(source, size, transforms=transforms, device="cuda", gpu_mode="resident")
    steps = len(train)
    blocks = [cupy.empty((steps * size, *stream.shape), stream.dtype) for stream in train.streams]
    contenders = {"ours": partial(drain, train), "views": lambda: [cupy.array_split(block, steps) for block in blocks]}
    times = race(contenders, rounds=25, slice_s=0.04)
    machine.calls.clear()
    waits = machine.host_waits
    drain(train)
    total, views = (times[key] / steps * 1e6 for key in ("ours", "views"))
    work = sum(machine.calls[call] for call in ("launchKernel", "memcpyAsync")) / steps
    met = total - views < target
    beyond = f"{total - views:.1f}", marked(str(target), met)
    row(
        name, f"{total:.1f}", *beyond, f"{work:.3f}", f"{machine.calls.total() / steps:.2f}", machine.host_waits - waits
    )
    return met


if __name__ == "__main__":
    machine.reset("never")
    machine.capacity = CARD_BYTES
    # With no work there is no race to find, so CuPy's own classes do without the simulator's notes.
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
    cupy.RawKernel = cupy.RawKernel.__base__
    table("Resident", "Microseconds a step", "Beyond the views", "Target", "Launches and copies", "All calls", "Waits")
    met = [measure(*case) for case in CASES]
    raise SystemExit(not all(met))
