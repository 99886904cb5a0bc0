"""What is done to rows between the source and the minibatch."""

from reader.transforms.base import Conversion, RowStep, Transform
from reader.transforms.normalize import Normalize
from reader.transforms.one_hot import OneHot
from reader.transforms.per_sample import PerSample
from reader.transforms.plan import Plan, plan_streams, with_layout
from reader.transforms.reshape import Reshape
from reader.transforms.standardize import Standardize

__all__ = [
    "Conversion",
    "Normalize",
    "OneHot",
    "PerSample",
    "Plan",
    "Reshape",
    "RowStep",
    "Standardize",
    "Transform",
    "plan_streams",
    "with_layout",
]
