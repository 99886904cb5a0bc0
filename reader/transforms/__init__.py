"""What is done to rows between the source and the minibatch."""

from reader.transforms.base import BindContext, Transform
from reader.transforms.image import (
    CenterCrop,
    DarknetCrop,
    Flip,
    GeometricTransform,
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
from reader.transforms.ops import RowStep, SequenceStep
from reader.transforms.per_sample import PerSample
from reader.transforms.ragged import Dense, Pad
from reader.transforms.reshape import Reshape
from reader.transforms.standardize import Standardize

__all__ = [
    "BindContext",
    "CenterCrop",
    "DarknetCrop",
    "Dense",
    "Flip",
    "GeometricTransform",
    "Jitter",
    "Normalize",
    "OneHot",
    "OneHotBoxes",
    "Pad",
    "PaddedCrop",
    "PerSample",
    "RandomCrop",
    "RandomResizedCrop",
    "Recolor",
    "RegionGrid",
    "Reshape",
    "Resize",
    "RowStep",
    "SequenceStep",
    "Standardize",
    "Transform",
]
