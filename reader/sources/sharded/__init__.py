"""Data larger than memory, as a folder of `.npy` shards on a disk or behind a URL."""

from reader.sources.sharded.source import shards
from reader.sources.sharded.writing import convert

__all__ = ["convert", "shards"]
