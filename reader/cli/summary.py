"""The facts that `inspect` shows."""

import math
from collections import Counter
from typing import Any

import numpy as np

from reader.cli.data import Opening
from reader.dtypes import Array, is_real
from reader.sources import Source, Stream

_FORMATS = {"table": "text table", "idx": "IDX", "cifar": "CIFAR", "parquet": "Parquet or Arrow", "raw": "raw binary"}
_CHUNK_VALUES = 1 << 20


def describe(opening: Opening) -> dict[str, Any]:
    source = opening.source()
    ranges = {stream.name: _ranges(source, stream) for stream in source.streams if is_real(stream.dtype)}
    streams = [
        {"stream": name, "shape": list(shape), "dtype": dtype.name, **_facts(ranges.get(name), slice(None))}
        for name, shape, dtype in source.streams
    ]
    features = [
        {"feature": name, **_facts(ranges["features"], slice(i, i + 1))} for i, name in enumerate(source.feature_names)
    ]
    counts = Counter(label for arrays in source.stored for label in arrays["labels"].tolist()) if source.classes else {}
    names = source.classes or ()
    return {
        "format": _FORMATS.get(opening.function, f".{opening.function}"),
        "rows": len(source),
        "streams": streams,
        "features": features,
        "classes": [{"id": label, "class": names[label], "rows": counts[label]} for label in sorted(counts)],
        "python": str(opening),
    }


def _ranges(source: Source, stream: Stream) -> Array:
    """For each element of a sample: the least value, the greatest, and the count of NaN."""
    width = math.prod(stream.shape)
    found = np.array([[np.nan] * width, [np.nan] * width, [0] * width])
    step = max(1, _CHUNK_VALUES // width)
    for arrays in source.stored:
        for start in range(0, len(arrays[stream.name]), step):
            rows = arrays[stream.name][start : start + step].reshape(-1, width)
            found[0], found[1] = np.fmin(found[0], np.fmin.reduce(rows)), np.fmax(found[1], np.fmax.reduce(rows))
            found[2] += (rows != rows).sum(axis=0)
    return found


def _facts(ranges: Array | None, part: slice) -> dict[str, Any]:
    if ranges is None:
        return dict.fromkeys(("min", "max", "missing"))
    least, greatest = float(np.fmin.reduce(ranges[0, part])), float(np.fmax.reduce(ranges[1, part]))
    # JSON has no infinity.
    least_and_greatest = (value if math.isfinite(value) else str(value) for value in (least, greatest))
    return {**dict(zip(("min", "max"), least_and_greatest)), "missing": int(ranges[2, part].sum())}
