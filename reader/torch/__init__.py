"""A drop-in for PyTorch's `DataLoader` that is faster, and resumes exactly."""

from reader.torch.loader import DataLoader

__all__ = ["DataLoader"]
