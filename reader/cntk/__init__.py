"""CNTK's config grammar, and its translation to a source and options."""

from reader.cntk.config import Section, parse_file, parse_text
from reader.cntk.translate import reader_arguments

__all__ = ["Section", "parse_file", "parse_text", "reader_arguments"]
