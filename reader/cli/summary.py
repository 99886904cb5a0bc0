"""The facts that `inspect` shows."""

import math
from collections import Counter
from typing import Any

import numpy as np

from reader.cli.plans import Plan
from reader.sources import BlockContext, Source, Stream
from reader.support.dtypes import Array, is_real

_FORMATS = {
    "table": "text table",
    "idx": "IDX",
    "cifar": "CIFAR",
    "parquet": "Parquet or Arrow",
    "raw": "raw binary",
    "ctf": "CNTK text format",
    "libsvm": "LIBSVM",
    "shards": "converted shards",
    "images": "image files",
}
_CHUNK_VALUES = 1 << 20


def describe(plan: Plan) -> dict[str, Any]:
    source = plan.source_if_any()
    unopened: dict[str, Any] = {"rows": None, "streams": [], "features": [], "classes": [], "python": None}
    return {
        "format": _FORMATS.get(plan.function, f".{plan.function}"),
        **(unopened if source is None else {**_contents(source), "python": str(plan.call())}),
        **plan.facts(source),
        "notes": plan.notes(),
    }


def label_counts(source: Source) -> Counter[int]:
    """Count the rows of each class, if the source has classes."""
    streams = [stream for stream in source.streams if stream.name == "labels" and stream.name not in source.forms]
    return _measure(source, streams)[1]


def _contents(source: Source) -> dict[str, Any]:
    # Image files are not decoded just to be described.
    measured = [s for s in source.streams if is_real(s.dtype) and not source.schema.kind(s.name).decoding]
    ranges, counts = _measure(source, [stream for stream in measured if stream.name not in source.forms])
    ranges |= {name: _stored_range(source, name) for name in source.forms}
    streams = [
        {
            "stream": name,
            "shape": list(shape),
            "dtype": dtype.name,
            "form": str(source.forms.get(name, "dense")),
            **_facts(ranges.get(name), slice(None)),
        }
        for name, shape, dtype in source.streams
    ]
    features = [
        {"feature": name, **_facts(ranges["features"], slice(i, i + 1))} for i, name in enumerate(source.feature_names)
    ]
    names = source.classes or ()
    return {
        "rows": len(source),
        "streams": streams,
        "features": features,
        "classes": [
            {"id": label, "class": names[label] if 0 <= label < len(names) else None, "rows": counts[label]}
            for label in sorted(counts)
        ],
    }


def _measure(source: Source, streams: list[Stream]) -> tuple[dict[str, Array], Counter[int]]:
    """For each element of a sample: the least value, the greatest, and the count of NaN. And the labels' counts."""
    ranges = {name: np.tile([[np.nan], [np.nan], [0]], math.prod(shape)) for name, shape, _ in streams}
    counts: Counter[int] = Counter()
    step = max(1, _CHUNK_VALUES // max(1, sum(found.shape[1] for found in ranges.values())))
    for start in range(0, len(source), step):
        ids = np.arange(start, min(start + step, len(source)), dtype=np.int64)
        for arrays, indices, *_ in source.locate(BlockContext.of(ids)):
            for name, found in ranges.items():
                rows = arrays[name][indices].reshape(len(indices), -1)
                found[0], found[1] = np.fmin(found[0], np.fmin.reduce(rows)), np.fmax(found[1], np.fmax.reduce(rows))
                found[2] += (rows != rows).sum(axis=0)
                if name == "labels" and source.classes and rows.shape[1] == 1 and rows.dtype.kind == "i":
                    counts.update(dict(zip(*(part.tolist() for part in np.unique(rows, return_counts=True)))))
    return ranges, counts


def _stored_range(source: Source, name: str) -> Array:
    """Summarise the stored values of a sparse stream or of sequences."""
    column = getattr(source.access.columns[0][name], "samples", source.access.columns[0][name])
    values = getattr(column, "values", column).ravel()
    return np.array([[values.min()], [values.max()], [0]] if values.size else [[0], [0], [0]], float)


def _facts(ranges: Array | None, part: slice) -> dict[str, Any]:
    if ranges is None:
        return dict.fromkeys(("min", "max", "missing"))
    least, greatest = float(np.fmin.reduce(ranges[0, part])), float(np.fmax.reduce(ranges[1, part]))
    # JSON has no infinity.
    least_and_greatest = (value if math.isfinite(value) else str(value) for value in (least, greatest))
    return {**dict(zip(("min", "max"), least_and_greatest)), "missing": int(ranges[2, part].sum())}
