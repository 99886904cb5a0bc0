"""The CNTK text format."""

from reader.sources.ctf_files.source import ctf

__all__ = ["ctf"]
