"""The executor that runs a task in worker processes, which return large arrays through shared memory."""

import multiprocessing
import os
import pickle
import select
import signal
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, Generic

from reader.errors import WorkerError
from reader.execution import messages, shared_memory, worker_process
from reader.execution.base import Request, Result
from reader.execution.messages import Outcome
from reader.execution.worker_process import Command, Reply
from reader.support.forks import PerProcess

# A message costs both sides about 0.1 ms, so quick requests travel in groups that take this long.
_GROUP_S, _GROUP_BYTES, _LARGEST_GROUP = 0.003, 1 << 20, 64
_POLL_MS = 100

_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _close_inherited() -> None:
    """A worker learns of its parent's end by its connection closing, so no other process may keep that open."""
    for connection in list(_connections):
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


class _Worker:
    """The parent's end of one process."""

    def __init__(
        self, context: Any, task: Callable[[Any], Any], setup: Callable[[int], None] | None, number: int
    ) -> None:
        self.number, (self.connection, theirs) = number, context.Pipe()
        _connections.add(self.connection)
        arguments = theirs, task, setup, number, context.get_start_method() == "fork"
        self.process = context.Process(target=worker_process.main, args=arguments, name=f"reader-{number}", daemon=True)
        with theirs:
            shared_memory.start_worker(self.process)
        self.memory, self._poll = shared_memory.ParentMemory(), select.poll()
        self._poll.register(self.connection.fileno(), select.POLLIN)
        self.unsent: list[Any] = []
        self.outcomes: dict[int, Outcome] = {}
        self.submitted = self.answered = self.first_wanted = 0

    def send(self) -> None:
        requests, self.unsent = self.unsent, []
        command = Command(requests, self.first_wanted, *self.memory.collect())
        with suppress(BrokenPipeError, ConnectionResetError):  # Its end is reported when an answer is awaited.
            self.connection.send_bytes(pickle.dumps(command, 5))

    def receive(self, deadline: float | None) -> Reply:
        while not self._poll.poll(_POLL_MS):
            # A process that the task started could keep the connection open.
            if not self.process.is_alive():
                raise self._died()
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError
        try:
            reply: Reply = pickle.loads(self.connection.recv_bytes())
            for number in reply.new_segments:
                self.memory.add(number, reduction.recv_handle(self.connection))
        except (EOFError, ConnectionResetError):
            raise self._died() from None
        for number in reply.dropped_segments:
            self.memory.drop(number)
        for ticket, outcome in enumerate(reply.outcomes, self.answered):
            if outcome and ticket >= self.first_wanted:
                self.outcomes[ticket] = outcome
            elif outcome:
                messages.discard(outcome, self.memory)
        self.answered += len(reply.outcomes)
        return reply

    def cancel(self) -> None:
        for outcome in self.outcomes.values():
            messages.discard(outcome, self.memory)
        self.outcomes.clear()
        self.first_wanted = self.submitted = self.submitted - len(self.unsent)
        self.unsent.clear()
        if self.answered < self.submitted:
            self.send()

    def _died(self) -> WorkerError:
        self.process.join(worker_process.GRACE_S)
        code = self.process.exitcode
        how = f"was killed by {signal.Signals(-code).name}" if code and code < 0 else f"exited with status {code}"
        hint = " The system does that when memory runs out." * (code == -signal.SIGKILL)
        return WorkerError(
            f"Worker process {self.number} (pid {self.process.pid}) {how}.{hint} "
            "Run with num_workers=0 to see what the data set was doing."
        )


def _stop(running: PerProcess[list[_Worker]], patience: float) -> None:
    workers, deadline = running.pop() or [], time.monotonic() + patience
    for worker in workers:
        worker.connection.close()
    try:
        for worker in workers:
            worker.process.join(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            if worker.process.is_alive():
                worker.process.kill()
                worker.process.join()


class ProcessExecutor(Generic[Request, Result]):
    """Deals the requests out in turn, from the worker that `cancel` names on.

    `task` and `setup` are inherited under fork, and pickled otherwise. Each worker calls `setup` with its number.
    """

    def __init__(
        self,
        task: Callable[[Request], Result],
        workers: int,
        *,
        setup: Callable[[int], None] | None = None,
        context: Any = None,
        timeout: float = 0,
        groups: bool = True,
    ) -> None:
        self._task, self._count, self._setup, self._context = task, workers, setup, context
        self._timeout, self._groups = timeout, groups
        self.group = 1
        """How many requests travel together. The caller should keep as many times more of them in flight."""
        self._turn, self._running = 0, PerProcess[list[_Worker]]()
        weakref.finalize(self, _stop, self._running, worker_process.GRACE_S)

    def submit(self, request: Request) -> Callable[[], Result]:
        workers = self._running.get(list)
        try:
            while len(workers) < self._count:
                workers.append(
                    _Worker(self._context or multiprocessing.get_context(), self._task, self._setup, len(workers))
                )
            worker = workers[self._turn % self._count]
            worker.unsent.append(request)
            self._turn, worker.submitted = self._turn + 1, worker.submitted + 1
            if len(worker.unsent) >= self.group:
                worker.send()
        except BaseException:
            _stop(self._running, 0)
            raise
        return partial(self._result, worker, worker.submitted - 1)

    def _result(self, worker: _Worker, ticket: int) -> Result:
        if ticket not in worker.outcomes:
            self._wait(worker, ticket)
        result: Result = messages.unpacked(worker.outcomes.pop(ticket), worker.memory)
        return result

    def _wait(self, worker: _Worker, ticket: int) -> None:
        if worker.connection.closed or ticket < worker.first_wanted:
            raise WorkerError("The worker processes of this loop were stopped, by an error or by a newer loop.")
        deadline = time.monotonic() + self._timeout if self._timeout else None
        try:
            if ticket >= worker.submitted - len(worker.unsent):
                for other in self._running.get(list):
                    other.send()
            while ticket >= worker.answered:
                self._adapt(worker.receive(deadline))
        except BaseException as error:
            # A message may have been cut in two, so none of these connections can be used again.
            _stop(self._running, 0)
            if type(error) is TimeoutError and deadline is not None:
                raise WorkerError(f"DataLoader timed out after {self._timeout} seconds.") from None
            raise

    def _adapt(self, reply: Reply) -> None:
        if self._groups and (done := [outcome for outcome in reply.outcomes if outcome]):
            by_time = _GROUP_S * len(done) / max(reply.seconds, 1e-6)
            by_size = _GROUP_BYTES / done[-1].size
            self.group = max(1, int(min(by_time, by_size, _LARGEST_GROUP, 2 * self.group)))

    def cancel(self, next_worker: int = 0) -> None:
        self._turn = next_worker
        for worker in self._running.peek() or ():
            worker.cancel()

    def close(self) -> None:
        self._turn = 0
        _stop(self._running, worker_process.GRACE_S)
