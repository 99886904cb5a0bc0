"""This module looks for a smaller case that fails in the same way."""

from collections.abc import Callable
from typing import Any

from reader.testing.harness.case import Case

_SIZES = ("num_workers", "world_size", "samples", "batch_size", "epoch_size", "window", "files", "epoch")
_TRIED_IN_TURN = 4
# Smaller minibatches of large data would only make the case slow.
_MOST_STEPS = 30


def shrink(case: Case, fails: Callable[[Case], bool]) -> None:
    """Call `fails` on ever simpler cases, one field at a time. That takes a few dozen calls."""
    plain = Case(case.samples, case.batch_size)

    def take(name: str, value: Any) -> bool:
        nonlocal case
        changed = case.but(**{name: value})
        is_quick = name != "batch_size" or changed.samples <= _MOST_STEPS * changed.batch_size
        if is_taken := is_quick and fails(changed):
            case = changed
        return is_taken

    # Twice, since a smaller size in one field can make room in another.
    for _ in range(2):
        for name in [name for name in case.settings() if name not in ("samples", "batch_size")]:
            take(name, getattr(plain, name))
        for name in _SIZES:
            high = getattr(case, name) or 0
            # Remainders make small sizes fail here and there. Above those, a size mostly fails from some limit on.
            if not any(take(name, value) for value in range(1, min(high, _TRIED_IN_TURN + 1))):
                low = _TRIED_IN_TURN
                while low + 1 < high:
                    middle = (low + high) // 2
                    low, high = (low, middle) if take(name, middle) else (middle, high)
