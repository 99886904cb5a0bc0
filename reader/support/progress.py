"""A bar for work that turns out to be long, on standard error and only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

PATIENCE_S = 0.5


@contextmanager
def showing_progress(path: Path) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done."""
    began, bar = time.monotonic(), list[Any]()

    def show(share: float) -> None:
        if not bar and time.monotonic() - began >= PATIENCE_S and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = TextColumn("Reading {task.description}", markup=False), BarColumn(), TaskProgressColumn()
            progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.extend([progress, progress.add_task(path.name, total=1)])
            stack.enter_context(progress)
        if bar:
            bar[0].update(bar[1], completed=share)

    with ExitStack() as stack:
        yield show
