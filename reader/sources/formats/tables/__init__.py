"""Tables, as text or in columns: one sample a row."""

from reader.sources.formats.tables.columnar import parquet, parquet_blocks
from reader.sources.formats.tables.source import table, table_blocks

__all__ = ["parquet", "parquet_blocks", "table", "table_blocks"]
