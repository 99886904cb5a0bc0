"""Channels first or last."""

from typing import Any

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.support.arguments import one_of
from reader.transforms.base import Conversion, require_real

_MOST_CHANNELS = 4


def channels_are_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= _MOST_CHANNELS < shape[0]


def to_layout(stream: Stream, layout: Any) -> Conversion:
    """Two axes are a grey image. Of three, the first is the channels, unless only the last is short enough."""
    to_first = one_of("layout", str(layout).upper(), ("NCHW", "NHWC")) == "NCHW"
    require_real(stream, "layout")
    if len(stream.shape) not in (2, 3):
        raise ArgumentError(f"layout={layout!r} needs images, but there is {stream}. Add a Reshape transform.")
    shape = stream.shape if len(stream.shape) == 3 else (1, *stream.shape)
    is_last = channels_are_last(stream.shape)
    channels, height, width = (shape[2], *shape[:2]) if is_last else shape
    output = stream._replace(shape=(channels, height, width) if to_first else (height, width, channels))
    if is_last != to_first or channels == 1:
        return Conversion(stream, output)
    return Conversion(stream, output, transposed=height * width if is_last else channels)
