"""From the `transforms` and `dtype` arguments to the steps for each stream."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from reader.arguments import one_of
from reader.dtypes import FLOAT32, FLOAT64, DType, float_dtype, is_floating
from reader.errors import ArgumentError
from reader.sources.base import Source, Stream
from reader.transforms.base import Conversion, Transform, require_real

Plan: TypeAlias = list[Conversion]


def plan_streams(source: Source, transforms: Any, dtype: Any) -> dict[str, Plan]:
    names = [stream.name for stream in source.streams]
    if not isinstance(transforms, Mapping | None):
        raise ArgumentError(f"transforms={transforms!r} must be a dict, such as {{'features': Normalize(0, 255)}}.")
    chains = {one_of("transforms: stream", name, names): _chain(name, c) for name, c in (transforms or {}).items()}
    if isinstance(dtype, Mapping):
        by_stream, shared = {one_of("dtype: stream", name, names): t for name, t in dtype.items()}, None
    else:
        by_stream, shared = {}, None if dtype is None else float_dtype("dtype", dtype)
    plans = {}
    for stream in source.streams:
        chosen = by_stream.get(stream.name)
        wanted = shared if chosen is None else float_dtype(f"dtype[{stream.name!r}]", chosen)
        always = chosen is not None or stream.name == "features"
        plans[stream.name] = _plan(stream, chains.get(stream.name, []), wanted, cast_integers=always)
    return plans


def _chain(name: str, chain: Any) -> list[Transform]:
    transforms = list(chain) if isinstance(chain, list | tuple) else [] if chain is None else [chain]
    for transform in transforms:
        if not isinstance(transform, Transform):
            raise ArgumentError(
                f"transforms[{name!r}] holds {transform!r}. Give a transform, such as Normalize(0, 255) "
                "or OneHot(10), or a list of them."
            )
    return transforms


def _plan(stream: Stream, chain: list[Transform], wanted: DType | None, *, cast_integers: bool) -> Plan:
    steps = []
    for index, transform in enumerate(chain, 1):
        # Only the last step rounds to 16 bits.
        narrow = wanted is not None and (index == len(chain) or wanted == FLOAT64)
        steps.append(transform.bind(stream, wanted if narrow and wanted is not None else FLOAT32))
        stream = steps[-1].output
    if wanted is not None and stream.dtype != wanted and (cast_integers or is_floating(stream.dtype)):
        require_real(stream, f"dtype={wanted.name!r}")
        steps.append(Conversion(stream, stream._replace(dtype=wanted)))
    return steps or [Conversion(stream, stream)]
