"""`minibatch-reader watch`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from reader.cli import terminal
from reader.errors import ArgumentError

# Everything from the script's name on is the script's.
SETTINGS = {"allow_interspersed_args": False, "ignore_unknown_options": True}


def watch(
    command: Annotated[
        list[str],
        Argument(metavar="SCRIPT.py [ARGUMENTS]...", help="What you would give to python. -m MODULE will do."),
    ],
    json_path: Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the report as JSON.")] = None,
) -> None:
    """Run a training script unchanged, and report on how it read its data.

    The report goes to standard error. A script that fails keeps its own exit status.
    """
    from reader.testing.watch.script import run_script

    with terminal.plain_errors():
        if not command[0].startswith("-") and not Path(command[0]).exists():
            raise ArgumentError(f"{command[0]}: there is no such file.")
        if json_path and (json_path.is_dir() or not json_path.parent.is_dir()):
            raise ArgumentError(f"--json {json_path} must name a file in a folder that exists.")
        status, report = run_script(command)
    if report is not None:
        print(f"\n{report}", file=sys.stderr)
        if json_path:
            json_path.write_text(json.dumps(report.to_dict()))
    raise typer.Exit(status or int(report is not None and bool(report.problems)))
