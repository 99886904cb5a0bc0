"""This module holds what `check` was told about a loader, beyond its factory's signature."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from reader.errors import ArgumentError
from reader.support.arguments import flag, one_of, whole_number

Design = Literal["padding", "block_shuffle", "worker_order", "replacement", "fresh_epochs"]
Selector = int | str | Callable[[Any], object] | None
PARTS = ("features", "labels", "noise", "lengths", "offsets")
# The tests of chance need this many.
_FEWEST_SAMPLES = 100


@dataclass(frozen=True)
class Options:
    """`check` describes each of these."""

    allow: tuple[Design, ...] = ()
    before_epoch: Callable[[Any, int], object] | None = None
    keys: Mapping[str, Selector] = field(default_factory=dict)
    max_samples: int | None = None
    processes: bool = False

    def __post_init__(self) -> None:
        for design in self.allow:
            one_of("allow", design, get_args(Design))
        for part in self.keys:
            one_of("keys", part, PARTS)
        if not (self.before_epoch is None or callable(self.before_epoch)):
            raise ArgumentError(f"before_epoch={self.before_epoch!r} must be a function of (loader, epoch).")
        if self.max_samples is not None:
            whole_number("max_samples", self.max_samples, _FEWEST_SAMPLES)
        flag("processes", self.processes)
