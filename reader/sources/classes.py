"""Class names for labels that are their own ids."""

from collections.abc import Sequence
from typing import Any


class NumberedClasses(Sequence[str]):
    """The list ["0", "1", ...], which takes no memory however large the largest label is."""

    def __init__(self, count: int) -> None:
        self._ids = range(count)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        return list(map(str, self._ids[index])) if isinstance(index, slice) else str(self._ids[index])

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NumberedClasses):
            return self._ids == other._ids
        return isinstance(other, list | tuple) and len(other) == len(self) and list(other) == list(self)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"['0', '1', ..., {self[-1]!r}]"
