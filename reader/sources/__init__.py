"""Where samples come from."""

from reader.sources.base import Source, Stream
from reader.sources.foreign import dataset
from reader.sources.idx_files import idx
from reader.sources.memory import arrays
from reader.sources.statistics import mean_std
from reader.sources.tables import table
from reader.sources.views import concat, fold, split

__all__ = ["Source", "Stream", "arrays", "concat", "dataset", "fold", "idx", "mean_std", "split", "table"]
