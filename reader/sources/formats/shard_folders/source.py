"""`sources.shards`: rows by id from a converted folder, each checked as it is read."""

import mmap
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from reader.context import BlockContext
from reader.errors import ArgumentError, DataError
from reader.execution.threads import run_parallel
from reader.native.buffers import BufferPool
from reader.native.segments import count_from
from reader.schema import Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.files import FilePath, as_path, as_url
from reader.sources.formats.shard_folders import checks, manifest
from reader.sources.formats.shard_folders.manifest import Manifest, shard_name
from reader.sources.storage.local import Disk, Missing, Storage
from reader.sources.storage.remote import Remote
from reader.support.arguments import whole_number
from reader.support.dtypes import Array, Ids

# Longer runs are cut, so that threads share them and each part is checked while it is in the cache.
_LONGEST_READ = 1 << 20
_SMALLEST_POOLED, _SHORTEST_KEPT = 1 << 21, 1 << 16
# Runs shorter than this, on average, are copied from a mapping: a call for each would take longer.
_SHORTEST_READ, _FEW_READS = 1 << 12, 16


def shards(location: FilePath, *, retries: int | None = None, **options: object) -> Source:
    """Open a folder that `convert` wrote. Rows are read when they are needed, and their checksums are verified.

    Parameters
    ----------
    location : path or URL
        The folder. A URL needs the extra `remote`.
    retries : int, optional
        How often to repeat a failed request. By default six times, or for five minutes if the server throttles.
    **options
        For the object store, such as `endpoint` or `region`.

    Returns
    -------
    Source

    Examples
    --------
    >>> from reader import sources
    >>> _ = sources.convert(sources.arrays(features=[[1, 2], [3, 4]]), "converted")
    >>> sources.shards("converted").read([1])["features"].tolist()
    [[3, 4]]
    """
    retries = None if retries is None else whole_number("retries", retries)
    storage: Storage
    if url := as_url(location):
        storage = Remote(url, options, retries)
    elif options:
        raise ArgumentError(f"The options {sorted(options)} are for a URL, but a path was given.")
    else:
        path = as_path("location", location)
        storage = Disk(path.parent if path.name == manifest.NAME else path)
    try:
        content = storage.whole(manifest.NAME)
    except Missing as error:
        raise DataError(f"{error} This is no converted folder, or its conversion or copy did not finish.") from None
    return Shards(storage, Manifest.parse(content, storage.place(manifest.NAME)))


class Shards(Source):
    def __init__(self, storage: Storage, facts: Manifest) -> None:
        self._storage, self._manifest = storage, facts
        fields = [(stream["name"], facts.record[stream["name"]]) for stream in facts.streams]
        streams = tuple(Stream(name, field.shape, field.base) for name, field in fields)
        self.schema = Schema(
            streams, classes=facts.class_names, categories=dict(facts.categories), feature_names=facts.features
        )
        self.access = Access(Medium.STORAGE, order_defaults=dict(facts.order))
        self._factors, self._pool = checks.factors_for(facts.record_bytes), BufferPool(slack=10)
        self._counting = np.arange(max(1, _LONGEST_READ // facts.record_bytes), dtype=np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self._storage, self._manifest)

    def __len__(self) -> int:
        return self._manifest.rows

    def locate(self, context: BlockContext) -> list[Piece]:
        facts, storage, ids = self._manifest, self._storage, context.ids
        shape, word = (len(ids), facts.record_bytes // 4), np.dtype("<u4")
        size = len(ids) * facts.record_bytes
        words = self._pool.empty(shape, word)[0] if size >= _SMALLEST_POOLED else np.empty(shape, word)
        starts = np.append(0, np.flatnonzero(ids[1:] != ids[:-1] + 1) + 1)
        if isinstance(storage, Disk) and len(starts) > max(_FEW_READS, size // _SHORTEST_READ):
            rows, reads = self._by_shard(storage, ids, words)
        else:
            rows, reads = self._by_run(ids, starts, words)
        run_parallel(reads, storage.threads)
        records = words.view(facts.record)[:, 0]
        return [Piece({stream.name: records[stream.name] for stream in self.streams}, rows)]

    def _by_run(self, ids: Ids, starts: Ids, words: Array) -> tuple[Ids, list[Callable[[], None]]]:
        """Where each id will be in `words`, and the reads that put it there. Neighbouring runs are read as one."""
        lengths, order = np.diff(starts, append=len(ids)), np.argsort(ids[starts])
        firsts, sorted_lengths = ids[starts[order]], lengths[order]
        # Long runs stay in the order asked for, which spares each later look-up a cache miss.
        targets, moved = starts[order], starts.copy()
        if words.nbytes < len(starts) * _SHORTEST_KEPT:
            moved[order] = targets = np.cumsum(sorted_lengths) - sorted_lengths
        joined = (firsts[1:] == (firsts + sorted_lengths)[:-1]) & (targets[1:] == (targets + sorted_lengths)[:-1])
        heads = np.flatnonzero(np.append(True, ~joined))
        stops = targets[heads] + np.add.reduceat(sorted_lengths, heads)
        facts, calls, room = self._manifest, list[tuple[int, list[tuple[int, Array]]]](), 0
        for first, at, stop in zip(firsts[heads].tolist(), targets[heads].tolist(), stops.tolist()):
            while at < stop:
                index, row = divmod(first, facts.shard_rows)
                if room <= 0 or calls[-1][0] != index:
                    calls.append((index, []))
                    room = self._storage.call_bytes
                count = min(stop - at, len(self._counting), facts.shard_rows - row)
                calls[-1][1].append((first, words[at : at + count]))
                first, at, room = first + count, at + count, room - count * facts.record_bytes
        return count_from(moved, lengths), [partial(self._read_runs, *call) for call in calls]

    def _by_shard(self, disk: Disk, ids: Ids, words: Array) -> tuple[Ids, list[Callable[[], None]]]:
        order, rows = np.argsort(ids), np.empty_like(ids)
        rows[order], wanted = np.arange(len(ids)), ids[order]
        bounds = [0, *(np.flatnonzero(np.diff(wanted // self._manifest.shard_rows)) + 1).tolist(), len(ids)]
        return rows, [partial(self._copy_mapped, disk, wanted[a:b], words[a:b]) for a, b in pairwise(bounds)]

    def _read_runs(self, index: int, runs: list[tuple[int, Array]]) -> None:
        facts = self._manifest
        spans = [
            (facts.header_bytes + first % facts.shard_rows * facts.record_bytes, words.data.cast("B"))
            for first, words in runs
        ]
        for _, (first, words) in zip(self._storage.read(shard_name(index), facts.shard_bytes(index), spans), runs):
            self._check(index, first, self._counting[: len(words)], words)

    def _copy_mapped(self, disk: Disk, samples: Ids, words: Array) -> None:
        facts = self._manifest
        index = int(samples[0]) // facts.shard_rows
        with disk.opened(shard_name(index), facts.shard_bytes(index)) as descriptor:
            mapping = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        mapping.madvise(mmap.MADV_RANDOM)
        records = np.frombuffer(mapping, words.dtype, offset=facts.header_bytes).reshape(-1, words.shape[1])
        records.take(samples - index * facts.shard_rows, 0, words, "clip")
        self._check(index, 0, samples, words)

    def _check(self, index: int, first: int, samples: Ids, words: Array) -> None:
        if (row := checks.first_damaged(words, first, samples, self._factors, self._manifest.key)) >= 0:
            raise DataError(
                f"{self._storage.place(shard_name(index))} is corrupt, or is of another conversion: "
                f"sample {first + samples[row]} fails its checksum. Copy or convert it again."
            )
