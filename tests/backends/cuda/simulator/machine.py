"""Simulated GPUs: queues of work, memory that is really the host's, and a record of every race.

Each operation has a vector clock of those that are certain to come before it. Two that touch the same memory, one of
them writing, must be so ordered. That is judged when they are queued, so it holds whichever schedule runs them.
"""

import bisect
import ctypes
import mmap
import random
import sys
import threading
from collections import Counter, deque

import numpy as np

PAGE = 512


def merged(left, right):
    return {**left, **{queue: count for queue, count in right.items() if count > left.get(queue, 0)}}


class Allocation:
    def __init__(self, size, device):
        self.memory, self.size, self.device = mmap.mmap(-1, size), size, device
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        # For each queue and page, the last operation that read it and the last that wrote it.
        self.reads, self.writes = {}, {}


class Allocations(dict):
    def __init__(self):
        super().__init__()
        self.starts = []

    def add(self, allocation):
        self[allocation.address] = allocation
        bisect.insort(self.starts, allocation.address)
        return allocation.address

    def remove(self, address):
        self.starts.remove(address)
        del self[address]

    def around(self, address):
        index = bisect.bisect(self.starts, address)
        found = self[self.starts[index - 1]] if index else None
        return found if found and address < found.address + found.size else None

    def total(self):
        return sum(allocation.size for allocation in self.values())


class Queue:
    """A CUDA stream."""

    def __init__(self, device):
        self.device, self.clock, self.pending, self.done = device, {}, deque(), 0

    def run_to(self, count):
        while self.done < count:
            before, action = self.pending.popleft()
            self.done += 1
            for queue, needed in before.items():
                queue.run_to(needed)
            action()


class Machine:
    def __init__(self):
        self.thread, self.device_memory, self.pinned_memory = threading.local(), Allocations(), Allocations()
        self.queues, self.events, self.host_knows = {}, {}, {}
        self.reset()

    def reset(self, schedule="late"):
        """Finish all work and forget its order. Tests may change any of the settings here.

        Work runs "eager", "late" or at "random". With "never" it is only counted, which leaves the host's time.
        """
        self.finish()
        self.host_knows, self.events = {}, {event: {} for event in self.events}
        for queue in self.queues.values():
            queue.clock = {}
        for allocation in self.device_memory.values():
            allocation.reads, allocation.writes = {}, {}
        self.schedule, self.random = schedule, random.Random(0)
        self.count, self.capacity, self.driver, self.status = 2, 1 << 34, 13000, 0
        self.races, self.calls, self.host_waits, self.ignored_wait = [], Counter(), 0, None

    @property
    def device(self):
        return getattr(self.thread, "device", 0)

    def queue(self, handle):
        """Handles 0 and 1 are the current GPU's default stream."""
        key = handle if handle > 1 else -1 - self.device
        return self.queues.get(key) or self.queues.setdefault(key, Queue(self.device))

    def enqueue(self, queue, action, reads=(), writes=()):
        """`reads` and `writes` are pairs of an address and a size."""
        before, count = merged(queue.clock, self.host_knows), queue.done + len(queue.pending) + 1
        for is_write, spans in enumerate((reads, writes)):
            for address, size in spans:
                if size and (allocation := self.device_memory.around(address)):
                    self._touch(allocation, address - allocation.address, size, is_write, queue, before, count)
        queue.pending.append((before, action))
        queue.clock = {**before, queue: count}
        if self.schedule == "eager":
            queue.run_to(count)
        elif self.schedule == "random":
            other = self.random.choice(list(self.queues.values())[-4:])
            other.run_to(other.done + min(len(other.pending), self.random.randrange(3)))

    def _touch(self, allocation, offset, size, is_write, queue, before, count):
        pages = slice(offset // PAGE, -(-(offset + size) // PAGE))
        for history in (allocation.writes, allocation.reads)[: 1 + is_write]:
            if any(other is not queue and last[pages].max() > before.get(other, 0) for other, last in history.items()):
                self.races.append("two streams use one piece of memory in no certain order")
        if allocation.device != queue.device:
            self.races.append("memory is used on another GPU")
        own = allocation.writes if is_write else allocation.reads
        if queue not in own:
            own[queue] = np.zeros(-(-allocation.size // PAGE), np.int32)
        own[queue][pages] = count

    def is_ignored(self):
        """Whether this wait comes from the line that a test has taken out."""
        frame = sys._getframe(1) if self.ignored_wait else None
        while frame and (frame.f_code.co_filename, frame.f_lineno) != self.ignored_wait:
            frame = frame.f_back
        return frame is not None

    def wait_for(self, clock):
        self.host_waits += 1
        self.learn(clock)

    def learn(self, clock):
        for queue, count in clock.items():
            queue.run_to(count)
        self.host_knows = merged(self.host_knows, clock)

    def finish(self, device=None):
        for queue in list(self.queues.values()):
            if device in (None, queue.device):
                self.learn(queue.clock)
