"""How long `check` takes at default effort, with the loader's library already imported."""

import statistics
import time
import warnings

from benchmarks.timing import marked, row, table
from fixtures.sound import example
from reader.testing import check

LOADERS = {
    "A plain generator": ("plain_generator.py", 1.5),
    "PyTorch's DataLoader, with worker processes": ("pytorch_loader.py", 30),
    "Our reader, with every knob": ("our_reader.py", None),
}


def run():
    warnings.filterwarnings("ignore", "This DataLoader will create")
    table("Loader, at default effort", "Invariants run", "Seconds")
    met = True
    for name, (file, limit) in LOADERS.items():
        make, times = example(file), []
        for seed in range(3):
            began = time.perf_counter()
            report = check(make, seed=seed)
            times.append(time.perf_counter() - began)
        seconds = statistics.median(times)
        met &= (within := report.ok and seconds <= (limit or seconds))
        row(name, len(report.passed), marked(f"{seconds:.1f}", within))
    return met
