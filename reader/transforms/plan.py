"""From the `transforms`, `dtype` and `layout` arguments to the operations for each stream."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from reader.errors import ArgumentError
from reader.schema import Form, Kind, Schema, Stream
from reader.support.arguments import one_of
from reader.support.dtypes import FLOAT32, FLOAT64, DType, FloatType, float_dtype, is_floating
from reader.transforms.base import BindContext, Chain, Transform, as_list, require_real
from reader.transforms.image.base import ImageTransform
from reader.transforms.image.ops import Decode, Downscale, Geometry, MoveBoxes, SideOutput, Warp
from reader.transforms.layout import Layout, to_layout
from reader.transforms.ops import Cast, Copy, Densify, Op, Padding, RowStep, SequenceStep
from reader.transforms.per_sample import PerSample
from reader.transforms.ragged import check_served
from reader.transforms.simplify import simplified


class StreamPlan(NamedTuple):
    """All that is done to one stream: `ops` on each block, and `padding` on each minibatch."""

    ops: list[Op]
    stored_form: Form
    served_form: Form
    padding: Padding | None = None

    @property
    def served(self) -> Stream:
        return self.ops[-1].output


Plans: TypeAlias = Mapping[str, StreamPlan]
FirstRow: TypeAlias = Callable[[Plans], Mapping[str, Any]]
"""Carries some plans out on the source's first row."""


def plan_streams(
    schema: Schema,
    transforms: Mapping[str, Chain] | None,
    dtype: FloatType | Mapping[str, FloatType] | None,
    layout: Layout | Mapping[str, Layout] | None,
    seed: int,
    first_row: FirstRow,
) -> dict[str, StreamPlan]:
    """The plan for each stream that is served."""
    names = [stream.name for stream in schema.streams]
    names += [Downscale.full_size_name] * any(kind.downscale for kind in schema.kinds.values())
    if not isinstance(transforms, Mapping | None):
        raise ArgumentError(f"transforms={transforms!r} must be a dict, such as {{'features': Normalize(0, 255)}}.")
    chains = {one_of("transforms: stream", name, names): _chain(name, c) for name, c in (transforms or {}).items()}
    if isinstance(dtype, Mapping):
        by_stream, shared = {one_of("dtype: stream", name, names): t for name, t in dtype.items()}, None
    else:
        by_stream, shared = {}, None if dtype is None else float_dtype("dtype", dtype)
    planners: dict[str, _Planner] = {}
    # A stream that follows another needs that one's geometry, and a count needs its boxes.
    for name in sorted(
        names, key=lambda name: (bool(schema.kind(name).follows), schema.kind(name).role == "box count")
    ):
        chosen = by_stream.get(name)
        wanted = shared if chosen is None else float_dtype(f"dtype[{name!r}]", chosen)
        planner = planners[name] = _Planner(schema, name, wanted, seed, dict(planners), first_row)
        planner.add_chain(chains.get(name, []))
        if wanted is not None and (chosen is not None or name == "features" or is_floating(planner.stream.dtype)):
            planner.cast(wanted)
    for name, value in _layouts(layout, planners).items():
        planners[name].append(to_layout(planners[name].stream, planners[name].kind, value))
    plans = {name: planners[name].plan() for name in names}
    for plan in plans.values():
        check_served(plan.served, plan.served_form, plan.padding)
    return plans


def _chain(name: str, chain: Chain) -> list[Transform]:
    items = as_list(chain)
    for item in items:
        if isinstance(item, type) or not (isinstance(item, Transform) or callable(item)):
            raise ArgumentError(
                f"transforms[{name!r}] holds {item!r}. Give a transform, such as Normalize(0, 255) or OneHot(10), "
                "a function of (row, generator), or a list of them."
            )
    return [item if isinstance(item, Transform) else PerSample(item) for item in items]


def _layouts(layout: Layout | Mapping[str, Layout] | None, planners: Mapping[str, "_Planner"]) -> dict[str, Layout]:
    if layout is None or isinstance(layout, Mapping):
        return {one_of("layout: stream", name, planners): value for name, value in (layout or {}).items()}
    images = [
        name
        for name, planner in planners.items()
        if planner.kind.role == "image"
        or (planner.kind.role in (None, "mask") and (name == "features" or len(planner.stream.shape) == 3))
    ]
    return dict.fromkeys(images or list(planners)[:1], layout)


def _is_image_transform(transform: Transform) -> bool:
    return isinstance(transform, ImageTransform)


class _Planner:
    """Binds one stream's transforms in turn, and keeps track of what the stream has become."""

    def __init__(
        self,
        schema: Schema,
        name: str,
        wanted: DType | None,
        seed: int,
        earlier: Mapping[str, "_Planner"],
        first_row: FirstRow,
    ) -> None:
        self._schema, self._seed, self._earlier, self._first_row = schema, seed, earlier, first_row
        self._dtype = FLOAT64 if wanted is not None and wanted == FLOAT64 else FLOAT32
        self._image_transforms: list[Transform] = []
        self._padding: Padding | None = None
        self.kind, self._form = schema.kind(name), schema.form(name)
        self._leader = earlier.get(self.kind.follows or "")
        made = [stream for planner in earlier.values() for op in planner._ops for stream in _side_outputs(op)]
        if side_output := next((stream for stream in made if stream.name == name), None):
            self.stream = side_output
            self._ops: list[Op] = [SideOutput(side_output)]
        else:
            self.stream = schema.stream(name)
            self._ops = [Copy(self.stream, self.stream)]

    def add_chain(self, chain: list[Transform]) -> None:
        name, kind = self.stream.name, self.kind
        if any(map(_is_image_transform, chain)):
            if self._leader and self._leader.kind.decoding:
                raise ArgumentError(
                    f"transforms[{name!r}]: give image transforms to 'features', which {name!r} follows."
                )
        elif self._leader and kind.role == "boxes":
            self._follow_with_boxes(self._leader)
        elif self._leader and kind.role != "box count":
            self._check_size(self._leader)
            chain = self._leader._image_transforms + chain
        if kind.decoding:
            leading = list(itertools.takewhile(_is_image_transform, chain))
            self._decode(leading)
            chain = chain[len(leading) :]
        elif isinstance(self._ops[0], SideOutput) and len(self.stream.shape) == 3:
            self.kind = Kind("image", "HWC")
            self.append(to_layout(self.stream, self.kind, "NCHW"))
        for transform in chain:
            self._add(transform)

    def _decode(self, leading: list[Transform]) -> None:
        """Files come with their channels last, and stay so for the `leading` transforms, which are fused with it."""
        channels, height, width = self.stream.shape
        same_size_as = self.kind.follows if self.kind.role == "mask" else None
        self._ops = []
        self.append(Decode(self.stream._replace(shape=(height, width, channels)), same_size_as))
        for transform in leading:
            self._add(transform)
        if self.kind.downscale:
            self.append(Downscale.of(self.stream, self.kind.downscale))
        self.append(to_layout(self.stream, self.kind, "NCHW"))

    def _warps(self) -> list[Warp]:
        return [op for op in self._ops if isinstance(op, Warp)]

    def _check_size(self, leader: "_Planner") -> None:
        for warp in leader._warps()[:1] if not self.kind.decoding else ():
            if len(self.stream.shape) < 2 or warp.size not in (self.stream.shape[-2:], self.stream.shape[:2]):
                raise ArgumentError(f"{self.stream} is to follow {warp.input}, but is of another height or width.")

    def _follow_with_boxes(self, leader: "_Planner") -> None:
        warps, kinds = leader._warps(), self._schema.kinds
        if warps or leader.kind.decoding:
            geometry = Geometry(tuple(step for warp in warps for step in warp.geometry.steps))
            count = next((self._schema.stream(name) for name, kind in kinds.items() if kind.role == "box count"), None)
            size = None if leader.kind.decoding else warps[0].size
            self.append(MoveBoxes(self.stream, geometry, leader.stream.name, size, count))

    def _add(self, transform: Transform) -> None:
        name = self.stream.name
        if self._padding:
            raise ArgumentError(f"Pad must come last in its chain, but in that of {name!r} {transform} follows it.")
        if self._form.sparse and not transform.takes_sparse:
            raise ArgumentError(f"{name!r} is sparse, so {transform} needs Dense() before it.")
        functions = sum(isinstance(op, RowStep | SequenceStep) for op in self._ops)
        before = functions, len(self._image_transforms)
        example = partial(self._example, list(self._ops), self._form)
        op = transform.bind(self.stream, BindContext(self._dtype, self._seed, self._form, self.kind, *before, example))
        if not isinstance(op, Op) or (isinstance(op, SequenceStep) and not self._form.sequence):
            raise ArgumentError(f"{transform}.bind must return a RowStep or, for sequences, a SequenceStep.")
        self._image_transforms += filter(_is_image_transform, [transform])
        self.append(op)

    def append(self, op: Op) -> None:
        self.kind, self.stream = op.kind_after(self.stream, self.kind), op.output
        if isinstance(op, Densify):
            self._form = self._form._replace(sparse=False)
        if isinstance(op, Padding):
            self._padding = op
        else:
            self._ops.append(op)

    def cast(self, dtype: DType) -> None:
        if self.stream.dtype != dtype:
            require_real(self.stream, f"dtype={dtype.name!r}")
            self.append(Cast(self.stream, self.stream._replace(dtype=dtype)))

    def plan(self) -> StreamPlan:
        return StreamPlan(simplified(self._ops), self._schema.form(self.stream.name), self._form, self._padding)

    def _example(self, ops: list[Op], form: Form) -> Any:
        name, depends = self.stream.name, self._leader or isinstance(ops[0], SideOutput)
        plans = {other: planner.plan() for other, planner in self._earlier.items() if depends}
        return self._first_row({**plans, name: StreamPlan(simplified(ops), self._schema.form(name), form)})[name]


def _side_outputs(op: Op) -> list[Stream]:
    """The other streams that an operation makes."""
    match op:
        case Downscale():
            return [op.full_size]
        case MoveBoxes() if op.count:
            return [op.count]
    return []
