import argparse
import importlib
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import ratio_table
from reader.support.machine import cores

# These share one table of ratios, and the others print tables of their own.
RATIOS = ("host", "loaders", "tables", "images", "sparse", "shards", "survey")
SUITES = (*RATIOS, "memory", "checking", "lenet", "watching", "gpu")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Exits with 1 if a target is missed.")
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all but gpu"
    )
    chosen = parser.parse_args().suites or SUITES[:-1]
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"unknown suites: {', '.join(unknown)}")

    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    processor = model[1] if model else platform.processor()
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "torch"))
    print(f"{processor}, {cores()} cores; Python {platform.python_version()}, {packages}")
    if set(chosen) & set(RATIOS):
        ratio_table()
    met = [importlib.import_module(f"benchmarks.{suite}").run() for suite in SUITES if suite in chosen]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
