import math
from typing import Any

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.support.arguments import whole_number
from reader.transforms.base import Context, Conversion, Transform


class Reshape(Transform):
    """Gives each sample another shape, at no cost. One size may be -1."""

    def __init__(self, *shape: Any) -> None:
        sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        self.shape = tuple(whole_number("Reshape: size", size, -1) for size in sizes)

    def bind(self, stream: Stream, context: Context) -> Conversion:
        count, known = math.prod(stream.shape), abs(math.prod(self.shape))
        shape = tuple(count // max(known, 1) if size == -1 else size for size in self.shape)
        if math.prod(shape) != count or self.shape.count(-1) > 1:
            raise ArgumentError(f"{self!r} does not fit the {count} values of {stream}. Leave out the sample axis.")
        return Conversion(stream, stream._replace(shape=shape))

    def __repr__(self) -> str:
        return f"Reshape({', '.join(map(str, self.shape))})"
