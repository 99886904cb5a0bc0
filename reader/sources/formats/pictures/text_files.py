"""The lines of list, class and label files, and telling such files from formats that only look like them."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from reader.errors import DataError
from reader.sources.files import open_bytes

_BY_SUFFIX = {
    **dict.fromkeys((".yaml", ".yml"), "YAML"),
    **dict.fromkeys((".json", ".jsonl"), "JSON"),
    **dict.fromkeys((".pbtxt", ".prototxt"), "a protobuf label map"),
    ".xml": "XML",
    ".toml": "TOML",
}
_KEYS = "(names|nc|classes|labels|path|train|val|valid|test)"
# One such line gives the format away.
_BY_ANY_LINE = {
    r"item\s*\{.*": "a protobuf label map",
    rf"{_KEYS}\s*:(\s.*|\[.*)?|%YAML.*": "YAML",
    rf"{_KEYS}\s*=.*": "a file of settings",
    r"```\w*": "Markdown",
    r"<\?xml.*|<\w[^>]*>.*</\w+>": "XML",
}
# A name may look like one of these, but not every name does.
_BY_EVERY_LINE = {r"---|-\s+\S.*|[\w-]+:": "YAML", r"[\w.-]+\s*=.*|\[\w+\]": "a file of settings"}
_HEADING = re.compile(r"(class|label|category)?[ _]?(name)?s?|classes|categories", re.IGNORECASE)
_TABLE = "a table of several columns"


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that holds something, after words that name its place. A comment starts with # and a blank."""
    with open_bytes(path) as file:
        try:
            text = file.read().decode()
        except UnicodeDecodeError:
            raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:  # As UTF-16 with no byte order mark has.
        raise DataError(f"{path}: this is not UTF-8 text. Save it as UTF-8.")
    for number, raw in enumerate(re.split("\r\n|\r|\n", text), 1):
        line = raw.lstrip("\ufeff").strip()  # Files that were joined have a byte order mark on later lines.
        if line and not re.match(r"#\s", line):
            yield f"{path}, line {number}", line


def other_format(path: Path, lines: Sequence[str]) -> str | None:
    """What a file seems to be, if it does not hold just one name or path a line."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _BY_SUFFIX or not lines:
        return _BY_SUFFIX.get(suffix)
    if _is_json(lines[0]) or _is_json("\n".join(lines)):
        return "JSON"
    for pattern, kind in _BY_ANY_LINE.items():
        if any(map(re.compile(pattern).fullmatch, lines)):
            return kind
    for pattern, kind in _BY_EVERY_LINE.items():
        matches = all(re.fullmatch(pattern, line) for line in lines)
        if matches and not all(line.startswith("[") for line in lines):
            return kind
    if re.match(r"""[\[{]\s*["']\w""", " ".join(lines[:2])):
        return "a list or dict in code"
    if suffix in (".csv", ".tsv") and _HEADING.fullmatch(lines[0].strip('"')):
        return "a table with a header"
    return _TABLE if _has_columns(lines, named_table=suffix in (".csv", ".tsv")) else None


def _is_json(text: str) -> bool:
    try:
        return text.startswith(("[", "{")) and bool(json.loads(text))
    except (ValueError, RecursionError):
        return False


def _has_columns(lines: Sequence[str], *, named_table: bool) -> bool:
    if (named_table or len(lines) == 1) and all(re.search("[,;]", re.sub('"[^"]*"', "", line)) for line in lines):
        return True
    if all("\t" in line for line in lines):
        return True
    body = lines[1:] or lines  # The first may be a header.
    rows = [[cell.strip(" \"'{}") for cell in re.split(r"[,;\t=|]|:\s|:(?=[^\W\d])|(?<=[^\W\d]):", x)] for x in body]
    if re.search(r"[,;\t=|:]", lines[0]) and all(len(row) > 1 and any(map(str.isdecimal, row)) for row in rows):
        return True
    return any(_counts_up(part, form) for part in (lines, body) for form in (r"(?P<id>\d+) +(.+)", r"(.+) (?P<id>\d+)"))


def _counts_up(lines: Sequence[str], form: str) -> bool:
    """`1 cat`, `2 dog` are ids with names, whereas `1 euro`, `2 euro` and `10 km`, `50 mph` are names."""
    found = [match for line in lines if (match := re.fullmatch(form, line))]
    if len(found) < max(2, len(lines)) or any(len(match["id"]) > 9 for match in found):
        return False
    ids = [int(match["id"]) for match in found]
    names = {match[0].replace(match["id"], "").strip().removesuffix("s") for match in found}
    return ids[0] <= 1 and all(a < b for a, b in itertools.pairwise(ids)) and 2 * len(names) > len(ids)
