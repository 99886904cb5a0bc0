"""Augmentation. A stream's geometry is composed into one resampling, which its boxes and masks follow."""

from reader.transforms.images.colour import Recolor
from reader.transforms.images.geometry import (
    CenterCrop,
    DarknetCrop,
    Flip,
    Jitter,
    PaddedCrop,
    RandomCrop,
    RandomResizedCrop,
    Resize,
)
from reader.transforms.images.stage import Augmented, with_images
from reader.transforms.images.targets import OneHotBoxes, RegionGrid

__all__ = [
    "Augmented",
    "CenterCrop",
    "DarknetCrop",
    "Flip",
    "Jitter",
    "OneHotBoxes",
    "PaddedCrop",
    "RandomCrop",
    "RandomResizedCrop",
    "Recolor",
    "RegionGrid",
    "Resize",
    "with_images",
]
