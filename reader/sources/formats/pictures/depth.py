"""Pixels of other types than uint8. Each type has one range, so that a value means the same in every file."""

from typing import Any

import numpy as np

from reader.errors import DataError
from reader.support.dtypes import Array

_BITS_PER_SAMPLE, _SAMPLE_FORMAT, _SIGNED = 258, 339, 2
_WAY_OUT = "Scale the data set's pictures to 8 bits, or load them yourself and pass them to sources.arrays."


def as_eight_bits(path: str, image: Any) -> Array | None:
    """The grey levels of a Pillow image that has floats, or wide or signed integers. None for any other."""
    tags = getattr(image, "tag_v2", {})
    signed_bytes = image.mode == "L" and _SIGNED in np.ravel(tags.get(_SAMPLE_FORMAT, ()))
    if image.mode == "F":
        kind, white = "floats", 1
    elif image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PPM", "PNG")):
        bits = 12 if 12 in np.ravel(tags.get(_BITS_PER_SAMPLE, ())) else 16
        kind, white = f"{bits}-bit integers", 2**bits - 1
    elif image.mode == "I" or signed_bytes:
        kind, white = "signed or 32-bit integers", 255
    else:
        return None
    values = np.asarray(image).view(np.int8) if signed_bytes else np.asarray(image)
    least, most, step = float(values.min()), float(values.max()), white / 255
    held = f"{path} holds {kind} from {least:g} to {most:g}"
    if not -step / 2 < least <= most < white + step / 2:  # NaN fails too.
        raise DataError(f"{held}, but such pixels must run from 0 for black to {white} for white. {_WAY_OUT}")
    if least < most < step:
        raise DataError(f"{held}, and would be served black, since white is {white}. {_WAY_OUT}")
    levels: Array = np.rint(values / step).astype(np.uint8)
    return levels
