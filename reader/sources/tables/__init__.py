"""Tables, as text or in columns: one sample a row."""

from reader.sources.tables.columnar import parquet
from reader.sources.tables.source import table

__all__ = ["parquet", "table"]
