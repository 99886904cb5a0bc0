"""This tree beside an earlier commit, in one process: `python -m benchmarks.against COMMIT [PATTERN]`.

It times the survey's cases, and one of each kind from the other suites. A ratio under 1 is a slowdown.
"""

import importlib
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from benchmarks.timing import race, row, table

ROOT = Path(__file__).parents[1]
ROUNDS, SLICE_S = 7, 0.04


def install(commit):
    """Unpacks that commit's package as `old_reader`, and today's benchmarks as `old_benchmarks` on top of it."""
    folder = Path(tempfile.gettempdir(), f"minibatch-reader-{commit}")  # Kept, with its compiled kernels.
    packed = subprocess.run(["git", "archive", commit, "reader"], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=BytesIO(packed)) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    files |= {str(path.relative_to(ROOT)): path.read_bytes() for path in (ROOT / "benchmarks").rglob("*.py")}
    for name, content in files.items():
        content = re.sub(rb'(from |import |f?")(reader|benchmarks)(?=\.[a-z{]| import )', rb"\1old_\2", content)
        content = content.replace(b'"-m", "reader"', b'"-m", "old_reader"')
        content = content.replace(b'"import reader\\n', b'"import old_reader as reader\\n')
        path = folder / f"old_{name}"
        if not (path.exists() and path.read_bytes() == content):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    sys.path.append(str(folder))
    return folder


def cases_of(package):
    importlib.import_module(f"{package}.survey")
    importlib.import_module(f"{package}.headlines")
    return importlib.import_module(f"{package}.survey.cases").CASES


def ratio(builds, count):
    """The old time over the new, for the interface where that is worst."""
    with tempfile.TemporaryDirectory() as new_folder, tempfile.TemporaryDirectory() as old_folder:
        new, old = (build(count, Path(folder))[0] for build, folder in zip(builds, (new_folder, old_folder)))
        ratios = []
        for name in new:
            rounds = [race({"new": new[name], "old": old[name]}, 1, SLICE_S) for _ in range(ROUNDS)]
            ratios.append(statistics.median(times["old"] / times["new"] for times in rounds))
    return min(ratios)


def main(commit, pattern=""):
    os.environ["PYTHONPATH"] = os.pathsep.join([str(install(commit)), str(ROOT)])
    new, old = cases_of("benchmarks"), cases_of("old_benchmarks")
    table("Work", f"Speed beside {commit}", "When small")
    for work, (build, large, small) in new.items():
        if re.search(pattern, work):
            row(work, *(f"{ratio((build, old[work][0]), count):.2f}x" for count in (large, small)))


if __name__ == "__main__":
    main(*sys.argv[1:])
