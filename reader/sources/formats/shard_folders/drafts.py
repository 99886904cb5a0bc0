"""Writes a folder under a temporary name, and renames it once it is complete."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reader.errors import ArgumentError, DataError
from reader.sources.formats.shard_folders import manifest

_OWN_FILE = re.compile(rf"{re.escape(manifest.NAME)}|shard-\d{{5,}}\.npy")
_DRAFT = re.compile(r".*\.partial-[0-9a-f]{8}", re.DOTALL)


@contextmanager
def drafting(target: Path, overwrite: bool) -> Iterator[Path]:
    """A folder to fill, which becomes `target` unless there is an error."""
    refuse_to_replace(target, overwrite)
    # Some folders cannot be swapped for another, and an empty one may have been given its owner and mode.
    stays = target.exists() and (
        not (target / manifest.NAME).exists() or os.path.ismount(target) or target == Path.cwd()
    )
    draft = (target if stays else target.parent) / f"{target.name}.partial-{secrets.token_hex(4)}"
    try:
        draft.mkdir(parents=True)
        yield draft
        sync(draft)
        refuse_to_replace(target, overwrite)
        (_move_into if stays else _swap)(draft, target)
    except OSError as error:
        if error.filename is not None and not Path(os.fsdecode(error.filename)).is_relative_to(target.parent):
            raise  # The source's own.
        raise DataError(f"{target} was not written: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def refuse_to_replace(target: Path, overwrite: bool) -> None:
    try:
        names = [name for name in os.listdir(target) if not _DRAFT.fullmatch(name)]
    except FileNotFoundError:
        return
    except OSError as error:
        raise ArgumentError(f"{target}: {error.strerror}. Give another folder.") from error
    if not all(map(_OWN_FILE.fullmatch, names)):
        raise ArgumentError(f"{target} exists, and holds more than converted data. Give another folder.")
    if names and not overwrite:
        raise ArgumentError(f"{target} exists. Give another folder, or pass overwrite=True (--overwrite).")


def _move_into(draft: Path, target: Path) -> None:
    """Move the files into an existing folder. Its manifest is removed first and added last, so it never half opens."""
    for old in [target / manifest.NAME, *target.glob("shard-*.npy")]:
        old.unlink(missing_ok=True)
    for shard in list(draft.glob("*.npy")):
        shard.rename(target / shard.name)
    sync(target)
    (draft / manifest.NAME).rename(target / manifest.NAME)
    sync(target)


def _swap(draft: Path, target: Path) -> None:
    old = draft.with_name(f"{draft.name}-old")
    try:
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
    sync(target.parent)
    shutil.rmtree(old, ignore_errors=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
