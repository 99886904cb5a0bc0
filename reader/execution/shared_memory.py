"""Memory that a worker process fills and its parent serves, with no copy between them.

A segment is a file with no name, so it takes no room in /dev/shm, and the system frees it however its users end.
"""

import itertools
import math
import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

from reader.support.dtypes import Array, DType

SMALLEST_SHARED = 1 << 16
"""Fewer bytes than this are quicker to copy, and holding them must not keep a large segment alive."""
# Each mapping keeps a file descriptor open. A consumer that holds more minibatches than this is given copies.
_MOST_LENT = 64
_MOST_SPARE = 16
_SLACK = 1.125

_forks = 0
_starting_worker = False


def _note_fork() -> None:
    global _forks
    _forks += not _starting_worker


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork)


def start_worker(process: Any) -> None:
    """Start a process of ours. Unlike a user's fork, it does not keep the minibatches that it inherits."""
    global _starting_worker
    _starting_worker = True
    try:
        process.start()
    finally:
        _starting_worker = False


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("minibatch-reader")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class _Segment:
    def __init__(self, number: int, memory: mmap.mmap) -> None:
        self.number, self.memory, self.lent = number, memory, False
        self.address = np.frombuffer(memory, np.uint8).ctypes.data
        self.view: weakref.ref[Array] | None = None

    @property
    def is_free(self) -> bool:
        return not self.lent and (self.view is None or self.view() is None)


class WorkerMemory:
    """A worker's segments. One is reused once the parent has given it back, and the worker has no view of it."""

    def __init__(self) -> None:
        self._segments: dict[int, _Segment] = {}
        self._numbers = itertools.count()
        self.new_files: list[tuple[int, int]] = []
        """The numbers and descriptors that the parent has yet to be sent."""
        self.dropped: list[int] = []

    def allocate(self, size: int) -> Array:
        """That many bytes."""
        free = sorted((s for s in self._segments.values() if s.is_free), key=lambda segment: len(segment.memory))
        segment = next((segment for segment in free if size <= len(segment.memory) <= 4 * size), None)
        if segment is None:
            for unsuited in free[: max(0, len(free) - _MOST_SPARE)]:
                self.drop(unsuited.number)
            segment = self._create(int(size * _SLACK))
        view = np.frombuffer(segment.memory, np.uint8, size)
        segment.view = weakref.ref(view)
        return view

    def _create(self, size: int) -> _Segment:
        file, number = _nameless_file(), next(self._numbers)
        os.ftruncate(file, size)
        self.new_files.append((number, file))
        segment = self._segments[number] = _Segment(number, mmap.mmap(file, size))
        return segment

    def lend(self, content: memoryview) -> tuple[int, int, int]:
        """The segment, offset and size of these bytes, which are copied unless they lie in one already."""
        data = np.frombuffer(content, np.uint8)
        segment = self._holding(data)
        # A second array in one segment could be given back while the first is still held.
        if segment is None or segment.lent:
            copy = self.allocate(len(data))
            copy[:], data = data, copy
            segment = self._holding(data)
        assert segment is not None
        segment.lent = True
        return segment.number, data.ctypes.data - segment.address, len(data)

    def _holding(self, data: Array) -> _Segment | None:
        address = data.ctypes.data
        return next((s for s in self._segments.values() if 0 <= address - s.address < len(s.memory)), None)

    def take_back(self, number: int) -> None:
        self._segments[number].lent = False

    def drop(self, number: int) -> None:
        del self._segments[number]
        self.dropped.append(number)


class ParentMemory:
    """The parent's mappings of one worker's segments."""

    def __init__(self) -> None:
        self._mappings: dict[int, mmap.mmap] = {}
        # Polled, since a finaliser in Python would swallow a Ctrl-C that landed in it.
        self._lent: list[tuple[weakref.ref[Array], int, int]] = []
        self._returned: list[int] = []

    def add(self, number: int, file: int) -> None:
        try:
            self._mappings[number] = mmap.mmap(file, 0)
        finally:
            os.close(file)

    def drop(self, number: int) -> None:
        self._mappings.pop(number, None)

    def borrow(self, number: int, offset: int, size: int) -> Array:
        """The bytes. Every view of them, in any framework, keeps this array alive, so it dies with the last one."""
        view = np.frombuffer(self._mappings[number], np.uint8, size, offset)
        if len(self._lent) >= _MOST_LENT:
            self.give_back(number)
            return view.copy()
        self._lent.append((weakref.ref(view), number, _forks))
        return view

    def give_back(self, number: int) -> None:
        self._returned.append(number)

    def collect(self) -> tuple[list[int], list[int]]:
        """The segments that the worker may reuse, and those that it must drop, since a forked child may view them."""
        reusable, inherited, lent = self._returned, list[int](), []
        for entry in self._lent:
            view, number, forks = entry
            if view() is not None:
                lent.append(entry)
            else:
                (reusable if forks == _forks else inherited).append(number)
        self._lent, self._returned = lent, []
        return reusable, inherited


_in_worker: list[WorkerMemory] = []


def use_in_this_worker(memory: WorkerMemory) -> None:
    """Have `empty` allocate from it."""
    _in_worker[:] = [memory]


def is_shared(size: int) -> bool:
    """Whether `empty` would put so many bytes into shared memory."""
    return size >= SMALLEST_SHARED and bool(_in_worker)


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """As `numpy.empty`. In a worker process a large array is made where the parent can see it."""
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or not is_shared(size):
        return np.empty(shape, dtype)
    return _in_worker[0].allocate(size).view(dtype).reshape(shape)
