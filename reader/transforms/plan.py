"""From the `transforms` and `dtype` arguments to the steps for each stream."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from reader.errors import ArgumentError
from reader.sources.base import Source
from reader.support.arguments import one_of
from reader.support.dtypes import FLOAT32, FLOAT64, Array, DType, float_dtype, is_floating
from reader.transforms.base import Context, Conversion, RowStep, Step, Transform, as_list, require_real
from reader.transforms.layout import to_layout
from reader.transforms.per_sample import PerSample
from reader.transforms.ragged import check_served, unpacking

Plan: TypeAlias = list[Step]
"""It starts with a conversion or an unpacking, which gathers the rows."""
FirstRow: TypeAlias = Callable[[Source, Plan], Array]


def plan_streams(source: Source, transforms: Any, dtype: Any, seed: int, first_row: FirstRow) -> dict[str, Plan]:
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
        chain, form = chains.get(stream.name, []), source.forms.get(stream.name)
        first, chain = unpacking(stream, form, chain) if form else (Conversion(stream, stream), chain)
        steps = _bind([first], chain, wanted, seed, partial(first_row, source))
        plans[stream.name] = _with_dtype(steps, wanted, cast_integers=always)
        check_served(plans[stream.name])
    return plans


def _chain(name: str, chain: Any) -> list[Transform]:
    items = as_list(chain)
    for item in items:
        if isinstance(item, type) or not (isinstance(item, Transform) or callable(item)):
            raise ArgumentError(
                f"transforms[{name!r}] holds {item!r}. Give a transform, such as Normalize(0, 255) or OneHot(10), "
                "a function of (row, generator), or a list of them."
            )
    return [item if isinstance(item, Transform) else PerSample(item) for item in items]


def _bind(
    steps: Plan, chain: list[Transform], wanted: DType | None, seed: int, first_row: Callable[[Plan], Array]
) -> Plan:
    for index, transform in enumerate(chain, 1):
        # Only the last step rounds to 16 bits.
        dtype = wanted if wanted is not None and (index == len(chain) or wanted == FLOAT64) else FLOAT32
        turn = sum(isinstance(step, RowStep) for step in steps)
        steps = _then(steps, transform.bind(steps[-1].output, Context(dtype, seed, turn, partial(first_row, steps))))
    return steps


def _with_dtype(steps: Plan, wanted: DType | None, *, cast_integers: bool) -> Plan:
    stream = steps[-1].output
    if wanted is None or stream.dtype == wanted or not (cast_integers or is_floating(stream.dtype)):
        return steps
    require_real(stream, f"dtype={wanted.name!r}")
    return _then(steps, Conversion(stream, stream._replace(dtype=wanted)))


def _then(steps: Plan, step: Step) -> Plan:
    """Two conversions become one where a kernel can do both."""
    *before, last = steps
    if isinstance(last, Conversion) and isinstance(step, Conversion):
        if last.is_copy:
            return [*before, replace(step, input=last.input)]
        if last.shifts and not (last.computes or last.transposed or step.one_hot or step.standardizes):
            return [*before, replace(step, input=last.input, shifts=last.shifts)]
        if not step.computes and last.one_hot is None and not last.transposed:
            scaling = last.scaling
            if step.transposed and scaling is not None and last.size > 1:
                scaling = scaling.reshape(2, step.transposed, -1).swapaxes(1, 2).reshape(2, -1)
            return [*before, replace(last, output=step.output, scaling=scaling, transposed=step.transposed)]
    return [*steps, step]


def with_layout(plans: dict[str, Plan], layout: Any) -> dict[str, Plan]:
    if layout is None:
        return plans
    if not isinstance(layout, Mapping):
        images = [name for name, plan in plans.items() if name == "features" or len(plan[-1].output.shape) == 3]
        layout = dict.fromkeys([name for name in images if not _is_one_hot(plans[name])] or list(plans)[:1], layout)
    wanted = {one_of("layout: stream", name, plans): value for name, value in layout.items()}
    return {
        name: _then(plan, to_layout(plan[-1].output, wanted[name])) if name in wanted else plan
        for name, plan in plans.items()
    }


def _is_one_hot(plan: Plan) -> bool:
    return any(isinstance(step, Conversion) and step.one_hot is not None for step in plan)
