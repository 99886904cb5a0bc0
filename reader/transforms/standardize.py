import math

from reader.errors import ArgumentError
from reader.sources.base import Stream
from reader.transforms.base import Context, Conversion, Transform, require_real


class Standardize(Transform):
    """Scales each sample by its own mean and population standard deviation. A constant one gives zeros."""

    def bind(self, stream: Stream, context: Context) -> Conversion:
        require_real(stream, "Standardize")
        if math.prod(stream.shape) == 1:
            raise ArgumentError(f"Standardize would make every sample of {stream} zero. Use Normalize.fit instead.")
        return Conversion(stream, stream._replace(dtype=context.dtype), standardizes=True)

    def __repr__(self) -> str:
        return "Standardize()"
