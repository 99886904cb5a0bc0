"""The file that describes a converted folder. A stored format: see docs/stored-formats.md."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reader.errors import DataError
from reader.schema import Stream
from reader.sources.feature_names import Unnamed
from reader.sources.labels.classes import NumberedClasses
from reader.sources.storage.local import MANIFEST
from reader.support.dtypes import DType, float_dtype

NAME = MANIFEST
FORMAT, VERSION = "minibatch-reader shards", 1
CHECK_FIELD = "(check)"
CHECK_BYTES = 4


def shard_name(index: int) -> str:
    return f"shard-{index:05}.npy"


@dataclass(frozen=True)
class Manifest:
    salt: str
    """Random, so that a shard of another conversion is not taken for one of this."""
    header_bytes: int
    record_bytes: int
    shard_rows: int
    streams: Sequence[Mapping[str, Any]]
    rows: int
    order: Mapping[str, int]
    classes: Sequence[str] | int | None
    """A count, if labels are their own names."""
    categories: Sequence[tuple[int | str, Sequence[str]]]
    feature_names: Sequence[str]
    sha256: Mapping[str, str]

    @classmethod
    def parse(cls, content: bytes, place: str) -> "Manifest":
        try:
            fields = dict(json.loads(content))
            kind, version = fields.pop("format"), fields.pop("version")
            if kind == FORMAT and version == VERSION and fields.pop("checksum") == _checksum(fields):
                return cls(**fields)
        except (ValueError, TypeError, KeyError, RecursionError):
            kind = version = None
        if kind == FORMAT and version != VERSION:
            raise DataError(
                f"{place} has format version {version!r}, and this release reads version {VERSION}. "
                "Upgrade minibatch-reader."
            )
        raise DataError(f"{place} is damaged or edited, or was not written by `convert`. Copy or convert it again.")

    def dump(self) -> bytes:
        fields = asdict(self)
        return json.dumps(
            {"format": FORMAT, "version": VERSION, **fields, "checksum": _checksum(fields)}, indent=1
        ).encode()

    @cached_property
    def key(self) -> np.uint64:
        return np.uint64(int(self.salt, 16))

    @cached_property
    def record(self) -> DType:
        return record_of(self.streams, self.record_bytes)

    @property
    def class_names(self) -> Sequence[str] | None:
        return NumberedClasses(self.classes) if isinstance(self.classes, int) else self.classes

    @property
    def features(self) -> list[str]:
        """`feature_names`, which are the columns' numbers where a table had no header."""
        return [Unnamed(name) if re.match(r"\d+($|[=[])", name) else name for name in self.feature_names]

    def shard_bytes(self, index: int) -> int:
        return self.header_bytes + min(self.shard_rows, self.rows - index * self.shard_rows) * self.record_bytes


def lay_out(streams: Sequence[Stream]) -> tuple[list[dict[str, Any]], int]:
    """The manifest's `streams` and `record_bytes`. Every field is aligned, and the check comes last."""
    described, at = [], 0
    for name, shape, dtype in streams:
        at += -at % dtype.alignment
        kind = dtype.name if dtype.name == "bfloat16" else dtype.newbyteorder("<").str
        described.append({"name": name, "shape": list(shape), "dtype": kind, "offset": at})
        at += math.prod(shape) * dtype.itemsize
    alignment = max(CHECK_BYTES, *(stream.dtype.alignment for stream in streams))
    return described, at + CHECK_BYTES + -(at + CHECK_BYTES) % alignment


def record_of(streams: Sequence[Mapping[str, Any]], record_bytes: int) -> DType:
    kinds = [float_dtype("dtype", s["dtype"]) if s["dtype"] == "bfloat16" else s["dtype"] for s in streams]
    fields: Any = {
        "names": [*(stream["name"] for stream in streams), CHECK_FIELD],
        "formats": [*((kind, tuple(stream["shape"])) for kind, stream in zip(kinds, streams)), "<u4"],
        "offsets": [*(stream["offset"] for stream in streams), record_bytes - CHECK_BYTES],
        "itemsize": record_bytes,
    }
    record: DType = np.dtype(fields)
    return record


def _checksum(fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
