"""The keys of CNTK's ImageReader."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from reader.cntk import syntax
from reader.cntk.config import Section, read_text
from reader.errors import ConfigError
from reader.sources import Source, concat, images
from reader.sources.formats.pictures.column import Color
from reader.transforms import Normalize, OneHot
from reader.transforms.base import as_list
from reader.transforms.image import Flip, RandomResizedCrop, Resize
from reader.transforms.image.base import ImageTransform
from reader.transforms.image.geometry import SideCrop

KEYS = ("numCPUThreads", "grayscale", "frameMode", "prefetch")
_IMAGE_KEYS = ("width", "height", "channels", "mbFormat", "meanFile", "interpolations", "hflip")
_CROP_KEYS = ("cropType", "sideRatio", "cropRatio", "areaRatio", "aspectRatio", "jitterType")
_COLOUR_KEYS = ("brightnessRadius", "contrastRadius", "saturationRadius", "intensityStdDev")


def open_source(reader: Section, files: list[Path] | None) -> tuple[Source, dict[str, Any], str | None]:
    """The source, its transforms and its layout."""
    features, labels = (_only_section(reader, key) for key in ("width", "labelDim"))
    for section in reader.sections():
        section.refuse_unknown(
            ("labelDim", "labelType") if section.name == labels.name else _IMAGE_KEYS + _CROP_KEYS + _COLOUR_KEYS
        )
    labels.choice("labelType", ("classification",))
    height, width, channels, classes = (
        _required(s, key)
        for s, key in [(features, "height"), (features, "width"), (features, "channels"), (labels, "labelDim")]
    )
    if channels not in (1, 3) or (reader.flag("grayscale") and channels != 1):
        raise features.error("channels", "must be 3, or 1 for grey images.")
    file = reader.path("file")
    if not files and file is None:
        raise reader.error("file", "names the map file. Add it, or pass file=.")
    color: Color = "bgr" if channels == 3 else "grey"
    source = concat(*(images(path, classes=classes, color=color) for path in files or [file or Path()]))
    chain = _geometry(features, (height, width))
    if mean := features.path("meanFile"):
        chain.append(Normalize(_mean(mean, (height, width, channels)), 1))
    layout = features.choice("mbFormat", ("nchw", "nhwc"))
    return source, {"features": chain, "labels": OneHot(classes)}, layout if layout == "nhwc" else None


def after_geometry(configured: list[Any], given: Any) -> list[Any]:
    """The caller's transforms follow the config's, unless they bring a geometry of their own."""
    chain = as_list(given)
    return chain if any(isinstance(item, ImageTransform) for item in chain) else configured + chain


def _only_section(reader: Section, key: str) -> Section:
    found = [section for section in reader.sections() if section.owns(key)]
    if len(found) != 1:
        raise ConfigError(f"An ImageReader needs one section with {key}, but has {len(found)}.")
    return found[0]


def _required(section: Section, key: str) -> int:
    if (value := section.number(key, 1)) is None:
        raise section.error(key, "an ImageReader needs.")
    return value


def _span(section: Section, key: str) -> tuple[float, float] | None:
    entry = section.entry(key)
    try:
        ends = [float(end) for end in syntax.array(section.text(key) or "0", entry.place)] if entry else [0.0]
    except ValueError:
        raise section.error(key, "must be a number, or least:most.") from None
    return (ends[0], ends[-1]) if any(ends) else None


def _geometry(features: Section, size: tuple[int, int]) -> list[Any]:
    for key in filter(lambda key: _span(features, key), _COLOUR_KEYS):
        raise features.error(key, "is not supported. Set it to 0, and pass a Recolor transform.")
    features.choice("interpolations", ("linear",))
    anywhere = features.choice("cropType", ("Center", "Random", "RandomSide", "RandomArea")) != "Center"
    jitters = features.choice("jitterType", ("None", "UniRatio")) == "UniRatio"
    side, area, aspect = (
        _span(features, "sideRatio") or _span(features, "cropRatio"),
        _span(features, "areaRatio"),
        _span(features, "aspectRatio"),
    )
    if (area and (side or not anywhere)) or (aspect not in (None, (1, 1)) and not area):
        raise features.error(
            "areaRatio" if area else "aspectRatio", "is supported only with cropType=RandomArea and no sideRatio."
        )
    chain: list[Any] = [Resize(size)]
    if side:
        chain = [SideCrop(size, side if jitters else (side[0], side[0]), anywhere=anywhere)]
    elif area:
        chain = [RandomResizedCrop(size, area if jitters else (area[0], area[0]), aspect or (1, 1))]
    return chain + [Flip()] * (features.flag("hflip") if features.entry("hflip") else anywhere)


def _mean(path: Path, shape: tuple[int, int, int]) -> Any:
    """Read the mean image from OpenCV's XML, which has the channels last."""
    data = re.search("<data>([^<]*)</data>", read_text(path, 1 << 28))
    try:
        return np.array(data[1].split() if data else [], float).reshape(shape).transpose(2, 0, 1)
    except ValueError:
        raise ConfigError(f"{path}: a mean file's <data> must hold {' x '.join(map(str, shape))} numbers.") from None
