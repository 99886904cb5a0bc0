"""This module defines `Case`, which holds the settings of one run of a loader."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, Unpack

Mode = Literal["partial", "drop", "full"]
Split = Literal["train", "validation"]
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
    files: int | None
    duplicates: bool
    split: Split | None
    start_method: str | None


@dataclass(frozen=True)
class Case:
    """A case holds the settings of one run of a loader.

    Parameters
    ----------
    samples : int
        The number of samples in the data.
    batch_size : int
        The rows on each rank if the factory takes `batch_size`, or over all ranks if it takes `minibatch_size`.
    shuffle : bool, default False
        Whether the loader is asked to shuffle.
    window : int, optional
        The number of consecutive samples that are shuffled together. By default all of them are.
    seed : int, default 0
        The loader's seed.
    mode : {"partial", "drop", "full"}, default "partial"
        The factory's `minibatch_mode`. Its `drop_last` is True for "drop".
    epoch : int, default 0
        The first epoch that is read.
    epoch_size : int, optional
        The number of samples in an epoch. By default an epoch is one pass over the data.
    world_size : int, default 1
        The number of ranks.
    num_workers : int, default 0
        The number of workers on each rank.
    dtype : {"float16", "bfloat16", "float32", "float64"}, default "float32"
        The dtype that the features should have.
    device : str, default "cpu"
        The device that the loader is asked to use.
    first_label : int, default 0
        The label of sample 0. Sample i has the label ``first_label + i``.
    sequences : bool, default False
        Whether the data is `samples` sequences.
    files : int, optional
        The number of files that the rows are split into. By default 12, or one for each row if that is fewer.
    duplicates : bool, default False
        Whether every other row has the features and the text of row 0. Labels still differ.
    split : {"train", "validation"}, optional
        The part of the data that the loader is asked for. By default all of it.
    start_method : {"fork", "spawn"}, optional
        How the loader is asked to start its workers. By default as it likes.

    Examples
    --------
    >>> from reader.testing import Case
    >>> Case(10, 4).but(shuffle=True)
    Case(samples=10, batch_size=4, shuffle=True)
    """

    samples: int
    batch_size: int
    shuffle: bool = False
    window: int | None = None
    seed: int = 0
    mode: Mode = "partial"
    epoch: int = 0
    epoch_size: int | None = None
    world_size: int = 1
    num_workers: int = 0
    dtype: DTypeName = "float32"
    device: str = "cpu"
    first_label: int = 0
    sequences: bool = False
    files: int | None = None
    duplicates: bool = False
    split: Split | None = None
    start_method: str | None = None

    def but(self, **changes: Unpack[CaseChanges]) -> Self:
        """Return a copy of this case with some fields changed."""
        return dataclasses.replace(self, **changes)

    def settings(self) -> dict[str, object]:
        """Return the fields that differ from their defaults."""
        fields = dataclasses.fields(self)
        return {field.name: value for field in fields if (value := getattr(self, field.name)) != field.default}

    @property
    def file_count(self) -> int:
        """Return the number of files. Twelve divide evenly among most numbers of ranks and workers."""
        return min(self.files or 12, self.samples)

    @property
    def complexity(self) -> tuple[int, ...]:
        """Return a sort key. Of two failing cases, the one with the smaller key is reported."""
        extras = len(self.settings())
        return self.num_workers, self.samples, self.world_size, extras, self.batch_size, self.epoch_size or 0

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{name}={value!r}' for name, value in self.settings().items())})"
