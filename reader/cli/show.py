"""`minibatch-reader show`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reader.cli import options, terminal
from reader.errors import ArgumentError


def show(
    path: Annotated[Path, Argument(metavar="PATH", help="A folder or list of images, or an IDX, CIFAR or NumPy file.")],
    out: Annotated[Path, Option(help="The picture to write.")] = Path("minibatch.png"),
    count: Annotated[int, Option(min=1, max=400, help="Samples in the minibatch.")] = 16,
    size: Annotated[int, Option(min=16, max=1024, help="Each one's side, in pixels.")] = 192,
    boxes: Annotated[bool, Option("--boxes", help="Read and draw YOLO label files.")] = False,
    augment: Annotated[bool, Option("--augment", help="Jitter, flip and recolour, as darknet does.")] = False,
    seed: Annotated[int, Option(min=0, help="Of the shuffle and the augmentation.")] = 0,
    force: Annotated[bool, Option("--force", help="Overwrite the picture if it exists.")] = False,
    label: Annotated[str | None, Option(metavar="COLUMN", help="A Parquet file's label, or none.")] = None,
    labels: options.Labels = None,
    option: options.Further = None,
) -> None:
    """Write a contact sheet of one minibatch, with its labels and boxes."""
    from reader import DataReader, transforms
    from reader.cli import contact_sheet, data

    with terminal.plain_errors():
        if out.exists() and not force:
            raise ArgumentError(f"{out} exists. Pass --force to overwrite it, or another --out.")
        source = data.picture_plan(path, options.collect(label, None, labels, option), boxes=boxes).source()
        source = contact_sheet.as_bytes(source)
        chain: list[Any] = [transforms.Resize((size, size))]
        if augment:
            chain = [transforms.Jitter(size), transforms.Flip(), transforms.Recolor(0.1, 1.5, 1.5)]
        reader = DataReader(
            source,
            count,
            seed=seed,
            transforms={"features": chain},
            layout={"features": "NHWC"},
            num_workers=0,
            shard=(0, 1),
        )
        contact_sheet.write(next(iter(reader)), source.classes, out)
    skipped = getattr(source, "skipped", 0)
    terminal.console().print(f"Wrote {out}" + f"; passed over {skipped} file(s) that are no images" * bool(skipped))
