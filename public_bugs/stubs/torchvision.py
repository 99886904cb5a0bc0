"""Stands in for torchvision, which Mosaic imports for data sets that no check uses."""

import sys
from types import SimpleNamespace

sys.modules["torchvision.datasets"] = SimpleNamespace(VisionDataset=type("VisionDataset", (), {}))
sys.modules["torchvision.transforms.functional"] = SimpleNamespace(to_tensor=None)
