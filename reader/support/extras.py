"""Libraries that only some features need."""

import importlib
from functools import cache
from typing import Any

from reader.errors import ArgumentError, ReaderError


@cache
def from_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ReaderError(f"This needs {module}: pip install 'minibatch-reader[{extra}]'") from error


def framework(output: str) -> Any:
    try:
        return importlib.import_module(output)
    except ImportError as error:
        raise ArgumentError(f"output={output!r} needs that package: pip install {output}") from error
