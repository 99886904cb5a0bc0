"""The keys of CNTKTextFormatReader."""

from pathlib import Path
from typing import Any

from reader.cntk.config import Section
from reader.sources import Source, ctf

# The file is read once and shuffled whole, so these change nothing.
_FLAGS = ("sampleBasedRandomizationWindow", "keepDataInMemory", "cacheIndex")
_NUMBERS = ("randomizationWindow", "chunkSizeInBytes", "numChunksToCache")
KEYS = ("input", "maxErrors", "skipSequenceIds", "frameMode", *_FLAGS, *_NUMBERS)
_STREAM_KEYS = ("dim", "format", "alias", "definesMBSize")


def open_source(reader: Section, files: list[Path] | None, dtype: Any) -> Source:
    for key in _FLAGS + _NUMBERS:
        reader.flag(key) if key in _FLAGS else reader.number(key)
    inputs = reader.section("input")
    if inputs is None or not inputs.sections():
        raise reader.error("input", "must hold a section for each stream, with its dim and format.")
    inputs.refuse_unknown((), sections=True)
    path = files or reader.path("file")
    if path is None:
        raise reader.error("file", "names the data. Add it, or pass file=.")
    source = ctf(
        path,
        list(map(_stream, inputs.sections())),
        max_errors=reader.number("maxErrors") or 0,
        skip_sequence_ids=reader.flag("skipSequenceIds"),
        dtype=dtype,
    )
    if reader.flag("frameMode") and any(form.sequence for form in source.forms.values()):
        raise reader.error("frameMode", "needs sequences of one sample. Add skipSequenceIds=true, or remove it.")
    return source


def _stream(section: Section) -> dict[str, Any]:
    section.refuse_unknown(_STREAM_KEYS)
    for key in ("dim", "format"):
        if section.text(key) is None:
            raise section.error(key, "every stream needs.")
    return {
        "name": section.name,
        "alias": section.text("alias"),
        "dim": section.number("dim", 1),
        "format": section.choice("format", ("dense", "sparse")),
        "defines_mb_size": section.flag("definesMBSize"),
    }
