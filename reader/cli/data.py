"""From the command line's FILE and options to a source."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from reader import sources
from reader.errors import ArgumentError
from reader.sources.classes import NumberedClasses
from reader.sources.files import open_bytes
from reader.sources.idx_files import is_idx
from reader.sources.memory import Arrays


def generated() -> sources.Source:
    """The size of MNIST's test set."""
    random = np.random.default_rng(0)
    streams = {"features": random.integers(0, 256, (10_000, 784), np.uint8), "labels": random.integers(0, 10, 10_000)}
    return Arrays(streams, NumberedClasses(10))


def open_file(path: Path, label: str | None, labels: Path | None, **table_options: Any) -> sources.Source:
    if path.is_dir():
        found = sorted(file for file in path.iterdir() if "images" in file.name and "idx" in file.name)
        if len(found) != 1:
            raise ArgumentError(f"{path} is a folder with {len(found)} IDX image files. Name a file.")
        path = found[0]
    with open_bytes(path) as file:
        binary = is_idx(file.read(4))
    if binary:
        return sources.idx(path, labels or (None if label == "none" else _labels_beside(path)))
    if labels:
        raise ArgumentError(f"--labels goes with IDX images, but {path} is a table. Use --label COLUMN.")
    return sources.table(path, label=None if label == "none" else column(label or "0"), **table_options)


def column(text: str) -> int | str:
    return int(text) if re.fullmatch("-?[0-9]{1,18}", text) else {"first": 0, "last": -1}.get(text, text)


def _labels_beside(images: Path) -> Path | None:
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return labels if labels != images and labels.exists() else None
