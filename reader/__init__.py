"""An exact, resumable and fast minibatch reader. `reader.testing` checks any other."""

import importlib
from typing import TYPE_CHECKING, Any

from reader.errors import (
    ArgumentError,
    ConfigError,
    DataError,
    DataWarning,
    DeviceError,
    FactoryError,
    LoopError,
    ReaderError,
    StateError,
    WorkerError,
)

if TYPE_CHECKING:
    from reader import sources
    from reader.data_reader import REQUEST_DATA_SIZE, DataReader
    from reader.minibatch import Matrix, Minibatch
    from reader.order import Order
    from reader.transforms import (
        CenterCrop,
        DarknetCrop,
        Dense,
        Flip,
        Jitter,
        Normalize,
        OneHot,
        OneHotBoxes,
        Pad,
        PaddedCrop,
        PerSample,
        RandomCrop,
        RandomResizedCrop,
        Recolor,
        RegionGrid,
        Reshape,
        Resize,
        Standardize,
    )

# Loaded on first use, so that `reader.testing` and `--help` do not wait for Numba.
_HOMES = {
    "REQUEST_DATA_SIZE": "data_reader",
    "DataReader": "data_reader",
    "Matrix": "minibatch",
    "Minibatch": "minibatch",
    "Order": "order",
}

__all__ = [
    "REQUEST_DATA_SIZE",
    "ArgumentError",
    "CenterCrop",
    "ConfigError",
    "DarknetCrop",
    "DataError",
    "DataReader",
    "DataWarning",
    "Dense",
    "DeviceError",
    "FactoryError",
    "Flip",
    "Jitter",
    "LoopError",
    "Matrix",
    "Minibatch",
    "Normalize",
    "OneHot",
    "OneHotBoxes",
    "Order",
    "Pad",
    "PaddedCrop",
    "PerSample",
    "RandomCrop",
    "RandomResizedCrop",
    "ReaderError",
    "Recolor",
    "RegionGrid",
    "Reshape",
    "Resize",
    "Standardize",
    "StateError",
    "WorkerError",
    "sources",
]


def __getattr__(name: str) -> Any:
    if name in ("keras", "sources", "testing", "torch", "transforms"):
        return importlib.import_module(f"reader.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'reader' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"reader.{_HOMES.get(name, 'transforms')}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
