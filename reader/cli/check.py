"""`minibatch-reader check`."""

import contextlib
import importlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from reader.cli import terminal
from reader.errors import ArgumentError
from reader.support.arguments import suggest


def check(
    factory: Annotated[
        str, Argument(metavar="FILE.py:NAME", help="The factory. A module's name will do for the file.")
    ],
    only: Annotated[str | None, Option(metavar="LIST", help="Invariants to run, parted by commas.")] = None,
    skip: Annotated[str | None, Option(metavar="LIST", help="Invariants to leave out.")] = None,
    expect: Annotated[
        list[str] | None, Option(metavar="NAME[:KIND]=REASON", help="An expected failure. May be repeated.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Designs: padding, block_shuffle, worker_order, replacement, fresh_epochs."),
    ] = None,
    before_epoch: Annotated[
        str | None, Option(metavar="NAME", help="A function of (loader, epoch) in the factory's file.")
    ] = None,
    key: Annotated[
        list[str] | None, Option(metavar="PART=KEY", help="Such as features=input_ids. May be repeated.")
    ] = None,
    max_samples: Annotated[int | None, Option(help="The most samples in a case.")] = None,
    processes: Annotated[bool, Option("--processes", help="Run each rank as a process, with gloo.")] = False,
    effort: Annotated[str, Option(help="quick, default or thorough.")] = "default",
    seed: Annotated[int, Option(min=0, help="Chooses the random cases.")] = 0,
    timeout: Annotated[float, Option(help="Seconds without a minibatch that count as a hang.")] = 10,
    device: Annotated[str | None, Option(help="For a factory with a device parameter.")] = None,
    picture: Annotated[Path | None, Option("--plot", metavar="FILE.png", help="Also draw the order.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Check the invariants of any loader, given a function that builds it."""
    from reader import testing

    names: dict[str, Any] = {"only": only and only.split(","), "skip": skip.split(",") if skip else ()}
    expected = {name: reason for name, _, reason in (item.partition("=") for item in expect or ())}
    # What the loader prints must not get into the report.
    with terminal.plain_errors(), contextlib.redirect_stdout(sys.stderr):
        where, name = factory.rsplit(":", 1) if ":" in factory and not factory.endswith(".py") else (factory, "make")
        module = _load(where)
        make, keys = _attribute(module, where, name), dict(item.partition("=")[::2] for item in key or ())
        with terminal.progress() as progress:
            task = progress.add_task("Checking", total=len(names["only"] or testing.INVARIANTS) - len(names["skip"]))
            options: dict[str, Any] = {
                "effort": effort,
                "seed": seed,
                "timeout": timeout,
                "expected_failures": expected,
                "allow": [design for designs in allow or () for design in designs.split(",")],
                "before_epoch": before_epoch and _attribute(module, where, before_epoch),
                "keys": {part: int(own) if own.isdecimal() else own or None for part, own in keys.items()},
                "max_samples": max_samples,
                "processes": processes,
            }
            options["fixed"] = {"device": device} if device else {}
            report = testing.check(make, **names, **options, progress=lambda _: progress.advance(task))
        if picture:
            testing.plot(make, picture)
    if as_json:
        print(json.dumps(report.to_dict()))
    else:
        for text, status in report.lines():
            terminal.console().print(text, style={"failed": "red", "skipped": "dim"}.get(status or ""))
    raise typer.Exit(0 if report.ok else 1)


def _load(where: str) -> Any:
    path = Path(where)
    if where.endswith(".py") and not path.is_file():
        raise ArgumentError(f"{where}: there is no such file.")
    sys.path.insert(0, str(path.resolve().parent if path.is_file() else Path.cwd()))
    try:
        return _import_file(path) if path.is_file() else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise ArgumentError(f"{where} cannot be imported: {type(error).__name__}: {error}") from error


def _attribute(module: Any, where: str, name: str) -> Any:
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise ArgumentError(f"{where} defines no {name!r}. {suggest(name, own)}")
    return getattr(module, name)


def _import_file(path: Path) -> Any:
    """Under its own name if that is free, so that worker processes can import it too."""
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_checked"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise ImportError("it is no Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
