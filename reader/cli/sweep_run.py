"""`minibatch-reader sweep`: running the grid, and showing the results."""

import itertools
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from reader import cntk
from reader.cli import data, summary, terminal
from reader.data_reader import DataReader
from reader.errors import ArgumentError
from reader.sources import Source
from reader.support.dtypes import Array, Ids, float_dtype
from reader.testing.harness.case import Case
from reader.testing.parameter_sweep import Axes, Result, run_case
from reader.transforms import Dense, OneHot

_MOST_FAILURES_SHOWN = 5
_MOST_ONE_HOT_CLASSES = 10_000


def reader_arguments(file: Path | None, given: dict[str, Any], config: str | None) -> dict[str, Any]:
    """Return the options that serve the data as CNTK would: as floats, with one-hot labels."""
    if given and (config is not None or file is None):
        raise ArgumentError("--label, --labels and --option describe a FILE, and cannot go with --config.")
    if config is not None:
        arguments = cntk.reader_arguments(cntk.parse_text(config), file, None, {})
    else:
        source = _opened(file, given) if file else data.generated()
        classes = len(source.classes or ())
        # A negative id marks a row without a class, which has no one-hot form.
        one_hot = 0 < classes <= _MOST_ONE_HOT_CLASSES and min(summary.label_counts(source), default=0) >= 0
        transforms = {"labels": OneHot(classes)} if one_hot else {}
        arguments = {"source": source, "transforms": transforms, "dtype": "float32", "device": "auto"}
    source = arguments["source"]
    if source.schema.has_image_files or source.schema.has_sequences:
        raise ArgumentError(
            "The sweep compares rows with the file's, so it takes no sequences, image files or ImageReader."
        )
    return {**arguments, "transforms": {**arguments["transforms"], **dict.fromkeys(source.forms, Dense())}}


def _opened(file: Path, given: dict[str, Any]) -> Source:
    plan = data.plan(file, given, strict=True)
    source = plan.source()
    for note in plan.notes():
        terminal.console(stderr=True).print(note)
    return source


def run(arguments: dict[str, Any], axes: Axes, passes: int, *, as_json: bool) -> bool:
    def make(case: Case) -> DataReader:
        order = {"shuffle": case.shuffle, "window": case.window, "seed": case.seed, "minibatch_mode": case.mode}
        return DataReader(**{**arguments, **order, "device": case.device, "dtype": case.dtype, "chunk": False})

    cases = axes.cases(len(arguments["source"]))
    results = []
    with terminal.progress() as progress:
        for case in progress.track(cases, description="Sweeping"):
            results.append(run_case(case, make, partial(_expected, arguments, case.dtype), passes))
    if all(result.refusal for result in results):
        raise ArgumentError(f"No combination can be read. {results[0].refusal}")
    passed = sum(not result.failures for result in results)
    if as_json:
        rows = [_as_dict(result) for result in results]
        print(json.dumps({"ok": passed == len(results), "passed": passed, "run": len(results), "results": rows}))
    else:
        _show(arguments["source"], axes, results)
        terminal.console().print(f"{passed} of {len(results)} combinations passed", style="bold")
    return passed == len(results)


def _expected(arguments: dict[str, Any], dtype_name: str, ids: Ids) -> list[Array]:
    """Compute the expected rows in plain NumPy, with none of the reader's kernels."""
    dtype, streams = float_dtype("dtype", dtype_name), []
    for name, rows in arguments["source"].read(ids).items():
        rows = rows.toarray() if name in arguments["source"].forms else rows
        if isinstance(one_hot := arguments["transforms"].get(name), OneHot):
            rows = (rows[:, None] == np.arange(one_hot.classes)).astype(dtype)
        streams.append(rows.astype(dtype, copy=False) if name == "features" or rows.dtype.kind == "f" else rows)
    return streams


def _randomization(case: Case) -> int | str:
    return case.window or ("auto" if case.shuffle else "none")


def _settings(case: Case) -> dict[str, Any]:
    return {
        "start_epoch": case.epoch,
        "epoch_size": case.epoch_size or "all",
        "minibatch_size": case.batch_size,
        "randomize": _randomization(case),
        "mode": case.mode,
        "device": case.device,
        "dtype": case.dtype,
    }


def _rate(results: list[Result]) -> float:
    return sum(result.samples for result in results) / (sum(result.seconds for result in results) or 1)


def _as_dict(result: Result) -> dict[str, Any]:
    rate = None if result.failures else round(_rate([result]))
    outcome = {"samples": result.samples, "samples_per_second": rate, "ok": not result.failures}
    return {**_settings(result.case), **outcome, "failures": result.failures, "refusal": result.refusal}


def _show(source: object, axes: Axes, results: list[Result]) -> None:
    out = terminal.console()
    out.print(str(source).strip("<>").removeprefix("source of "))
    for (device, dtype), group in itertools.groupby(results, lambda result: (result.case.device, result.case.dtype)):
        out.print(f"Millions of samples a second on {device} in {dtype}, by epoch size and randomization:")
        out.print(_rates(axes, list(group)))
    if refused := sum(result.refusal is not None for result in results):
        out.print(f"{refused} combinations were rightly refused: drop mode would leave an epoch or a window unread.")
    for result in [result for result in results if result.failures][:_MOST_FAILURES_SHOWN]:
        options = (f"--{name.replace('_', '-')} {value}" for name, value in _settings(result.case).items())
        out.print(f"FAILED {' '.join(options)}", style="red")
        for name, message in result.failures.items():
            out.print(f"  {name}: {message}")


def _rates(axes: Axes, results: list[Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("epoch size", *axes.randomizations, "passed"):
        table.add_column(str(heading), justify="right")
    for epoch_size in axes.epoch_sizes:
        row = [result for result in results if result.case.epoch_size == epoch_size]
        groups = [[result for result in row if _randomization(result.case) == how] for how in axes.randomizations]
        rates = ["FAILED" if any(r.failures for r in group) else f"{_rate(group) / 1e6:.2f}" for group in groups]
        table.add_row(str(epoch_size or "all"), *rates, f"{sum(not r.failures for r in row)}/{len(row)}")
    return table
