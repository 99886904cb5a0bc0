"""Augmentation. A stream's geometry is composed into one resampling, which its boxes and masks follow."""

from reader.transforms.image.base import GeometricTransform
from reader.transforms.image.colour import Recolor
from reader.transforms.image.geometry import (
    CenterCrop,
    DarknetCrop,
    Flip,
    Jitter,
    PaddedCrop,
    RandomCrop,
    RandomResizedCrop,
    Resize,
)
from reader.transforms.image.targets import OneHotBoxes, RegionGrid

__all__ = [
    "CenterCrop",
    "DarknetCrop",
    "Flip",
    "GeometricTransform",
    "Jitter",
    "OneHotBoxes",
    "PaddedCrop",
    "RandomCrop",
    "RandomResizedCrop",
    "Recolor",
    "RegionGrid",
    "Resize",
]
