"""A config as the arguments of `DataReader`: finding the reader's section, and the keys that all readers share."""

from collections.abc import Mapping
from typing import Any

from reader.batching.schedule import REQUEST_DATA_SIZE
from reader.cntk import images, syntax, text_format, uci
from reader.cntk.config import Section
from reader.errors import ConfigError
from reader.sources.files import FilePaths, as_paths
from reader.support.arguments import suggest

_SHARED_KEYS = (
    "readerType",
    "file",
    "randomize",
    "randomizationSeed",
    "precision",
    "deviceId",
    "verbosity",
    "traceLevel",
)
_KEYS = {
    "UCIFastReader": uci.KEYS,
    "UCIReader": uci.KEYS,
    "ImageReader": images.KEYS,
    "CNTKTextFormatReader": text_format.KEYS,
}
_PRECISIONS = {"float": "float32", "double": "float64", "half": "float16", "float16": "float16"}


def reader_arguments(
    config: Section, file: FilePaths | None, section: str | None, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    reader = _find_reader(config, section)
    kind = reader.choice("readerType", _KEYS)
    reads_images = kind == "ImageReader"
    reader.refuse_unknown(_SHARED_KEYS + _KEYS[kind], sections=kind != "CNTKTextFormatReader")
    precision = _PRECISIONS[reader.choice("precision", _PRECISIONS)]
    options = {
        **_order(reader),
        "minibatch_mode": reader.choice("minibatchMode", ("Partial", "Full")).lower(),
        "seed": reader.number("randomizationSeed") or 0,
        "device": _device(reader),
    }
    if overrides.get("shuffle") is False or overrides.get("replacement"):
        options["window"] = None
    if overrides.get("window") is not None or overrides.get("replacement"):
        options["shuffle"] = True
    dtype = overrides.get("dtype") or precision
    parsed = precision if isinstance(dtype, Mapping) else dtype
    files = None if file is None else [config.root / path for path in as_paths("file", file)]
    if reads_images:
        source, transforms, options["layout"] = images.open_source(reader, files)
    elif kind == "CNTKTextFormatReader":
        source, transforms = text_format.open_source(reader, files, parsed), {}
    else:
        source, transforms = uci.open_source(reader, files, parsed)
    if isinstance(dtype, Mapping):
        dtype = {**dict.fromkeys((stream.name for stream in source.streams), precision), **dtype}
    # Streams that the caller says nothing of keep the config's transforms, such as one-hot labels.
    given = overrides.get("transforms") or {}
    if reads_images and isinstance(given, Mapping) and "features" in given:
        given = {**given, "features": images.after_geometry(transforms["features"], given["features"])}
    transforms = {**transforms, **given} if isinstance(given, Mapping) else given
    return {"source": source, **options, **overrides, "dtype": dtype, "transforms": transforms}


def _find_reader(config: Section, path: str | None) -> Section:
    if path is not None:
        for name in path.split("."):
            found = config.section(name)
            if found is None:
                known = [section.name for section in config.sections()]
                raise ConfigError(f"section={path!r}: {config.name} has no section {name!r}. {suggest(name, known)}")
            config = found
        return config.section("reader") or config
    if reader := config.section("reader"):
        return reader
    readers = {section.name: reader for section in config.sections() if (reader := section.section("reader"))}
    if len(readers) > 1 and (command := config.entry("command")):
        run = [name.lower() for name in syntax.array(config.text("command") or "", command.place)]
        readers = {name: reader for name, reader in readers.items() if name.lower() in run} or readers
    if len(readers) > 1:
        raise ConfigError(f"The config has several readers. Choose with section=, one of {list(readers)}.")
    # With no `reader=[...]` around them, the keys are the reader's own.
    return next(iter(readers.values()), config)


def _order(reader: Section) -> dict[str, Any]:
    value = (reader.text("randomize") or "auto").lower()
    named = {"none": 0, "false": 0, "auto": REQUEST_DATA_SIZE, "true": REQUEST_DATA_SIZE}
    if value not in named and not (value.isascii() and value.isdigit()):
        raise reader.error("randomize", "is unknown. Known: 'Auto', 'None', or a window in samples.")
    window = named[value] if value in named else reader.number("randomize") or 0
    return {"shuffle": window > 0, "window": window if 0 < window < REQUEST_DATA_SIZE else None}


def _device(reader: Section) -> str:
    value = (reader.text("deviceId") or "cpu").lower()
    if value in ("cpu", "-1", "auto"):
        return "auto" if value == "auto" else "cpu"
    if not (value.isascii() and value.isdigit()):
        raise reader.error("deviceId", "is unknown. Known: 'auto', 'cpu', -1, or a GPU's index.")
    return f"cuda:{reader.number('deviceId')}"
