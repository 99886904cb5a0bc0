"""`python -m public_bugs [NAME ...]`. It needs only the standard library, and installs the rest."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from public_bugs.table import ROWS, Row

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
HOME = ROOT / ".venv-bugs"
PYTHON = HOME / "bin" / "python"


def pip_install(*arguments: str | Path) -> None:
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments], check=True)


def prepare_environment() -> None:
    stamp, requirements = HOME / ".installed", HERE / "requirements.txt"
    wanted = requirements.read_text() + (ROOT / "pyproject.toml").read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        pip_install("--requirement", requirements, "--editable", ROOT)
        stamp.write_text(wanted)


def installed(release: str) -> Path:
    """Return the folder that holds this one release, with none of its dependencies."""
    folder = HOME / "versions" / release.replace("==", "-")
    if not folder.exists():
        pip_install("--no-deps", "--target", folder, release)
    return folder


def run(row: Row) -> dict[str, str]:
    """Return what happened in each failure, by `invariant:kind`."""
    path = os.pathsep.join(map(str, [installed(row.release), HERE / "stubs"]))
    command = [PYTHON, "-m", "reader", "check", row.factory, "--json", "--effort", "quick", *row.options.split()]
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if not result.stdout:
        sys.exit(f"{row.factory} gave no report:\n{result.stderr[-3000:]}")
    outcomes = json.loads(result.stdout)["invariants"].items()
    return {f"{name}:{found['kind']}": found["what"] for name, outcome in outcomes for found in outcome["findings"]}


def verify(name: str, row: Row) -> bool:
    start = time.monotonic()
    found = run(row)
    expected = set(row.expected.split())
    missed = expected - found.keys()
    unlisted = found.keys() - expected if row.complete else set()
    ok = not missed and not unlisted
    print(f"{name} ({row.release}): {'ok' if ok else 'FAILED'} in {time.monotonic() - start:.0f} s")
    for key, what in found.items():
        print(f"  {'expected' if key in expected else 'UNLISTED' if key in unlisted else 'also':8}  {key}  {what}")
    for key in sorted(missed):
        print(f"  MISSED    {key}")
    sys.stdout.flush()
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m public_bugs", description="Check that known faults are reported.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"All by default: {', '.join(ROWS)}")
    names = parser.parse_args().names or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no {unknown[0]!r}. Choose from {', '.join(ROWS)}.")
    prepare_environment()
    failed = [name for name in names if not verify(name, ROWS[name])]
    print(f"{len(names) - len(failed)} of {len(names)} as expected.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
