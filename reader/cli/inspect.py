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
_WORDS = ("array", "column", "use", "stream", "feature", "class")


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
        plan = data.plan(file, options.collect(label, label_type, labels, option), strict=False)
        facts = summary.describe(plan)
    if as_json:
        print(json.dumps(facts))
        return
    out = terminal.console()
    call = plan.call()
    place = call.place if call and call.function == "shards" else file
    out.print(f"{place}: {facts['format']}" + (f", {facts['rows']} rows" if call else ""))
    _show(("array", "shape", "dtype"), facts.get("arrays", []))
    # Where every column is a number or the label, the features below say as much.
    if any(row["use"] in ("one-hot", "left out") for row in facts.get("columns", ())):
        _show(("index", "column", "use"), facts["columns"])
    ranges = ("min", "max", "missing")
    _show(("stream", "shape", "dtype", "form", *ranges), facts["streams"])
    _show(("feature", *ranges), facts["features"])
    _show(("id", "class", "rows"), facts["classes"])
    if facts["notes"]:
        out.print("", *facts["notes"], sep="\n")
    if facts.get("candidates"):
        out.print(f"Candidates for the label: {', '.join(map(repr, facts['candidates']))}")
    if call:
        out.print(f"\nfrom reader import sources\ndata = {facts['python']}")
    else:
        out.print("\nNothing was opened, so there is no line of Python.")


def _show(keys: tuple[str, ...], rows: list[dict[str, Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for key in keys:
        table.add_column(key, justify="left" if key in _WORDS else "right")
    for row in rows[:_MOST_ROWS_SHOWN]:
        table.add_row(*(Text(_cell(row[key])) for key in keys))
    if rows:
        terminal.console().print("", table)
    if len(rows) > _MOST_ROWS_SHOWN:
        terminal.console().print(f" ... and {len(rows) - _MOST_ROWS_SHOWN} more; --json has them all")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.16g}" if value.is_integer() and abs(value) <= 2**53 else f"{value:.7g}"
    text = str(tuple(value) if isinstance(value, list) else "" if value is None else value)
    return text if text.isprintable() else repr(text)
