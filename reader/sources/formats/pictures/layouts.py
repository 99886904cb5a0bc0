"""Folders that divide a data set into splits, or into images and their annotations, and so are no classes."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from reader.errors import DataError
from reader.sources.labels.spelling import normalized

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "tst"), "test"),
    **dict.fromkeys(("unlabeled", "unlabelled"), "unlabeled"),
}
_IMAGES = {"images", "image", "imgs", "img", "jpegimages", "leftimg"}
_ANNOTATIONS = {
    *("labels", "label", "masks", "mask", "annotations", "annotation", "ann", "anns", "gt", "groundtruth", "gtfine"),
    *("segmentation", "segmentations", "segmentationclass", "segmentationobject", "trimaps"),
}
_FILLERS = {"set", "sets", "data", "dataset", "split", "dir", "folder"}


def _parsed(folder: str) -> tuple[str | None, str]:
    """The split that a name holds, and its other letters: `seg_train2017` is the split `train` of `seg`."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", normalized(folder)).lower()
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=\w\w\w)(data|set|images)\b", r" \1", spaced))
    splits = [_SPLITS[word] for word in words if word in _SPLITS]
    return next(iter(splits), None), "".join(word for word in words if word not in _SPLITS and word not in _FILLERS)


def _is_annotation(letters: str) -> bool:
    return letters in _ANNOTATIONS or any(word in letters for word in ("masks", "labels", "annotations"))


def is_split(folder: str) -> bool:
    """Whether a name says no more than a split, as `val2017` and `train_images` do and `train_station` does not."""
    split, rest = _parsed(folder)
    return split is not None and (not rest or rest in _IMAGES or rest in _ANNOTATIONS)


def refuse_annotations(root: Path, filled: Collection[str]) -> None:
    """Raise if the subfolders that hold pictures are one of images and one of masks."""
    images = [name for name in sorted(filled) if _parsed(name)[1] in _IMAGES]
    masks = [name for name in sorted(filled) if _is_annotation(_parsed(name)[1])]
    if images and masks:
        raise DataError(f"{root / masks[0]} holds annotations, which would be read as images. Open {root / images[0]}.")


def refuse_layout(root: Path, folders: Collection[str], inner: Mapping[str, Collection[str]]) -> None:
    """Raise if `folders` are no classes. `inner` has, for each with images, where they lie in it; "" is at its top."""
    parsed = {name: _parsed(name) for name in sorted(folders)}
    images = [name for name, (_, rest) in parsed.items() if rest in _IMAGES]
    annotations = [name for name, (_, rest) in parsed.items() if _is_annotation(rest)]
    splits_of: dict[str, set[str]] = {}
    for name, (split, rest) in parsed.items():
        if split:
            splits_of.setdefault("" if is_split(name) else rest, set()).add(split)
    # One folder named `train` may hold trains, unless it is alone or has its neighbours' names inside.
    found = [
        name
        for name, (split, rest) in parsed.items()
        if (split and len(splits_of["" if is_split(name) else rest]) > 1)
        or (is_split(name) and any(below in parsed and below != name for below in inner.get(name, ())))
    ]
    parts = [name for name in inner if is_split(name) or name in images]
    if images and annotations:
        found += images + annotations
    elif not found and parts and all(name in parts or name in annotations for name in inner):
        found = list(inner)
    elif not found and len(inner) == 1:  # As an archive unpacks: one folder around those of the classes.
        found = [name for name, below in inner.items() if "" not in below and (len(below) > 1 or is_split(min(below)))]
    if found:
        best = min(found, key=lambda name: (name not in inner, name in annotations, parsed[name][0] != "train"))
        tasks = ", with sources.boxes or sources.masks for its annotations" * bool(annotations)
        raise DataError(
            f"{root}: the folders {sorted(set(found))} look like parts of a data set, and not like its classes. "
            f"Open {root / best}{tasks}. If they are classes, list all folders in classes=[...]."
        )
