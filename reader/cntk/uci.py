"""The keys of the 2014 UCIReader and of UCIFastReader."""

import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from reader.cntk import syntax
from reader.cntk.config import Section, read_text
from reader.errors import ConfigError, DataWarning
from reader.sources import Source, concat, table
from reader.sources.formats.tables.dialect import Separator
from reader.sources.labels.classes import AsWritten
from reader.sources.memory import Arrays
from reader.transforms import OneHot

_LABEL_KEYS = ("labelMappingFile", "labelDim", "labelType")
# CNTK's binary cache and its prefetching never change what is read.
_CACHE_KEYS = ("writerType", "wfile", "wsize", "wrecords", "windowSize", "sectionType")
_STREAM_KEYS = ("dim", "start", "file", "allowMapCreation", *_LABEL_KEYS, *_CACHE_KEYS)
KEYS = (
    "minibatchMode",
    "labelPosition",
    "customDelimiter",
    "customDecimalPoint",
    "oneLinePerFile",
    "prefetch",
    *_STREAM_KEYS,
)
_LONGEST_MAPPING = 1 << 28
_MOST_COLUMNS = 1 << 30
_MOST_UNSTATED_CLASSES = 100_000


def open_source(reader: Section, files: list[Path] | None, dtype: Any) -> tuple[Source, dict[str, OneHot]]:
    reader.flag("prefetch")
    if reader.flag("oneLinePerFile"):
        raise reader.error("oneLinePerFile", "is not supported. Put the rows into one table.")
    features, labels = _stream_sections(reader)
    options: dict[str, Any] = {"dtype": dtype, **_marks(reader)}
    label_type = (labels or reader).choice("labelType", ("Category", "Regression", "None")).lower()
    position = reader.choice("labelPosition", ("First", "Last"))
    if features or reader.owns("dim") or reader.owns("start"):
        options["features"] = _feature_columns(features or reader)
    if label_type == "none" or (features and not labels and not any(map(reader.owns, ("labelPosition", *_LABEL_KEYS)))):
        options["label"] = None
    else:
        options["label"] = _label_columns(labels, label_type) if labels else 0 if position == "First" else -1
        options["label_type"] = label_type
    scope = labels or reader
    is_category = options["label"] is not None and label_type == "category"
    mapping = scope.path("labelMappingFile") if is_category else None
    creating = mapping is not None and not mapping.exists() and scope.flag("allowMapCreation")
    if mapping is not None:
        options["classes"] = AsWritten(None if creating else _read_mapping(mapping), str(mapping))
    source = table(files or _file(reader, features, labels), **options)
    classes = source.classes or ()
    if creating and mapping is not None:
        _write_mapping(mapping, list(classes))
    names = {"features": features.name if features else "features", "labels": labels.name if labels else "labels"}
    parts = [
        Arrays({names[key]: array for key, array in arrays.items()}, source.classes) for arrays in source.access.columns
    ]
    height = max(scope.number("labelDim") or 0, len(classes))
    if height > max(_MOST_UNSTATED_CLASSES, len(source), scope.number("labelDim") or 0):
        raise scope.error(
            "labelDim", f"would have to be {height} for the largest label. List the labels in a labelMappingFile."
        )
    return concat(*parts), {names["labels"]: OneHot(height)} if is_category else {}


def _stream_sections(reader: Section) -> tuple[Section | None, Section | None]:
    features, labels = [], []
    for section in sorted(reader.sections(), key=lambda section: section.name.lower()):
        section.refuse_unknown((*_STREAM_KEYS, "mapping", "category", "labelMapping"))
        if any(map(section.owns, _LABEL_KEYS)):
            labels.append(section)
        elif section.owns("dim"):
            features.append(section)
        else:
            raise reader.error(section.name, "is no stream: features need dim, and labels need labelType.")
    for first, *unused in filter(None, (features, labels)):
        for section in unused:
            message = f"The section {section.name!r} is not read: as in CNTK, only {first.name!r} of its kind is."
            warnings.warn(message, DataWarning, stacklevel=5)
    return features[0] if features else None, labels[0] if labels else None


def _columns(section: Section, count: int | None) -> range:
    start = section.number("start") or 0
    return range(start, start + min(count or 1, _MOST_COLUMNS))


def _feature_columns(section: Section) -> range:
    if (count := section.number("dim", 1)) is None:
        raise section.error("dim", "counts the features' columns.")
    return _columns(section, count)


def _label_columns(labels: Section, label_type: str) -> int | range:
    columns = _columns(labels, labels.number("dim"))
    if len(columns) > 1 and label_type == "category":
        raise labels.error(
            "dim", "counts the label's columns in the file, so a category has 1. Use labelDim for classes."
        )
    return columns if len(columns) > 1 else columns[0]


def _marks(reader: Section) -> dict[str, Any]:
    delimiter, point = ((reader.text(key) or "")[:1] or None for key in ("customDelimiter", "customDecimalPoint"))
    if delimiter is not None and delimiter == (point or "."):
        raise reader.error("customDelimiter", "must differ from the decimal point.")
    if delimiter is None or delimiter.isspace():
        return {"decimal": point}
    if delimiter.isalnum() or not delimiter.isascii() or delimiter in '"+-':
        raise reader.error("customDelimiter", "must be an ASCII character that is no letter, digit, sign or quote.")
    # CNTK adds it to the blanks. Where it alone parts the cells, an empty one keeps its place.
    return {"delimiter": (Separator(delimiter, False), Separator(f" \t{delimiter}", True)), "decimal": point}


def _file(reader: Section, *streams: Section | None) -> Path:
    paths = {section.path("file") for section in streams if section} - {None} or {reader.path("file")}
    if len(paths) > 1:
        raise ConfigError(f"Features and labels must be in one file, but are in {sorted(map(str, paths))}.")
    path = paths.pop()
    if path is None:
        raise reader.error("file", "names the data. Add it, or pass file=.")
    return path


def _read_mapping(path: Path) -> list[str]:
    text = read_text(path, _LONGEST_MAPPING)
    if len(text) > _LONGEST_MAPPING:
        raise ConfigError(f"{path} is longer than the limit of {_LONGEST_MAPPING >> 20} MiB.")
    names = [syntax.unquoted(line.strip()) for line in syntax.strip_comments(text).split("\n") if line.strip()]
    if len(names) == 1:
        names = syntax.array(names[0], syntax.ConfigLine(str(path), 1))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated or not names:
        problem = f"lists {repeated[0]!r} twice" if repeated else "is empty"
        raise ConfigError(f"{path}: the label mapping {problem}. It needs each label once, on a line of its own.")
    return names


def _write_mapping(path: Path, names: list[str]) -> None:
    # Renamed into place, so that another rank never reads half of it.
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "mapping")
            draft.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"{path}: allowMapCreation cannot write the mapping: {error.strerror}.") from error
