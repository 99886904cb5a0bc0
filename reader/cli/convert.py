"""`minibatch-reader convert`."""

import glob
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from reader.cli import options, terminal


def convert(
    file: Annotated[Path, Argument(metavar="FILE", help="Any that inspect takes, with dense rows of one shape.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to write the shards.")],
    label: options.Label = None,
    label_type: options.LabelType = None,
    labels: options.Labels = None,
    option: options.Further = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier conversion in FOLDER.")] = False,
    shard_mb: Annotated[float, Option(min=0, max=1 << 30, help="The size of a file, in MiB.")] = 256,
    chunk: Annotated[int | None, Option(min=1, help="Rows that are read together. By default up to 1 MB.")] = None,
    lanes: Annotated[int | None, Option(min=1, help="The most ranks that fetch no row twice. By default 64.")] = None,
    window: Annotated[int | None, Option(min=1, help="Rows that are mixed at once. By default 256 chunks.")] = None,
) -> None:
    """Write a data set of any size as .npy shards, to be read from disk or by URL."""
    from reader import sources
    from reader.cli import data
    from reader.sources.formats.shard_folders.drafts import refuse_to_replace

    out = terminal.console()
    # So that a scheduler's stop clears the draft away, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with terminal.plain_errors(), terminal.progress() as bar:
            refuse_to_replace(folder, overwrite)
            plan = data.plan(file, options.collect(label, label_type, labels, option), strict=True)
            blocks = plan.blocks()
            out.print(f"Reading {plan.call()}")
            for note in plan.notes():
                out.print(note)
            if plan.function in ("table", "parquet", "ctf") and "dtype" not in {*plan.given, *plan.guessed}:
                out.print("Fractions are rounded to float32, about 7 digits. -o dtype=float64 keeps about 16.")
            task = bar.add_task("Rows", total=None)
            written = sources.convert(
                blocks,
                folder,
                overwrite=overwrite,
                shard_bytes=max(1, int(shard_mb * 2**20)),
                chunk=chunk,
                lanes=lanes,
                window=window,
                progress=lambda rows: bar.update(task, completed=rows),
            )
    finally:
        signal.signal(signal.SIGTERM, before)
    order = ", ".join(f"{name}={value}" for name, value in written.access.order_defaults.items())
    out.print(f"Wrote {len(written)} rows of {', '.join(map(str, written.streams))}, with {order}.")
    target = folder.resolve()
    for draft in (path for at in (target.parent, target) for path in at.glob(f"{glob.escape(target.name)}.partial-*")):
        out.print(f"{draft} is an unfinished conversion. Remove it, unless that one is still running.")
    out.print(f"\nfrom reader import sources\ndata = sources.shards({str(folder)!r})")
