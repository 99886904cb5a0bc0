"""Tells when a trainer is asking, since trainers offer a loader no hook of its own. See `reader.trainers`."""

import importlib
import sys
from types import FrameType
from typing import Any

from reader.errors import ArgumentError


def caller(depth: int = 1) -> str:
    """The module that called the function which asks, or with more `depth` one further out."""
    name: str = sys._getframe(depth + 1).f_globals.get("__name__", "")
    return name


def calling_object(module: str) -> Any:
    """The `self` of the nearest method of this module that led here, if any."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame and frame.f_locals.get("self")


def greet_lightning() -> None:
    """Adapt Lightning, if it is loaded. It asks each loader for its length before it reads from it."""
    if "lightning.pytorch" in sys.modules or "pytorch_lightning" in sys.modules:
        importlib.import_module("reader.trainers.lightning").install()


class BareLoader:
    """A base for loaders that are no `DataLoader`, and that Accelerate would so pass over in silence."""

    def _greet(self, module: str) -> None:
        greet_lightning()
        if module.startswith("transformers.trainer"):
            raise _needs_data_loader("Hugging Face's Trainer")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this, and that is all that `accelerator.prepare` does with such an object."""
        if caller() == "accelerate.accelerator" and sys._getframe(1).f_code.co_name == "prepare":
            raise _needs_data_loader("accelerator.prepare")
        return type(self)


def _needs_data_loader(trainer: str) -> ArgumentError:
    return ArgumentError(
        f"{trainer} cannot keep a DataReader exact: it would miss an epoch's end, and count rows wrongly over ranks. "
        "Pass reader.torch.DataLoader(source, batch_size, shuffle=True), which takes the same source and transforms."
    )
