"""The CNTK text format."""

from reader.sources.formats.ctf_files.source import ctf

__all__ = ["ctf"]
