"""The binary versions of CIFAR-10 and CIFAR-100: label bytes, then 32 x 32 pixels in three planes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from reader.errors import ArgumentError, DataError
from reader.sources.base import Source
from reader.sources.files import FilePaths, as_paths
from reader.sources.formats.binary import read_whole
from reader.sources.formats.detection import format_of, refuse_other_format
from reader.sources.formats.raw_files import as_records
from reader.sources.labels.classes import NumberedClasses
from reader.sources.memory import Arrays
from reader.sources.views import concat
from reader.support.arguments import one_of
from reader.support.dtypes import Array

_PIXELS = ("features", np.uint8, (3, 32, 32))


class _Label(NamedTuple):
    classes: int
    names_file: str


_KINDS = {
    "CIFAR-10": {"fine": _Label(10, "batches.meta.txt")},
    "CIFAR-100": {"coarse": _Label(20, "coarse_label_names.txt"), "fine": _Label(100, "fine_label_names.txt")},
}


def cifar(paths: FilePaths, *, label: Literal["fine", "coarse"] = "fine") -> Source:
    """Read binary CIFAR-10 or CIFAR-100 into memory, as uint8 `features` of shape (3, 32, 32) and `labels`.

    Classes have names if the data set's list of them is in the first file's folder.

    Parameters
    ----------
    paths : path or list of paths
        The batch files.
    label : {"fine", "coarse"}
        "coarse" gives the 20 superclasses of CIFAR-100.

    Returns
    -------
    Source

    Examples
    --------
    >>> from pathlib import Path
    >>> from reader import sources
    >>> _ = Path("data_batch_1.bin").write_bytes(bytes([7] + [128] * 3072))
    >>> sources.cifar("data_batch_1.bin")
    <source of 1 samples; features: uint8(3, 32, 32), labels: int64()>
    """
    return concat(*cifar_blocks(paths, label=label))


def cifar_blocks(paths: FilePaths, *, label: str) -> Iterator[Source]:
    label, files, first = one_of("label", label, ("fine", "coarse")), as_paths("paths", paths), None
    for file in files:
        kind, rows = _read(file)
        if kind != (first := first or kind):
            raise DataError(f"{files[0]} is {first}, but {file} is {kind}.")
        if label not in _KINDS[kind]:
            raise ArgumentError(f"label='coarse' is for CIFAR-100, but {file} is CIFAR-10.")
        classes = _classes(files[0].parent, _KINDS[kind][label])
        yield Arrays({"features": rows["features"], "labels": rows[label].astype(np.int64)}, classes)


def _read(path: Path) -> tuple[str, Array]:
    # A dark first image can begin like an IDX file.
    if format_of(path) != "idx":
        refuse_other_format(path, "cifar")
    content = read_whole(path)
    # The kind whose label bytes stay in range for longest, so that a cut file is blamed in its own terms.
    kind = max(_KINDS, key=lambda kind: (_first_bad_label(content, kind), len(content) % _record(kind).itemsize == 0))
    if (at := _first_bad_label(content, kind)) < len(content):
        raise DataError(
            f"{path}, byte {at}: {content[at]} is no {kind} label. The file is damaged, or is not binary CIFAR."
        )
    return kind, as_records(content, path, _record(kind))


def _record(kind: str) -> np.dtype[np.void]:
    return np.dtype([*((name, np.uint8) for name in _KINDS[kind]), _PIXELS])


def _first_bad_label(content: Array, kind: str) -> int:
    size, found = _record(kind).itemsize, [len(content)]
    for offset, label in enumerate(_KINDS[kind].values()):
        found += (np.flatnonzero(content[offset::size] >= label.classes)[:1] * size + offset).tolist()
    return min(found)


def _classes(folder: Path, label: _Label) -> Sequence[str]:
    file = folder / label.names_file
    if not file.is_file():
        return NumberedClasses(label.classes)
    names = file.read_text("utf-8-sig", "replace").split()
    if len(names) != label.classes:
        raise DataError(f"{file} lists {len(names)} classes, not {label.classes}. Mend or remove it.")
    return names
