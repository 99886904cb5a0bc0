"""Where samples come from."""

from reader.sources.base import Source, Stream
from reader.sources.blocks import in_blocks
from reader.sources.cifar_files import cifar
from reader.sources.foreign import dataset
from reader.sources.idx_files import idx
from reader.sources.memory import arrays
from reader.sources.numpy_files import npy, npz
from reader.sources.pictures import boxes, compared, images, masks, super_resolution, tagged
from reader.sources.raw_files import raw
from reader.sources.sharded import convert, shards
from reader.sources.statistics import mean_std
from reader.sources.tables import parquet, table
from reader.sources.views import concat, fold, split

arrow = parquet

__all__ = [
    "Source",
    "Stream",
    "arrays",
    "arrow",
    "boxes",
    "cifar",
    "compared",
    "concat",
    "convert",
    "dataset",
    "fold",
    "idx",
    "images",
    "in_blocks",
    "masks",
    "mean_std",
    "npy",
    "npz",
    "parquet",
    "raw",
    "shards",
    "split",
    "super_resolution",
    "table",
    "tagged",
]
