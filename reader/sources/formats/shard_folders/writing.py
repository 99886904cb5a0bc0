"""`convert`: rows into shards, and a manifest."""

import hashlib
import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib import format as npy_format

from reader.errors import ArgumentError, DataError
from reader.minibatch import Minibatch
from reader.order.chunked import MOST_LANES, usual_window
from reader.sources.base import Source
from reader.sources.custom import AnySource, as_source
from reader.sources.files import BLOCK_BYTES, FilePath, as_path, as_url
from reader.sources.formats.shard_folders import checks, manifest
from reader.sources.formats.shard_folders.drafts import drafting, sync
from reader.sources.formats.shard_folders.manifest import Manifest, shard_name
from reader.sources.formats.shard_folders.source import shards
from reader.sources.joining import joined_schema
from reader.sources.labels.classes import NumberedClasses
from reader.sources.locks import sole_use
from reader.sources.memory import arrays
from reader.sources.views import with_schema
from reader.support.arguments import flag, whole_number
from reader.support.dtypes import Array, DType, is_real

SHARD_BYTES = 256 << 20
_PAGE = 4096
_LANES = 64
# What a reader spends on each row of a window, beside the row.
_INDEX_BYTES = 16


def convert(
    source: AnySource | Iterable[AnySource] | Iterable[Minibatch],
    folder: FilePath,
    *,
    overwrite: bool = False,
    shard_bytes: int = SHARD_BYTES,
    chunk: int | None = None,
    lanes: int | None = None,
    window: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Source:
    """Write data to a folder of `.npy` shards, a few megabytes at a time, and open the result.

    Parameters
    ----------
    source : Source, iterable of Source, or DataReader
        The rows to write, which must be dense. Several sources are joined.
    folder : path
        A local folder. It appears only once it is complete.
    overwrite : bool
        Whether to replace an earlier conversion.
    shard_bytes : int
        The size of each shard file.
    chunk, lanes, window : int, optional
        The defaults for these options of `DataReader`. By default they suit the size of the data.
    progress : callable, optional
        Called with the number of rows written so far.

    Returns
    -------
    Source

    Examples
    --------
    >>> from reader import sources
    >>> sources.convert(sources.arrays(features=[[1.0, 2.0], [3.0, 4.0]]), "converted")
    <source of 2 samples; features: float64(2,)>
    """
    if as_url(folder):
        raise ArgumentError("convert writes to a local folder, not to a URL. Copy the folder there afterwards.")
    target, overwrite = as_path("folder", folder).resolve(), flag("overwrite", overwrite)
    given = {"chunk": chunk, "lanes": lanes, "window": window}
    order = {name: whole_number(name, value, 1) for name, value in given.items() if value is not None}
    whole_number("lanes", order.get("lanes", 1), 1, MOST_LANES)
    parts, shard_bytes = _parts(source), whole_number("shard_bytes", shard_bytes, 1)
    with drafting(target, overwrite) as draft:
        _Writer(draft, shard_bytes, progress).write(parts, order)
    return shards(target)


def _parts(source: Any) -> Iterator[Source]:
    if not isinstance(source, Iterable) or hasattr(source, "read") or isinstance(source, str | bytes | Mapping):
        return iter([as_source(cast(AnySource, source))])
    classes = getattr(getattr(source, "source", None), "classes", None)
    # A plain dict could as well be one sample as many, so it is refused.
    return (_served(part, classes) if isinstance(part, Minibatch) else as_source(part) for part in source)


def _served(minibatch: Minibatch, classes: Any) -> Source:
    source = arrays(**minibatch)
    return with_schema(source, replace(source.schema, classes=classes))


class _Writer:
    def __init__(self, folder: Path, shard_bytes: int, progress: Callable[[int], object] | None) -> None:
        self._folder, self._shard_bytes, self._progress = folder, shard_bytes, progress
        self._salt, self._rows = secrets.token_hex(8), 0
        self._has_negative_label = False

    def write(self, parts: Iterator[Source], order: dict[str, int]) -> None:
        first = next(parts, None)
        if first is None:
            raise DataError("There are no rows to convert.")
        self._begin(first)
        blocks = (block for part in itertools.chain([first], parts) for block in self._blocks(part))
        del first
        digests = dict(itertools.starmap(self._write_shard, itertools.groupby(blocks, lambda block: block[0])))
        if not self._rows:
            raise DataError("There are no rows to convert.")
        # Only the blocks that lack a negative label have counted theirs as classes.
        schema = self._schema
        classes = None if self._has_negative_label and isinstance(schema.classes, NumberedClasses) else schema.classes
        counted = len(classes) if isinstance(classes, NumberedClasses) else classes and list(classes)
        sizes = self._header_bytes, self._record.itemsize, self._shard_rows
        order = _default_order(self._rows, self._record.itemsize, {"lanes": self._lanes, **order})
        file = self._folder / manifest.NAME
        names = counted, [(key, list(names)) for key, names in schema.categories.items()], list(schema.feature_names)
        file.write_bytes(Manifest(self._salt, *sizes, self._described, self._rows, order, *names, digests).dump())
        sync(file)

    def _begin(self, first: Source) -> None:
        for stream in first.streams:
            if not (is_real(stream.dtype) or stream.dtype.kind in "cSUMm") or stream.name == manifest.CHECK_FIELD:
                raise ArgumentError(f"convert takes streams of numbers or of text of one width, not {stream}.")
        self._schema, self._lanes = first.schema, first.access.order_defaults.get("lanes", _LANES)
        self._described, record_bytes = manifest.lay_out(first.streams)
        self._record = manifest.record_of(self._described, record_bytes)
        self._shard_rows = max(1, self._shard_bytes // record_bytes)
        self._header_bytes = len(_header(self._record, self._shard_rows, 0))
        self._factors = checks.factors_for(record_bytes)
        self._buffer = np.zeros((max(1, BLOCK_BYTES // record_bytes), record_bytes // 4), "<u4")

    def _blocks(self, part: Source) -> Iterator[tuple[int, Array]]:
        """Sealed records, with the shard that they go to."""
        for name, form in part.forms.items():
            raise ArgumentError(f"convert takes dense rows of one shape, but {name!r} is held as {form}.")
        # Image files are stored as pixels, so here their size must agree too.
        if set(part.streams) != set(self._schema.streams):
            raise ArgumentError(
                f"convert needs equal streams, but from row {self._rows} on has {part}, not {self._schema}."
            )
        schemas = [replace(schema, kinds={}) for schema in (self._schema, part.schema)]
        self._schema, done = joined_schema(schemas), 0
        while done < len(part):
            shard, filled = divmod(self._rows, self._shard_rows)
            words = self._buffer[: min(len(part) - done, self._shard_rows - filled)]
            with sole_use(part.access):
                for name, rows in part.read(np.arange(done, done + len(words))).items():
                    words.view(self._record)[name][:, 0] = rows
                    self._has_negative_label |= name == "labels" and rows.dtype.kind == "i" and bool((rows < 0).any())
            checks.seal(words, self._rows, self._factors, np.uint64(int(self._salt, 16)))
            done, self._rows = done + len(words), self._rows + len(words)
            yield shard, words
            if self._progress:
                self._progress(self._rows)

    def _write_shard(self, index: int, blocks: Iterable[tuple[int, Array]]) -> tuple[str, str]:
        with open(self._folder / shard_name(index), "x+b") as file:
            file.seek(self._header_bytes)
            rows = sum(file.write(words.data) for _, words in blocks) // self._record.itemsize
            file.seek(0)
            file.write(_header(self._record, rows, self._header_bytes))
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            return shard_name(index), hashlib.file_digest(file, "sha256").hexdigest()


def _header(record: DType, rows: int, least: int) -> bytes:
    """NumPy's own writer cannot pad a header, which must keep its size while the row count is unknown."""
    text = ascii({"descr": npy_format.dtype_to_descr(record), "fortran_order": False, "shape": (rows,)}).encode()
    magic = npy_format.magic(2, 0)
    size = max(least, -(-(len(magic) + 4 + len(text) + 1) // _PAGE) * _PAGE) - len(magic) - 4
    return magic + size.to_bytes(4, "little") + text.ljust(size - 1) + b"\n"


def _default_order(rows: int, record_bytes: int, given: dict[str, int]) -> dict[str, int]:
    """Reads of 64 KB to 1 MB, at least 1024 chunks, and a window of 16 to 256 MB. Up to 128 MB is one window."""
    row_bytes, lanes = record_bytes + _INDEX_BYTES, given["lanes"]
    total = rows * row_bytes
    chunk = given.get("chunk") or max(1, min(max(1 << 16, min(total >> 14, 1 << 20)) // row_bytes, rows >> 10))
    window = max(usual_window(chunk, lanes), (16 << 20) // row_bytes)
    return {"chunk": chunk, "lanes": lanes, "window": given.get("window", rows if total <= 128 << 20 else window)}
