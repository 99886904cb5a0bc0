"""Where samples come from."""

from reader.context import BlockContext
from reader.schema import Form, Kind, Schema, Stream
from reader.sources.base import Access, Medium, Piece, Source
from reader.sources.custom import Readable
from reader.sources.datasets import dataset
from reader.sources.formats.blocks import in_blocks
from reader.sources.formats.cifar_files import cifar
from reader.sources.formats.ctf_files import ctf
from reader.sources.formats.idx_files import idx
from reader.sources.formats.libsvm_files import libsvm
from reader.sources.formats.numpy_files import npy, npz
from reader.sources.formats.pictures import boxes, compared, images, masks, super_resolution, tagged
from reader.sources.formats.raw_files import raw
from reader.sources.formats.shard_folders import convert, shards
from reader.sources.formats.tables import parquet, table
from reader.sources.memory import Arrays, arrays, sequences
from reader.sources.ragged import Sequences
from reader.sources.statistics import mean_std
from reader.sources.views import concat, declare, fold, split

arrow = parquet

__all__ = [
    "Access",
    "Arrays",
    "BlockContext",
    "Form",
    "Kind",
    "Medium",
    "Piece",
    "Readable",
    "Schema",
    "Sequences",
    "Source",
    "Stream",
    "arrays",
    "arrow",
    "boxes",
    "cifar",
    "compared",
    "concat",
    "convert",
    "ctf",
    "dataset",
    "declare",
    "fold",
    "idx",
    "images",
    "in_blocks",
    "libsvm",
    "masks",
    "mean_std",
    "npy",
    "npz",
    "parquet",
    "raw",
    "sequences",
    "shards",
    "split",
    "super_resolution",
    "table",
    "tagged",
]
