"""Every kind of conversion that the kernel has, as the streams of a few readers."""

import numpy as np

from reader import Normalize, OneHot, sources
from reader.support.dtypes import FLOATS, float_dtype

STORED = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", *FLOATS]
SERVED = [None, *FLOATS]
ROWS = 37


def random_bits(name, shape, random):
    """For floats, that covers subnormals, infinities and NaN."""
    dtype = float_dtype("dtype", name) if name in FLOATS else np.dtype(name)
    if name == "bool":
        return random.random(shape) < 0.5
    values = random.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if name == "float64":
        values[::2] = random.normal(size=values[::2].shape) * 10.0 ** random.integers(-46, 6, values[::2].shape)
    return values


def options_for(stored):
    """The arguments of a reader that has each variant for one stored type."""
    random = np.random.default_rng(0)
    images, odd = random_bits(stored, (ROWS, 3, 8, 6), random), random_bits(stored, (ROWS, 7), random)
    labels = random.integers(0, 2 if stored == "bool" else 5, (ROWS, 2)).astype(images.dtype)
    by_channel = Normalize([1, -2, 1e-40], [3, 0.7, 1e5])
    kinds = {
        "cast": (images, None, None),
        "odd": (odd, None, None),
        "scalar": (images, Normalize(0.3, 255), None),
        "each": (images, by_channel, None),
        "moved": (images, None, "NHWC"),
        "moved_each": (images, by_channel, "NHWC"),
        "hot": (labels, OneHot(5, 0.1), None),
    }
    named = {f"{kind} {served}": (*parts, served) for kind, parts in kinds.items() for served in SERVED}
    return {
        "source": sources.arrays(**{name: parts[0] for name, parts in named.items()}),
        **{
            option: {name: parts[index] for name, parts in named.items() if parts[index]}
            for index, option in enumerate(("transforms", "layout", "dtype"), 1)
        },
    }
