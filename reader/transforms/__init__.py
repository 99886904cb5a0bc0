"""What is done to rows between the source and the minibatch."""

from reader.transforms.base import Conversion, RowStep, Transform
from reader.transforms.normalize import Normalize
from reader.transforms.one_hot import OneHot
from reader.transforms.per_sample import PerSample
from reader.transforms.plan import Plan, plan_streams, with_layout

__all__ = [
    "Conversion",
    "Normalize",
    "OneHot",
    "PerSample",
    "Plan",
    "RowStep",
    "Transform",
    "plan_streams",
    "with_layout",
]
