"""What is done to rows between the source and the minibatch."""

from reader.transforms.base import Conversion, RowStep, Transform
from reader.transforms.images import (
    CenterCrop,
    DarknetCrop,
    Flip,
    Jitter,
    OneHotBoxes,
    PaddedCrop,
    RandomCrop,
    RandomResizedCrop,
    Recolor,
    RegionGrid,
    Resize,
)
from reader.transforms.normalize import Normalize
from reader.transforms.one_hot import OneHot
from reader.transforms.per_sample import PerSample
from reader.transforms.plan import Plan, plan_streams, with_layout
from reader.transforms.ragged import Dense, Pad
from reader.transforms.reshape import Reshape
from reader.transforms.standardize import Standardize

__all__ = [
    "CenterCrop",
    "Conversion",
    "DarknetCrop",
    "Dense",
    "Flip",
    "Jitter",
    "Normalize",
    "OneHot",
    "OneHotBoxes",
    "Pad",
    "PaddedCrop",
    "PerSample",
    "Plan",
    "RandomCrop",
    "RandomResizedCrop",
    "Recolor",
    "RegionGrid",
    "Reshape",
    "Resize",
    "RowStep",
    "Standardize",
    "Transform",
    "plan_streams",
    "with_layout",
]
