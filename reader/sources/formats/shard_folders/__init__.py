"""Data larger than memory, as a folder of `.npy` shards on a disk or behind a URL."""

from reader.sources.formats.shard_folders.source import shards
from reader.sources.formats.shard_folders.writing import convert

__all__ = ["convert", "shards"]
