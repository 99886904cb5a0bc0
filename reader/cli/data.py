"""From the command line's FILE and options to the call that opens it."""

import inspect
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reader import sources
from reader.cli.guessing import libsvm_options, table_options
from reader.errors import ArgumentError
from reader.sources.binary import claims_of, with_classes
from reader.sources.files import as_url
from reader.sources.formats import format_of, text_format_of
from reader.sources.numpy_files import archive_openers
from reader.sources.sharded import manifest
from reader.sources.sharded.remote import is_public, public_url
from reader.support.arguments import one_of


class Opening(NamedTuple):
    function: str
    path: str | list[str]
    options: dict[str, Any]

    def source(self) -> sources.Source:
        source: sources.Source = getattr(sources, self.function)(self.path, **self.options)
        return source

    def blocks(self) -> Iterator[sources.Source]:
        return sources.in_blocks(getattr(sources, self.function), self.path, **self.options)

    @property
    def place(self) -> str | list[str]:
        return public_url(url) if (url := as_url(self.path)) else self.path

    def __str__(self) -> str:
        hidden = {name for name, v in self.options.items() if self.function == "shards" and not is_public(name, v)}
        options = "".join(f", {name}={'...' if name in hidden else repr(v)}" for name, v in self.options.items())
        return f"sources.{self.function}({self.place!r}{options})"


def generated() -> sources.Source:
    """The size of MNIST's test set."""
    random = np.random.default_rng(0)
    return with_classes(
        {"features": random.integers(0, 256, (10_000, 784), np.uint8), "labels": random.integers(0, 10, 10_000)}
    )


def opening(path: Path, given: dict[str, Any]) -> Opening:
    marks = (path / name for name in (manifest.NAME, manifest.shard_name(0)))
    if as_url(path) or path.name == manifest.NAME or any(map(os.path.exists, marks)):
        return Opening("shards", as_url(path) or str(path), given)
    if path.is_dir():
        if batches := sorted(map(str, [*path.glob("data_batch_*.bin"), *path.glob("train.bin")])):
            return Opening("cifar", batches, _accepted("cifar", given))
        found = sorted(path.glob("*images*idx*"))
        if len(found) > 1:
            raise ArgumentError(f"{path} is a folder with {len(found)} IDX image files. Name one.")
        if not found:
            return Opening("images", str(path), _accepted("images", given))
        path = found[0]
    function = _function(path, given)
    if function in ("idx", "npy"):
        unlabelled = "label" in given and given["label"] is None
        given = {name: value for name, value in given.items() if not (unlabelled and name == "label")}
        given = given if unlabelled else {**_labels_beside(path), **given}
    options = _accepted(function, given)
    if function in ("table", "parquet"):
        options = table_options(path, function, options)
    if function == "libsvm" and not {"label_type", "classes"} & set(options):
        options = {**libsvm_options(path, options), **options}
    if function == "npz" and not options:
        options = _archive_streams(path)
    return Opening(function, str(path), options)


def picture_opening(path: Path, given: dict[str, Any], *, boxes: bool) -> Opening:
    listed = not path.is_dir() and _function(path, given) == "table"
    found = None if listed else opening(path, {} if boxes else given)
    function = "boxes" if boxes else "images"
    return found if found and found.function != "images" else Opening(function, str(path), _accepted(function, given))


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
    if function == "raw" and "dtype" not in given:
        raise ArgumentError("Raw data needs -o dtype=TYPE beside -o shape=SIZES.")
    return given


def _labels_beside(path: Path) -> dict[str, str]:
    name = path.name.replace("idx3", "idx1").replace("images", "labels").replace("features", "labels")
    return {"labels": str(path.with_name(name))} if name != path.name and path.with_name(name).exists() else {}


def _archive_streams(path: Path) -> dict[str, str]:
    """The largest array as features, and the smallest other of its length as labels."""
    shapes = {key: claim.shape for key, claim in claims_of(archive_openers(path)).items()}
    by_size = sorted(shapes, key=lambda key: math.prod(shapes[key]))
    alike = [key for key in by_size if shapes[key][:1] == shapes[by_size[-1]][:1]]
    return dict(zip(("features", "labels"), alike[-1:] + alike[:-1]))
