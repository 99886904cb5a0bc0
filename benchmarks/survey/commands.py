"""Whole processes, beside the script that one would otherwise run."""

import subprocess
import sys
from functools import partial

from benchmarks.survey.cases import case
from benchmarks.survey.opening import SMALL, frame_of

LARGE = 2_000_003
READ = "import polars as pl, numpy as np; t = pl.read_csv('table.csv'); "
MATRIX = READ + "x, y = t.drop('y').cast(pl.Float32).to_numpy(order='c'), t['y'].to_numpy(); "
EPOCH = "for ids in np.array_split(np.random.permutation(len(y)), len(y) // 96): x.take(ids, 0), y.take(ids)"
OURS = "import reader\nfor _ in reader.DataReader(reader.sources.table('table.csv', label='y'), 96): pass"


@case("A script that reads one epoch of a CSV", LARGE, SMALL, ours=["-c", OURS], theirs=f"{MATRIX}\n{EPOCH}")
@case(
    "The command `convert`",
    LARGE,
    SMALL,
    ours=["-m", "reader", "convert", "table.csv", "shards", "--overwrite"],
    theirs=MATRIX + "np.save('x', x); np.save('y', y); import os; os.fsync(os.open('x.npy', os.O_RDONLY))",
)
@case(
    "The command `inspect`",
    LARGE,
    SMALL,
    ours=["-m", "reader", "inspect", "table.csv"],
    theirs=READ + "print(t.min(), t.max(), t.null_count(), t['y'].value_counts())",
)
def command(count, folder, ours, theirs):
    frame_of(count).write_csv(folder / "table.csv")
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return {"ours": partial(run, [sys.executable, *ours])}, {"Polars": partial(run, [sys.executable, "-c", theirs])}
