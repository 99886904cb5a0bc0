"""This module runs a script with all its processes watched, and collects their histories.

The script gets an interpreter of its own, so that it starts and ends just as it does without us. Under torchrun, the
commands on one machine share a folder, and the first of them reports for all.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from reader.errors import ArgumentError
from reader.testing.watch import startup
from reader.testing.watch.findings import judge
from reader.testing.watch.process import BEGUN, SAVED
from reader.testing.watch.report import WatchReport

# The seconds to wait for a process that should be about to begin or to end.
_PATIENCE = 30.0


def run_script(arguments: list[str]) -> tuple[int, WatchReport | None]:
    """Run Python with these arguments. Return its exit status, and the report unless another rank makes that."""
    rank, ranks = _local_rank()
    shared = _shared_folder() if ranks > 1 else Path(tempfile.mkdtemp(prefix="minibatch-reader-watch-"))
    own = shared / str(rank)
    shutil.rmtree(own, ignore_errors=True)
    own.mkdir()
    (own / f"{os.getpid()}.command").touch()
    try:
        shutil.copyfile(startup.__file__, own / "sitecustomize.py")
        status = _run(arguments, own)
        # A trainer's other ranks may outlast the process that started them.
        _wait(lambda: not any(map(_is_running, _unsaved(own))), _PATIENCE if status == 0 else 2)
        if rank:
            return status, None
        _wait_for_ranks([shared / str(other) for other in range(1, ranks)], patiently=status == 0)
        histories = [
            pickle.loads(path.read_bytes()) for path in sorted(shared.glob(f"*/*{SAVED}"), key=lambda p: p.name)
        ]
        lost = sum(len(_unsaved(folder)) for folder in shared.iterdir())
        notes = [f"{lost} process(es) left no record of what they read."] if lost else []
        notes += [f"The script exited with {status}, so this covers only what it had read by then."] if status else []
        return status, judge(histories, notes)
    finally:
        if rank and own.exists():
            (own / "done").touch()
        elif not rank:
            shutil.rmtree(shared, ignore_errors=True)


def _local_rank() -> tuple[int, int]:
    rank, ranks = os.environ.get("LOCAL_RANK", ""), os.environ.get("LOCAL_WORLD_SIZE", "")
    return (int(rank), int(ranks)) if rank.isdecimal() and ranks.isdecimal() and os.name == "posix" else (0, 1)


def _shared_folder() -> Path:
    """Name the folder after the launcher, which is the parent of each rank's command."""
    attempt = "-".join(os.environ.get(name, "") for name in ("MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"))
    folder = Path(tempfile.gettempdir(), f"minibatch-reader-watch-{os.getuid()}-{os.getppid()}-{attempt}")
    folder.mkdir(0o700, exist_ok=True)
    # Code and pickles are loaded from it, and its name can be foreseen.
    if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
        raise ArgumentError(f"{folder} is open to other users. Remove it, or set TMPDIR to a folder of your own.")
    return folder


def _run(arguments: list[str], folder: Path) -> int:
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, startup.PACKAGE_VARIABLE: str(Path(__file__).parents[2])}
    script = subprocess.Popen([sys.executable, *arguments], env=environment, close_fds=False)
    # Ctrl-C reaches the script from the terminal. A scheduler's signals may come to this process alone.
    earlier = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for name in ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
        if number := getattr(signal, name, None):
            earlier[number] = signal.signal(number, lambda number, _: script.send_signal(number))
    try:
        status = script.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _unsaved(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"*{BEGUN}") if not path.with_suffix(SAVED).exists()]


def _is_running(marker: Path) -> bool:
    """A marker's name ends with the id of its process."""
    if os.name != "posix":
        return True
    try:
        os.kill(int(marker.stem.rpartition("-")[2]), 0)
    except OSError:
        return False
    return True


def _wait_for_ranks(folders: list[Path], *, patiently: bool) -> None:
    """If this rank has failed, the others may hang until the launcher learns of that, so it must not wait long."""

    def is_over(folder: Path) -> bool:
        return (folder / "done").exists() or not any(map(_is_running, folder.glob("*.command")))

    _wait(lambda: all(any(folder.glob("*.command")) for folder in folders), _PATIENCE if patiently else 2)
    _wait(lambda: all(map(is_over, folders)), float("inf") if patiently else 2)


def _wait(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
