"""Checks that tables which are used together have the same columns in the same order."""

from collections.abc import Sequence

from reader.errors import ArgumentError


class Unnamed(str):
    """A feature name made from a column number, for a table with no header."""


def _first_difference(names: Sequence[str], others: Sequence[str]) -> tuple[int, str, str] | None:
    if names == others:
        return None
    pairs = ((index, *pair) for index, pair in enumerate(zip(names, others)) if pair[0] != pair[1])
    return next((pair for pair in pairs if Unnamed not in map(type, pair)), None)


def shared_feature_names(parts: list[Sequence[str]]) -> Sequence[str]:
    """The feature names of sources that are joined. Those that have names must agree."""
    shared = max(parts, key=lambda names: (bool(names) and type(names[-1]) is not Unnamed, len(names)))
    for names in parts:
        if difference := _first_difference(shared, names):
            raise ArgumentError(
                "These tables cannot be joined: feature {} is {!r} in one and {!r} in another. ".format(*difference)
                + "Open each with features=[...], which also sets the columns' order."
            )
    return shared


def refuse_reordered(names: Sequence[str], others: Sequence[str], place: object) -> None:
    """Raise if a table has the features of the one that it takes its classes from, but in another order."""
    if set(names) == set(others) and (difference := _first_difference(names, others)):
        raise ArgumentError(
            f"{place}: feature {difference[0]} is {difference[1]!r}, but {difference[2]!r} in the table that classes= "
            "or categories= gives. Pass features=[...] in that table's order."
        )
