"""Checks made at the door, so that every message names the argument and the value found."""

import difflib
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from reader.errors import ArgumentError


def whole_number(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ArgumentError(f"{name}={value!r} is a {type(value).__name__}; give a whole number.")
    number = operator.index(value)
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ArgumentError(f"{name}={number} is out of range; it must be {bound}.")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name}={value!r} must be True or False.")
    return bool(value)


def one_of(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ArgumentError(f"{name}={value!r} is unknown. {suggest(value, known)}")
    return value


def suggest(value: object, known: Collection[str], most: int = 40) -> str:
    """A sentence or two that list the known names, the closest first."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    hint = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    listed = ", ".join(map(repr, list(known)[:most])) + (", ..." if len(known) > most else "")
    return f"{hint}Known: {listed}."
