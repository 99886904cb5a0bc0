"""Text tables: one sample a line."""

from reader.sources.tables.source import table

__all__ = ["table"]
