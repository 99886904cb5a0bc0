"""Recognises a source by a few of its rows. A stored format, specified in docs/stored-formats.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.context import BlockContext
from reader.errors import StateError, UnequalRows
from reader.sources.base import Medium, Source, read_rows, spread_ids
from reader.sources.locks import sole_use
from reader.sources.ragged import Sequences
from reader.support.digests import digest
from reader.user_code.items import item_digest

_REREADS = 32


class Fingerprint:
    """A digest for each stream."""

    def __init__(self, source: Source) -> None:
        self._source, self._ids = source, spread_ids(len(source))
        self._has_image_files = source.schema.has_image_files
        self._known: dict[str, str] | None = None

    def take(self) -> dict[str, str]:
        """Arrays and files may change between epochs. Storage does not, and users' code is too slow to ask again."""
        if self._known is None or self._source.access.medium < Medium.STORAGE:
            self._known = self._digests(0)
        return dict(self._known)

    def check(self, saved: object) -> None:
        """Raise if a saved fingerprint is of other data."""
        if saved is None:
            return
        if not isinstance(saved, Mapping):
            raise StateError(f"The state is damaged: its fingerprint is {saved!r}.")
        own = self.take()
        differing = {name for name in own if saved.get(name) != own[name]}
        for seed in range(1, _REREADS + 1) if self._source.access.medium is Medium.USER_CODE else ():
            if differing:
                # A data set that augments at random never gives the same rows twice, so they prove nothing.
                again = self._digests(seed)
                differing = {name for name in differing if again.get(name) == own[name]}
        if differing:
            raise StateError(
                f"The state was saved on other data: the fingerprint of {sorted(differing)} differs. "
                "If the data was changed on purpose, set state['fingerprint'] = None."
            )

    def _digests(self, seed: int) -> dict[str, str]:
        source = self._source
        with sole_use(source.access):
            if self._has_image_files:
                return {name: digest(content) for name, content in self._files_and_rows().items()}
            try:
                rows = read_rows(source, BlockContext.of(self._ids, seed))
            except UnequalRows:  # Such items can still be served, by `collate`.
                return {"items": item_digest(source.items(BlockContext.of(self._ids, seed)))}
        return {name: digest(_portable_bytes(column)) for name, column in rows.items()}

    def _files_and_rows(self) -> dict[str, bytes]:
        """An image counts by its file's bytes, which no decoder's version changes."""
        schema = self._source.schema
        found = {stream.name: b"" for stream in schema.streams}
        for sample in self._ids:
            (piece,) = self._source.locate(BlockContext.of(np.array([sample])))
            for name in found:
                column, is_file = piece.arrays[name], schema.kind(name).decoding
                found[name] += column.stored_bytes(piece.rows[0]) if is_file else _portable_bytes(column[piece.rows])
        return found


def _portable_bytes(column: Any) -> bytes:
    if isinstance(column, Sequences):
        return _portable_bytes(column.offsets) + _portable_bytes(column.samples)
    if hasattr(column, "indptr"):
        parts = column.indptr.astype(np.int64), column.indices.astype(np.int64), column.data
        return b"".join(map(_portable_bytes, parts))
    if column.dtype.hasobject:
        # Other objects' text may hold their address.
        plain = (str, bytes, int, float)
        return repr([item if isinstance(item, plain) else None for item in column.ravel().tolist()]).encode()
    return np.asarray(column, column.dtype.newbyteorder("<")).tobytes()
