"""What runs in a worker process."""

import fcntl
import gc
import os
import pickle
import queue
import signal
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from reader.execution import messages, shared_memory
from reader.execution.messages import Outcome

# A result waits no longer than this for the others of its message.
_LONGEST_HELD_S = 0.005
GRACE_S = 1.0
"""How long a worker that is told to stop may go on with the item in hand."""
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Command(NamedTuple):
    """From the parent. Requests are numbered from 0 as they come, and those before `first_wanted` are not run."""

    requests: list[Any]
    first_wanted: int
    reusable: list[int]
    inherited: list[int]


class Reply(NamedTuple):
    """To the parent. A descriptor for each of `new_segments` follows it."""

    outcomes: list[Outcome | None]
    new_segments: list[int]
    dropped_segments: list[int]
    seconds: float


def main(
    connection: Connection, task: Callable[[Any], Any], setup: Callable[[int], None] | None, worker: int, forked: bool
) -> None:
    """Serve requests until the parent closes the connection, or ends."""
    # Ctrl-C reaches every process of the terminal, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # Collecting would write to every inherited object, and so copy its page.
    if forked:
        _reopen_files()
    _use_one_thread()
    server = _Server(connection, task, worker)
    try:
        if setup:
            setup(worker)
    except Exception as error:
        server.fail_with(error)
    with suppress(BrokenPipeError, ConnectionResetError):
        server.run()


def _reopen_files() -> None:
    """Give each inherited read-only file a position of its own. A fork shares it, so seeks would cross."""
    for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with suppress(OSError):
            file = int(name)
            if stat.S_ISREG(os.fstat(file).st_mode) and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                own = os.open(f"/proc/self/fd/{name}", os.O_RDONLY)
                os.lseek(own, os.lseek(file, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, file, os.get_inheritable(file))
                os.close(own)


def _use_one_thread() -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # For the libraries that are still to be loaded.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threadpool_limits(1)


class _Server:
    def __init__(self, connection: Connection, task: Callable[[Any], Any], worker: int) -> None:
        self._connection, self._task, self._worker = connection, task, worker
        self._memory, self._commands = shared_memory.WorkerMemory(), queue.SimpleQueue[bytes | None]()
        self._backlog: deque[list[Any]] = deque()
        self._next = self._first_wanted = 0
        self._stopping = False
        shared_memory.use_in_this_worker(self._memory)
        threading.Thread(target=self._listen, name="reader-listener", daemon=True).start()

    def fail_with(self, error: Exception) -> None:
        """Answer every request with this error."""

        def fail(_request: object) -> None:
            raise error

        self._task = fail

    def _listen(self) -> None:
        """On a thread, so that the parent never waits to send, and its end is noticed even if the task hangs."""
        with suppress(EOFError, OSError):
            while content := self._connection.recv_bytes():
                self._commands.put(content)
        self._stopping = True
        self._commands.put(None)
        time.sleep(GRACE_S)
        os._exit(0)

    def run(self) -> None:
        while self._take_commands(wait=not self._backlog):
            if self._backlog:
                self._answer_group(self._backlog.popleft())

    def _answer_group(self, requests: list[Any]) -> None:
        outcomes, began = list[Outcome | None](), time.perf_counter()
        for request in requests:
            outcomes.append(self._answer(request))
            if self._stopping or time.perf_counter() - began > _LONGEST_HELD_S:
                break
        if rest := requests[len(outcomes) :]:
            self._backlog.appendleft(rest)
        self._reply(outcomes, time.perf_counter() - began)

    def _take_commands(self, *, wait: bool) -> bool:
        while wait or not self._commands.empty():
            if (content := self._commands.get()) is None:
                return False
            requests, self._first_wanted, reusable, inherited = pickle.loads(content)
            self._backlog += [requests] * bool(requests)
            for number in reusable:
                self._memory.take_back(number)
            for number in inherited:
                self._memory.drop(number)
            wait = False
        return not self._stopping

    def _answer(self, request: Any) -> Outcome | None:
        self._next += 1
        if self._next <= self._first_wanted:
            return None
        try:
            return messages.packed(self._task(request), self._memory)
        except Exception as error:
            return messages.packed_error(error, self._worker)

    def _reply(self, outcomes: list[Outcome | None], seconds: float) -> None:
        memory = self._memory
        files, dropped, memory.new_files, memory.dropped = memory.new_files, memory.dropped, [], []
        self._connection.send_bytes(pickle.dumps(Reply(outcomes, [number for number, _ in files], dropped, seconds)))
        for _, file in files:
            reduction.send_handle(self._connection, file, 0)
            os.close(file)
