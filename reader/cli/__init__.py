"""The `minibatch-reader` command."""

from reader.cli.main import app

__all__ = ["app"]
