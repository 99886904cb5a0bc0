"""The classes of a folder's subfolders."""

from collections.abc import Collection, Sequence
from pathlib import Path

from reader.errors import DataError
from reader.sources.formats.pictures.class_names import ClassIds, whole_value
from reader.sources.labels.classes import NumberedClasses
from reader.sources.labels.spelling import normalized, refuse_near_duplicates
from reader.support.arguments import suggest

# The same as for a table's labels.
_LARGEST_ID = 2**53


def own_classes(root: Path, folders: Collection[str]) -> Sequence[str]:
    """Numbered folders are their own ids, and others are sorted by name."""
    names = sorted(set(map(normalized, folders)))
    values = {name: value for name in names if (value := whole_value(name)) is not None}
    if len(values) < len(names):
        refuse_near_duplicates(names, lambda name: str(root / name))
        if 4 * len(values) >= 3 * len(names) and any(values.get(name, i) != i for i, name in enumerate(names)):
            stray = next(name for name in names if name not in values)
            raise DataError(
                f"{root / stray}: the other folders are numbered, and this one would cost them their numbers as ids. "
                "Move it away, or list all folders in classes=[...]."
            )
        return names
    _refuse_two_spellings(root, names, listed=())
    if set(values.values()) == {-1, 1}:
        return ["-1", "1"]
    for name, value in values.items():
        if not 0 <= value < _LARGEST_ID:
            raise DataError(
                f"{root / name}: numbered folders are their own ids, and this is no class id. "
                "List the folders in classes=[...], or map them to ids with classes={name: id}."
            )
    return NumberedClasses(max(values.values()) + 1)


def folder_ids(root: Path, folders: Collection[str], classes: Sequence[str]) -> dict[str, int]:
    """The id of each folder, which must be among the classes."""
    known, ids = ClassIds(classes), {}
    for name in sorted(folders):
        if (found := known.of_folder(name)) is None:
            counted = isinstance(classes, NumberedClasses)
            hint = f"classes= has the numbers 0 to {len(classes) - 1}." if counted else suggest(name, classes)
            raise DataError(f"{root / name}: this folder is none of the classes given. {hint}")
        ids[name] = found
    listed = {normalized(name) for name in folders if known.of_name(name) is not None}
    _refuse_two_spellings(root, sorted(set(map(normalized, folders))), listed)
    return ids


def _refuse_two_spellings(root: Path, names: Sequence[str], listed: Collection[str]) -> None:
    seen: dict[int, str] = {}
    for name in names:
        other = name if (value := whole_value(name)) is None else seen.setdefault(value, name)
        if other != name and not (name in listed and other in listed):
            raise DataError(
                f"{root}: the folders {other!r} and {name!r} spell one number. List both in classes=[...] if they "
                f"are two classes, or give them one id, as in classes={{{other!r}: 0, {name!r}: 0, ...}}."
            )
