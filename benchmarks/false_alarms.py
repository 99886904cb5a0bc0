"""Sound loaders under many framework seeds: `python -m benchmarks.false_alarms [SEEDS] [EXAMPLE.py ...]`."""

import sys
import warnings

from fixtures.sound import example
from reader.testing import check

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will create")
    seeds, alarms = int(sys.argv[1]) if sys.argv[1:] else 200, 0
    for file in sys.argv[2:] or ["plain_generator.py", "pytorch_loader.py", "our_reader.py"]:
        make = example(file)
        failed = [report for seed in range(seeds) if not (report := check(make, seed=seed))]
        print(*failed, f"{file}: {len(failed)} false alarms in {seeds} seeds", sep="\n", flush=True)
        alarms += len(failed)
    sys.exit(bool(alarms))
