"""One setting of every knob."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, Unpack

Mode = Literal["partial", "drop", "full"]
DTypeName = Literal["float16", "bfloat16", "float32", "float64"]


class CaseChanges(TypedDict, total=False):
    """These are the keyword arguments of `Case.but`, one for each field of `Case`."""

    samples: int
    batch_size: int
    shuffle: bool
    window: int | None
    seed: int
    mode: Mode
    epoch: int
    epoch_size: int | None
    world_size: int
    num_workers: int
    dtype: DTypeName
    device: str
    first_label: int
    sequences: bool


@dataclass(frozen=True)
class Case:
    samples: int
    batch_size: int
    """What the factory is given: rows for each rank as `batch_size`, or over all ranks as `minibatch_size`."""
    shuffle: bool = False
    window: int | None = None
    seed: int = 0
    mode: Mode = "partial"
    """`minibatch_mode`. As `drop_last`, "drop" is True."""
    epoch: int = 0
    """The first epoch that is read."""
    epoch_size: int | None = None
    world_size: int = 1
    num_workers: int = 0
    dtype: DTypeName = "float32"
    device: str = "cpu"
    first_label: int = 0
    """Sample i has the label `first_label + i`."""
    sequences: bool = False
    """Whether there are `samples` sequences, so that the sizes count the samples in those."""

    def but(self, **changes: Unpack[CaseChanges]) -> Self:
        return dataclasses.replace(self, **changes)

    def settings(self) -> dict[str, object]:
        """The fields that are not at their defaults."""
        fields = dataclasses.fields(self)
        return {field.name: value for field in fields if (value := getattr(self, field.name)) != field.default}

    @property
    def complexity(self) -> tuple[int, ...]:
        """Of two failing cases, the one that is less by this is shown."""
        extras = len(self.settings())
        return self.num_workers, self.samples, self.world_size, extras, self.batch_size, self.epoch_size or 0

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"
