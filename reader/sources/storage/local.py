"""The interface for reading a converted folder's files, and its implementation for a local disk."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeAlias

from reader.errors import DataError
from reader.support.machine import cores

MANIFEST = "manifest.json"
"""The file that describes a folder. A location may name it in place of the folder."""
Runs: TypeAlias = Sequence[tuple[int, memoryview]]
"""Where each starts in the file, and the bytes to fill."""


class Missing(DataError):
    """There is no such file."""


class Storage(Protocol):
    threads: int
    """How many calls to keep in flight."""
    call_bytes: int
    """One call takes runs of a file until it has this much."""

    def place(self, name: str) -> str:
        """Name a file for messages, with no credentials."""

    def whole(self, name: str) -> bytes: ...

    def read(self, name: str, size: int, runs: Runs) -> Iterator[None]:
        """Fill `runs` from a file of `size` bytes. Yields after each run, while it is still in the CPU cache."""


def check_size(place: str, found: int, size: int) -> None:
    if found != size:
        raise DataError(f"{place} has {found} bytes, but the manifest says {size}. Copy or convert it again.")


class Disk:
    """A local folder. Files are read, since a mapping counts as memory in use and crashes on a disk error."""

    threads, call_bytes = min(max(cores(), 2), 16), 1 << 22

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def place(self, name: str) -> str:
        return f"{self.folder}{os.sep}{name}"

    @contextmanager
    def opened(self, name: str, size: int | None) -> Iterator[int]:
        place = self.place(name)
        try:
            descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if size is not None:
                    check_size(place, os.fstat(descriptor).st_size, size)
                yield descriptor
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise Missing(f"{place} is missing.") from error
        except OSError as error:
            raise DataError(f"{place}: {error.strerror or error}.") from error

    def whole(self, name: str) -> bytes:
        with self.opened(name, None) as descriptor, open(descriptor, "rb", closefd=False) as file:
            return file.read()

    def read(self, name: str, size: int, runs: Runs) -> Iterator[None]:
        with self.opened(name, size) as descriptor:
            if hasattr(os, "posix_fadvise"):
                # The disk then works on all of them at once, and on nothing beyond them.
                for start, out in runs:
                    os.posix_fadvise(descriptor, start, len(out), os.POSIX_FADV_WILLNEED)
            for start, out in runs:
                while out:
                    count = os.preadv(descriptor, [out], start)
                    if not count:
                        check_size(self.place(name), start, size)
                    start, out = start + count, out[count:]
                yield
