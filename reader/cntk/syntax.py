"""Config text into entries. A value stays text until it is looked up, as in CNTK."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reader.errors import ConfigError

DEEPEST_NESTING = 64
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
_CUSTOM_SEPARATORS = "`~!@%^&*_-+|:;,?."
_COMMENT = re.compile(r"(?<![^ \t\n])#.*")


class ConfigLine(NamedTuple):
    """The file and line that an entry comes from, for messages."""

    origin: str
    line: int

    def __str__(self) -> str:
        return f"{self.origin}, line {self.line}"


class Entry(NamedTuple):
    key: str
    value: str
    """With its quotes or brackets."""
    place: ConfigLine


def strip_comments(text: str) -> str:
    return _COMMENT.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def is_section(value: str) -> bool:
    return value[:1] in _CLOSERS and value.rstrip()[-1:] == _CLOSERS[value[0]]


def section_entries(value: str, place: ConfigLine) -> Iterator[Entry]:
    inside = value.rstrip()[1:-1]
    if inside and inside[0] in _CUSTOM_SEPARATORS:
        return entries(inside[1:], place, separator=inside[0])
    return entries(inside, place)


def entries(text: str, place: ConfigLine, *, separator: str = ";", may_close_reader: bool = False) -> Iterator[Entry]:
    """Split text into entries. `may_close_reader` allows a last unclosed `reader=[`, as the 2014 client wrote."""
    ends = {separator, ",", "\n"}
    # A quote that is not closed runs to the end of its line.
    marks = re.compile(rf'"[^"\n]*"?|[\[\]{{}}(),\n{re.escape(separator)}]')
    start, line, start_line = 0, place.line, place.line
    opened: list[tuple[str, int]] = []
    for match in marks.finditer(text):
        mark = match[0]
        if mark in _CLOSERS:
            opened.append((mark, line))
            if len(opened) > DEEPEST_NESTING:
                raise ConfigError(
                    f"{place._replace(line=line)}: brackets nest deeper than the limit of {DEEPEST_NESTING}."
                )
        elif mark in _CLOSERS.values():
            if not opened or _CLOSERS[opened.pop()[0]] != mark:
                raise ConfigError(f"{place._replace(line=line)}: this {mark!r} closes no bracket of its kind.")
        elif mark in ends:
            line += mark == "\n"
            if not opened and not (mark == "\n" and _awaits_section(text, start, match.start())):
                yield from _entry(text[start : match.start()].rstrip(), place._replace(line=start_line))
                start, start_line = match.end(), line
    last = text[start:]
    if may_close_reader and len(opened) == 1 and re.match(r"\s*reader\s*=\s*\[", last, re.IGNORECASE):
        last += "]"
    elif opened:
        bracket, line = opened[-1]
        raise ConfigError(f"{place._replace(line=line)}: this {bracket!r} is never closed. Add {_CLOSERS[bracket]!r}.")
    yield from _entry(last, place._replace(line=start_line))


def _awaits_section(text: str, start: int, end: int) -> bool:
    """Whether this is `key =` with its bracket on the next line."""
    return text[start:end].rstrip(" \t").endswith("=") and text[end : end + 200].lstrip(" \t\n")[:1] == "["


def _entry(text: str, place: ConfigLine) -> Iterator[Entry]:
    key, equals, value = text.partition("=")
    if not text.strip():
        return
    if not key.strip() or (equals and not value.strip()):
        raise ConfigError(f"{place}: {text.strip()!r} must have the form key=value.")
    yield Entry(key.strip(), value.lstrip() if equals else "true", place)


def unquoted(value: str) -> str:
    return value[1:].rstrip()[:-1] if re.fullmatch(r'"[^"]*"\s*', value) else value.removeprefix('"')


def array(value: str, place: ConfigLine) -> list[str]:
    """Expand an array value, so that `a:b*3` gives a, b, b, b."""
    items: list[str] = []
    for item in re.split("[:,]", value):
        repeated = re.fullmatch(r"(.+?)\s*\*\s*(\d{1,6})", item.strip())
        items += [repeated[1]] * int(repeated[2]) if repeated else [item.strip()]
        if len(items) > 10**6:
            raise ConfigError(f"{place}: the array is longer than the limit of a million items.")
    return items
