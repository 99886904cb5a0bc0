"""Where samples come from."""

from reader.sources.base import Source, Stream
from reader.sources.blocks import in_blocks
from reader.sources.cifar_files import cifar
from reader.sources.ctf_files import ctf
from reader.sources.datasets import dataset
from reader.sources.idx_files import idx
from reader.sources.libsvm_files import libsvm
from reader.sources.memory import arrays, sequences
from reader.sources.numpy_files import npy, npz
from reader.sources.pictures import boxes, compared, images, masks, super_resolution, tagged
from reader.sources.ragged import Sequences
from reader.sources.raw_files import raw
from reader.sources.sharded import convert, shards
from reader.sources.statistics import mean_std
from reader.sources.tables import parquet, table
from reader.sources.views import concat, fold, split

arrow = parquet

__all__ = [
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
