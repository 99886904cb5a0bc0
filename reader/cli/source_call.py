"""A call of a function of `reader.sources`, which can be run or printed as code."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reader import sources
from reader.sources.files import as_url
from reader.sources.storage.remote import is_public, public_url


class SourceCall(NamedTuple):
    function: str
    path: str | list[str]
    options: dict[str, Any]

    def source(self) -> sources.Source:
        source: sources.Source = getattr(sources, self.function)(self.path, **self.options)
        return source

    def blocks(self) -> Iterator[sources.Source]:
        return sources.in_blocks(getattr(sources, self.function), self.path, **self.options)

    @property
    def place(self) -> str | list[str]:
        return public_url(url) if (url := as_url(self.path)) else self.path

    def __str__(self) -> str:
        hidden = {name for name, v in self.options.items() if self.function == "shards" and not is_public(name, v)}
        options = "".join(f", {name}={'...' if name in hidden else repr(v)}" for name, v in self.options.items())
        return f"sources.{self.function}({self.place!r}{options})"
