"""`minibatch-reader sweep`: its options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from reader.cli import options
from reader.cli.terminal import plain_errors
from reader.errors import ArgumentError


def sweep(
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="Any that inspect takes. Without it, 10,000 x 784 generated samples."),
    ] = None,
    label: options.Label = None,
    label_type: options.LabelType = None,
    labels: options.Labels = None,
    option: options.Further = None,
    config: Annotated[str | None, Option(metavar="TEXT", help="CNTK config text that says how to read FILE.")] = None,
    start_epoch: Annotated[str, Option(metavar="LIST", help="Epochs to start at.")] = "0,1",
    epoch_size: Annotated[str, Option(metavar="LIST", help="Samples in an epoch.")] = "100,1000,1024,10000,all",
    minibatch_size: Annotated[str, Option(metavar="LIST", help="Samples in a minibatch.")] = "50,100,128",
    randomize: Annotated[str, Option(metavar="LIST", help="none, a window, or auto.")] = "none,1000,5000,10000,auto",
    mode: Annotated[
        str | None, Option(metavar="LIST", help="partial, full or drop. By default partial, or the config's.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="LIST", help="cpu, cuda, cuda:N or auto. By default auto, or the config's.")
    ] = None,
    dtype: Annotated[
        str | None,
        Option(metavar="LIST", help="float16, bfloat16, float32 or float64. By default float32, or the config's."),
    ] = None,
    passes: Annotated[int, Option(min=1, help="Passes over the data for each combination.")] = 3,
    seed: Annotated[int, Option(min=0, help="Of the shuffle.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print every result as JSON.")] = False,
) -> None:
    """Read a data set in every combination of the lists, and check every minibatch."""
    from reader.backends.devices import resolve_device
    from reader.cli import sweep_run
    from reader.support.dtypes import FLOATS
    from reader.testing.parameter_sweep import Axes

    with plain_errors():
        starts = _axis("--start-epoch", start_epoch, {}, least=0)
        epoch_sizes = _axis("--epoch-size", epoch_size, {"all": None})
        sizes = _axis("--minibatch-size", minibatch_size, {})
        orders = _axis("--randomize", randomize, {"none": "none", "0": "none", "auto": "auto"})
        modes = mode and _axis("--mode", mode, {name: name for name in ("partial", "full", "drop")}, least=None)
        arguments = sweep_run.reader_arguments(file, options.collect(label, label_type, labels, option), config)
        modes = modes or [arguments.get("minibatch_mode", "partial")]
        devices = (device or arguments["device"]).replace(" ", "").split(",")
        dtypes = _axis("--dtype", dtype or arguments["dtype"], dict(zip(FLOATS, FLOATS)), least=None)
        axes = Axes(starts, epoch_sizes, sizes, orders, modes, seed, list(map(resolve_device, devices)), dtypes)
        passed = sweep_run.run(arguments, axes, passes, as_json=as_json)
    raise typer.Exit(0 if passed else 1)


def _axis(option: str, text: str, words: Mapping[str, Any], least: int | None = 1) -> list[Any]:
    values = []
    for item in text.lower().replace(" ", "").split(","):
        is_number = least is not None and item.isdecimal() and len(item) < 20 and int(item) >= least
        if item not in words and not is_number:
            known = [*words, *([] if least is None else [f"whole numbers from {least}"])]
            raise ArgumentError(f"{option} has {item!r}. It takes {', '.join(known)}, parted by commas.")
        values.append(words[item] if item in words else int(item))
    return list(dict.fromkeys(values))
