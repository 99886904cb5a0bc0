"""From the command line's FILE and options to the plan for opening it."""

import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np

from reader import sources
from reader.cli.array_plans import ArchivePlan, PairPlan
from reader.cli.plans import LabelledPlan, Plan
from reader.cli.table_plan import TablePlan
from reader.errors import ArgumentError
from reader.sources.files import as_url
from reader.sources.formats.binary import with_classes
from reader.sources.formats.detection import format_of, text_format_of
from reader.sources.formats.shard_folders import manifest
from reader.support.arguments import one_of


def generated() -> sources.Source:
    """Generate a data set as large as MNIST's test set."""
    random = np.random.default_rng(0)
    return with_classes(
        {"features": random.integers(0, 256, (10_000, 784), np.uint8), "labels": random.integers(0, 10, 10_000)}
    )


def plan(path: Path, given: dict[str, Any], *, strict: bool) -> Plan:
    """Make the plan for a file. `strict` is for commands that use the data, and turns notes into errors."""
    marks = (path / name for name in (manifest.NAME, manifest.shard_name(0)))
    if as_url(path) or path.name == manifest.NAME or any(map(os.path.exists, marks)):
        return Plan("shards", as_url(path) or str(path), given, strict=strict)
    if path.is_dir():
        if batches := sorted(map(str, [*path.glob("data_batch_*.bin"), *path.glob("train.bin")])):
            return Plan("cifar", batches, _accepted("cifar", given), strict=strict)
        found = sorted(path.glob("*images*idx*"))
        if len(found) > 1:
            raise ArgumentError(f"{path} is a folder with {len(found)} IDX image files. Name one.")
        if not found:
            return Plan("images", str(path), _accepted("images", given), strict=strict)
        path = found[0]
    function = _function(path, given)
    if function in ("table", "parquet"):
        return TablePlan(function, path, _accepted(function, given), strict=strict)
    if function in ("idx", "npy", "npz"):
        labelled = given.get("label", True) is not None
        given = _accepted(function, {name: value for name, value in given.items() if labelled or name != "label"})
        if function == "npz":
            return ArchivePlan(path, given, labelled=labelled, strict=strict)
        return PairPlan(function, path, given, labelled=labelled, strict=strict)
    kind = LabelledPlan if function == "libsvm" else Plan
    return kind(function, str(path), _accepted(function, given), strict=strict)


def picture_plan(path: Path, given: dict[str, Any], *, boxes: bool) -> Plan:
    listed = not path.is_dir() and _function(path, given) == "table"
    found = None if listed else plan(path, {} if boxes else given, strict=True)
    if found and found.function != "images":
        return found
    function = "boxes" if boxes else "images"
    return Plan(function, str(path), _accepted(function, given), strict=True)


def _function(path: Path, given: dict[str, Any]) -> str:
    if "shape" in given:
        return "raw"
    found = format_of(path)
    if ".bin" in path.suffixes and (found is None or any(path.stat().st_size % size == 0 for size in (3073, 3074))):
        return "cifar"
    # `table` explains what to do with any other.
    return found if found in ("idx", "npy", "npz", "parquet") else "table" if found else text_format_of(path)


def _accepted(function: str, given: dict[str, Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(getattr(sources, function)).parameters)[1:]
    for name in () if function == "npz" else given:
        one_of(f"the option of sources.{function}", name, parameters)
    if function == "npz" and {"label", "label_type"} & set(given):
        raise ArgumentError("An archive's arrays are chosen with -o features=NAME -o labels=NAME.")
    if function == "raw" and "dtype" not in given:
        raise ArgumentError("Raw data needs -o dtype=TYPE beside -o shape=SIZES.")
    return given
