"""Looking values up in a config: scopes, merged sections, `$variables$` and includes."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from reader.cntk import syntax
from reader.cntk.syntax import DEEPEST_NESTING, ConfigLine, Entry
from reader.errors import ArgumentError, ConfigError
from reader.sources.files import FilePath, as_path
from reader.support.arguments import suggest

LONGEST_TEXT = 1 << 22
_VARIABLE = re.compile(r"\$([^$\s;,\"]+)\$")
_FLAGS = {
    **dict.fromkeys(("true", "True", "TRUE", "t", "T", "1"), True),
    **dict.fromkeys(("false", "False", "FALSE", "f", "F", "0"), False),
}


class Section:
    """A config section. Keys ignore case, and a missing one is looked up in the enclosing sections."""

    def __init__(self, name: str, entries: Iterable[Entry], parent: "Section | None", root: Path) -> None:
        self.name, self.parent, self.root = name, parent, root
        self._top: Section = parent._top if parent else self
        self._depth: int = parent._depth + 1 if parent else 0
        self._entries: dict[str, list[Entry]] = {}
        self._expanded: dict[str, str] = {}
        for entry in entries:
            self._entries.setdefault(entry.key.lower(), []).append(entry)

    def own_entries(self) -> list[Entry]:
        return [history[-1] for history in self._entries.values()]

    def owns(self, key: str) -> bool:
        return key.lower() in self._entries

    def entry(self, key: str) -> Entry | None:
        if self.owns(key):
            return self._entries[key.lower()][-1]
        return self.parent.entry(key) if self.parent else None

    def section(self, key: str) -> "Section | None":
        """Return a section directly inside this one. Repeated ones merge, and the later keys win."""
        merged: list[Entry] | None = None
        for entry in self._entries.get(key.lower(), ()):
            value = self._top._expand(entry.value, entry.place)
            merged = (
                [*(merged or ()), *syntax.section_entries(value, entry.place)] if syntax.is_section(value) else None
            )
        if merged is not None and self._depth >= DEEPEST_NESTING:
            raise ConfigError(f"{entry.place}: sections nest deeper than the limit of {DEEPEST_NESTING}.")
        return None if merged is None else Section(entry.key, merged, self, self.root)

    def sections(self) -> list["Section"]:
        return [section for key in self._entries if (section := self.section(key))]

    def value(self, key: str) -> str | None:
        """Return a key's value as CNTK gives it, or None if it is absent or `default`."""
        entry = self.entry(key)
        if entry is None:
            return None
        value = syntax.unquoted(self._top._expand(entry.value, entry.place))
        if unknown := _VARIABLE.search(value):
            raise ConfigError(
                f"{entry.place}: {unknown[0]} is not defined at the top level. "
                f"Define it there, or pass variables={{{unknown[1]!r}: ...}}."
            )
        if not value:
            raise ConfigError(f"{entry.place}: {entry.key} is empty. Give it a value, or remove it.")
        return None if value.strip().lower() == "default" else value

    def text(self, key: str) -> str | None:
        value = self.value(key)
        return value and (value.strip() or value)

    def choice(self, key: str, known: Collection[str]) -> str:
        """One of `known`, in any case. The first is the default."""
        value = self.text(key) or next(iter(known))
        for name in known:
            if name.lower() == value.lower():
                return name
        raise self.error(key, f"is unknown. {suggest(value, known)}")

    def number(self, key: str, least: int = 0) -> int | None:
        value = self.text(key)
        if value is not None and not (re.fullmatch("-?[0-9]{1,20}", value) and int(value) >= least):
            raise self.error(key, f"must be a whole number of {least} or more.")
        return None if value is None else int(value)

    def flag(self, key: str) -> bool:
        value = self.text(key) or "false"
        if value not in _FLAGS:
            raise self.error(key, f"is unknown. {suggest(value, _FLAGS)}")
        return _FLAGS[value]

    def path(self, key: str) -> Path | None:
        value = self.text(key)
        return None if value is None else self.root / value

    def error(self, key: str, problem: str) -> ConfigError:
        entry = self.entry(key)
        if entry is None:
            return ConfigError(f"The section {self.name!r} has no {key}, which {problem}")
        return ConfigError(f"{entry.place}: {entry.key}={entry.value.strip()[:200]} {problem}")

    def refuse_unknown(self, known: Collection[str], *, sections: bool = False) -> None:
        lowered = {name.lower() for name in known}
        for key, _, place in self.own_entries():
            if key.lower() not in lowered and not (sections and self.section(key)):
                raise ConfigError(f"{place}: {key!r} is not a key of {self.name!r}. {suggest(key, known)}")

    def _expand(self, text: str, place: ConfigLine, chain: tuple[str, ...] = ()) -> str:
        """Substitute `$variables$`. That happens before a section is parsed, so all come from the top level."""
        room = LONGEST_TEXT - len(text)

        def replacement(match: re.Match[str]) -> str:
            nonlocal room
            name, entry = match[1].lower(), self.entry(match[1])
            if entry is None:
                return match[0]
            if name in chain or len(chain) > DEEPEST_NESTING:
                raise ConfigError(
                    f"{place}: {match[0]} is defined through itself, or through over {DEEPEST_NESTING} others."
                )
            if name not in self._expanded:
                self._expanded[name] = syntax.unquoted(self._expand(entry.value, entry.place, (*chain, name)).rstrip())
            room -= len(self._expanded[name])
            if room < 0:
                raise ConfigError(
                    f"{place}: its variables make this longer than the limit of {LONGEST_TEXT >> 20} MiB."
                )
            return self._expanded[name]

        return _VARIABLE.sub(replacement, text)


def parse_text(text: str, root: FilePath | None = None, variables: Mapping[str, Any] | None = None) -> Section:
    if not isinstance(text, str):
        raise ArgumentError(f"text is a {type(text).__name__}. Give config text, or call from_config_file.")
    folder = as_path("root", root or ".")
    own = _entries(text.removeprefix("\ufeff"), "the config", folder, [], may_close_reader=True)
    return _top_level(own, folder, variables)


def parse_file(path: FilePath, root: FilePath | None = None, variables: Mapping[str, Any] | None = None) -> Section:
    file = as_path("path", path)
    own = _entries(read_text(file), str(file), file.parent, [file.resolve()])
    return _top_level(own, as_path("root", root or file.parent), variables)


def read_text(path: Path, longest: int = LONGEST_TEXT) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(longest + 1)
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: {getattr(error, 'strerror', error)}.") from error


def _top_level(own: Iterable[Entry], root: Path, variables: Mapping[str, Any] | None) -> Section:
    given = [Entry(name, str(value), ConfigLine("variables", 1)) for name, value in (variables or {}).items()]
    return Section("the config", [*own, *given], None, root)


def _entries(
    text: str, origin: str, folder: Path, seen: list[Path], *, may_close_reader: bool = False
) -> Iterator[Entry]:
    if len(text) > LONGEST_TEXT or "\0" in text:
        raise ConfigError(f"{origin} is not text, or is longer than the limit of {LONGEST_TEXT >> 20} MiB.")
    for entry in syntax.entries(syntax.strip_comments(text), ConfigLine(origin, 1), may_close_reader=may_close_reader):
        if entry.key.lower() != "include":
            yield entry
            continue
        for name in syntax.unquoted(entry.value).split("+"):
            path = folder / name.strip()
            if path.resolve() not in seen:
                seen.append(path.resolve())
                yield from _entries(read_text(path), str(path), path.parent, seen)
