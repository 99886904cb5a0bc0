"""The options that say how to open a FILE."""

import ast
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from reader.errors import ArgumentError

Label = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A table's label: an index, a name, first, last or none. Needed unless clear."),
]
LabelType = Annotated[str | None, Option(help="category or regression. By default guessed.")]
Labels = Annotated[Path | None, Option(help="The labels of IDX or .npy features, if they are not beside them.")]
Further = Annotated[
    list[str] | None,
    Option(
        "--option",
        "-o",
        metavar="NAME=VALUE",
        help="An argument of the source, such as encoding=utf-16. May be repeated.",
    ),
]


def collect(
    label: str | None, label_type: str | None, labels: Path | None, further: list[str] | None
) -> dict[str, Any]:
    """Return the options as keyword arguments of a source."""
    given: dict[str, Any] = {"label_type": label_type} if label_type else {}
    if label is not None:
        words = {"first": 0, "last": -1, "none": None}
        given["label"] = int(label) if re.fullmatch("-?[0-9]{1,18}", label) else words.get(label, label)
    if labels:
        given["labels"] = str(labels)
    for item in further or ():
        name, equals, text = item.partition("=")
        if not equals:
            raise ArgumentError(f"--option {item} must have the form NAME=VALUE.")
        try:
            given[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            given[name] = text
    return given
