"""This module describes what can be wrong with the rows that a loader yields."""

from dataclasses import dataclass
from enum import Enum, unique


@unique
class DefectKind(Enum):
    """Each member is a way in which a row or minibatch can be wrong. Its value is the template of its description."""

    WRONG_DTYPE = "the {part} are {found}, not {expected}"
    SQUEEZED_LABELS = "the labels of a minibatch of one row have lost their axis"
    WRONG_SHAPE = "minibatch {step} has features of shape {shape}, not (rows, {columns})"
    WRONG_FEATURES = "row {row} is {found}, not {expected}"
    UNKNOWN_FEATURES = "row {row} is {found}, which is no sample's"
    WRONG_LABEL = "row {row} has the label {found}, not {expected}"
    LABEL_COUNT = "minibatch {step} has {rows} rows but {labels} labels"
    LABEL_OF_OTHER_SAMPLE = "row {row} has the features of sample {features_of} and the label of sample {label_of}"
    DIFFERS_FROM_SOURCE = "the {part} of sample {sample} are not the source's"


@dataclass(init=False)
class Defect:
    """A defect is its kind and the details that the kind's template names."""

    kind: DefectKind
    details: dict[str, object]

    def __init__(self, kind: DefectKind, **details: object) -> None:
        self.kind, self.details = kind, details

    def __str__(self) -> str:
        return self.kind.value.format(**self.details)
