"""Puts the channels of images first or last."""

from typing import Literal, TypeAlias

from reader.errors import ArgumentError
from reader.schema import Axes, Kind, Stream, channels_are_last
from reader.support.arguments import one_of
from reader.transforms.base import require_real
from reader.transforms.ops import Copy, Op, Transpose

Layout: TypeAlias = Literal["NCHW", "NHWC"]


def to_layout(stream: Stream, kind: Kind, layout: str) -> Op:
    """The operation that gives that layout. Two axes are a grey image, which gains a channel."""
    to_first = one_of("layout", str(layout).upper(), ("NCHW", "NHWC")) == "NCHW"
    require_real(stream, "layout")
    if len(stream.shape) not in (2, 3):
        raise ArgumentError(f"layout={layout!r} needs images, but there is {stream}. Add a Reshape transform.")
    if kind.axes in ("CT", "TC"):
        raise ArgumentError(
            f"layout={layout!r} would take {stream} for a grey image, but one of its axes is taken for channels. "
            f"If it is an image, say so with sources.declare(source, {stream.name}='HW')."
        )
    shape, is_last = stream.shape if len(stream.shape) == 3 else (1, *stream.shape), channels_are_last(stream, kind)
    channels, height, width = (shape[2], *shape[:2]) if is_last else shape
    axes: Axes = "CHW" if to_first else "HWC"
    output = stream._replace(shape=(channels, height, width) if to_first else (height, width, channels))
    if is_last != to_first or channels == 1:
        return Copy(stream, output, axes)
    return Transpose(stream, output, height * width if is_last else channels, axes)
