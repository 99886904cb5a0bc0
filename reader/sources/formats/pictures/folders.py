"""The image files under a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from reader.errors import DataError
from reader.sources.formats.pictures.decoding import is_image

# Archivers, file systems and file servers leave these behind. The last holds thumbnails.
_LITTER = {"__MACOSX", "__pycache__", "lost+found", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
# Pictures that Pillow reads only with a plugin, or not at all.
_OTHER_PICTURES = {".heic", ".heif", ".avif", ".jxl", ".exr", ".dcm"}


class Tree(NamedTuple):
    images: list[str]
    owners: list[str]
    """For each image that lies in a subfolder, which."""
    inner: dict[str, set[str]]
    """For each subfolder with images, its own subfolders that hold them, and "" if some lie at its top."""
    skipped: int


def walk(root: Path) -> Tree:
    images, owners, below, skipped = list[str](), list[str](), dict[str, set[str]](), 0
    for folder, inner, names in os.walk(root, onerror=_unlisted, followlinks=True):
        if inner:  # A link may lead back to where it is.
            above = {os.path.realpath(parent) for parent in (Path(folder), *Path(folder).parents)}
            inner[:] = sorted(n for n in inner if _is_content(n) and os.path.realpath(Path(folder, n)) not in above)
        prefix = os.path.join(folder, "")
        found = [name for name in sorted(names) if is_image(prefix, name)]
        if len(found) < len(names):
            _refuse_lost_pictures(prefix, names, found)
        images += [prefix + name for name in found]
        skipped += len(names) - len(found)
        if found and (parts := Path(folder).relative_to(root).parts):
            owners += parts[:1] * len(found)
            below.setdefault(parts[0], set()).add("".join(parts[1:2]))
    return Tree(images, owners, below, skipped)


def subfolders(root: Path) -> list[str]:
    return [entry.name for entry in root.iterdir() if _is_content(entry.name) and entry.is_dir()]


def _is_content(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _LITTER


def _unlisted(error: OSError) -> None:
    raise DataError(f"{error.filename} cannot be listed: {error.strerror}. Its images would be missed.") from error


def _refuse_lost_pictures(prefix: str, names: list[str], found: list[str]) -> None:
    """Raise for an image that Pillow cannot read, unless a converted copy of the same name lies beside it."""
    stems = {os.path.splitext(name)[0] for name in found}
    for name in sorted(names):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in _OTHER_PICTURES and stem not in stems and not name.startswith("."):
            raise DataError(f"{prefix}{name} is a picture that Pillow cannot read. Convert it to PNG, or remove it.")
