"""Everything that the commands guess. A guess needs a name or a type that leaves little doubt."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from reader.sources.formats.binary import StoredArray
from reader.sources.formats.tables.columns import Heading
from reader.support.dtypes import Array

MOST_CLASSES = 1000
_DATE_OR_TIME = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?)?([T ].*)?|\d\d?[-/.]\w{1,3}[-/.]\d{2,4}( .*)?|\d\d?:\d\d.*")
_FEATURES_WORD = re.compile(r"(?<![a-z])(images?|features|inputs|data|x)(?![a-z])", re.IGNORECASE)
_LABELS_WORDS = ("labels", "label", "targets", "target", "y", "Y")


def named_label(heading: Heading) -> int | None:
    """The one column that the file marks as classes, or names as a label."""
    names = [name.lower() for name in heading.names or ()]
    ends = [column for column in range(len(names)) if column not in heading.row_numbers]
    # Elsewhere, "class" is as likely a ticket's class, and "y" a coordinate.
    weak = ("class",) if "x" in names and len(ends) > 2 else ("class", "y")
    found = (
        list(heading.class_names)
        or [column for column, name in enumerate(names) if name in ("label", "labels", "target")]
        or [column for column in ends[:1] + ends[1:][-1:] if names[column] in weak]
    )
    return found[0] if len(found) == 1 else None


def typed_label(heading: Heading) -> int | None:
    """The last column, if it is the only one of text and its cells repeat."""
    *others, last = (column for column in range(heading.width) if column not in heading.row_numbers)
    alone = all(heading.numeric[column] for column in others) and not heading.numeric[last]
    return last if alone and last not in heading.free_text else None


def are_classes(values: Array) -> bool:
    """Whether these are a few whole numbers that repeat."""
    distinct = np.unique(values)
    few = len(distinct) <= min(MOST_CLASSES, max(10, len(values) // 4))
    return values.ndim == 1 and few and bool((distinct == np.floor(distinct)).all())


def why_no_categories(names: Sequence[str]) -> str | None:
    """What speaks against giving each of a column's different cells a class or a feature."""
    if len(names) > MOST_CLASSES:
        return f"it has over {MOST_CLASSES} different values"
    return "it holds dates or times" if names and all(map(_DATE_OR_TIME.fullmatch, names)) else None


def label_names(name: str) -> set[str]:
    """What the labels of a file or array of this name may be called: `y_train` for `x_train`, and never `y_test`."""
    name = name.replace("idx3", "idx1")
    found = _FEATURES_WORD.finditer(name)
    return {name[: match.start()] + word + name[match.end() :] for match in found for word in _LABELS_WORDS}


def archive_streams(arrays: Mapping[str, StoredArray]) -> dict[str, str]:
    """An archive's only array, its only pair, or its pair for training. Nothing where there is doubt."""
    pairs = [(x, y) for x in arrays for y in label_names(x) if y in arrays]
    if set(arrays) == {"arr_0", "arr_1"}:
        x, y = sorted(arrays, key=lambda key: -len(arrays[key].shape))
        pairs = [(x, y)] * (len(arrays[x].shape) > len(arrays[y].shape) == 1 and arrays[y].dtype.kind in "iub")
    pairs = pairs if len(pairs) == 1 else [(x, y) for x, y in pairs if "train" in x.lower()]
    if len(pairs) == 1 and len({arrays[key].shape[:1] for key in pairs[0]}) == 1:
        return dict(zip(("features", "labels"), pairs[0]))
    return {"features": next(iter(arrays))} if len(arrays) == 1 else {}
