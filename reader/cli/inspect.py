"""`minibatch-reader inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

from rich import box
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from reader.cli import options, terminal

_MOST_ROWS_SHOWN = 30


def inspect(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", help="A text table, CTF, LIBSVM, IDX, CIFAR, NumPy, Parquet or Arrow file, or a folder."
        ),
    ],
    label: options.Label = None,
    label_type: options.LabelType = None,
    labels: options.Labels = None,
    option: options.Further = None,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Show what a file holds, and the line of Python that opens it."""
    from reader.cli import data, summary

    with terminal.plain_errors():
        opening = data.opening(file, options.collect(label, label_type, labels, option))
        facts = summary.describe(opening)
    if as_json:
        print(json.dumps(facts))
        return
    out = terminal.console()
    out.print(f"{opening.place if opening.function == 'shards' else file}: {facts['format']}, {facts['rows']} rows")
    ranges = ("min", "max", "missing")
    _show(("stream", "shape", "dtype", "form", *ranges), facts["streams"])
    _show(("feature", *ranges), facts["features"])
    _show(("id", "class", "rows"), facts["classes"])
    out.print(f"\nfrom reader import sources\ndata = {facts['python']}")


def _show(keys: tuple[str, ...], rows: list[dict[str, Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for key in keys:
        table.add_column(key, justify="left" if key in ("stream", "feature", "class") else "right")
    for row in rows[:_MOST_ROWS_SHOWN]:
        table.add_row(*(Text(_cell(row[key])) for key in keys))
    if rows:
        terminal.console().print("", table)
    if len(rows) > _MOST_ROWS_SHOWN:
        terminal.console().print(f" ... and {len(rows) - _MOST_ROWS_SHOWN} more; --json has them all")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    text = str(tuple(value) if isinstance(value, list) else "" if value is None else value)
    return text if text.isprintable() else repr(text)
