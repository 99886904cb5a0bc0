"""This module runs a loader so that a hang or a crash in it cannot take the caller down.

A forked process is the safest place, and needs nothing to be picklable. Where forking is itself unsafe, a thread is
used, which survives a hang but not a segmentation fault.
"""

import atexit
import ctypes
import faulthandler
import gc
import math
import mmap
import multiprocessing
import os
import pickle
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, TypeVar

from reader.testing.harness.case import Case
from reader.testing.harness.factory import SET_UP_PATIENCE

# Their thread pools and driver contexts do not survive a fork.
_FORK_UNSAFE = ("tensorflow", "jax", "polars", "cupy")
_POLL_S = 0.05
_BEAT, _CASE = 0, 16


_Result = TypeVar("_Result")
_Runner = threading.Thread | BaseProcess


class Location(NamedTuple):
    """A location is a line of source code."""

    file: str
    line: int


class HangOrCrash(Exception):
    """The loader stopped in `case`, at `location` if that is known."""

    def __init__(self, what: str, case: Case | None, location: Location | None) -> None:
        super().__init__(f"{what} at {location.file}, line {location.line}." if location else f"{what}.")
        self.case, self.location = case, location


class Hang(HangOrCrash):
    """The loader made no progress for `seconds`."""

    def __init__(self, seconds: float, case: Case | None, location: Location | None) -> None:
        super().__init__(f"The loader made no progress for {seconds:g} s", case, location)
        self.seconds = seconds


class Crash(HangOrCrash):
    """The loader ended its process. A negative `exit_code` is the number of the signal that killed it."""

    def __init__(self, exit_code: int, case: Case | None, location: Location | None) -> None:
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"status {exit_code}"
        super().__init__(f"The loader ended its process with {how}", case, location)
        self.exit_code = exit_code


class _Message(Enum):
    """This tags what the supervised work sends through the pipe."""

    RESULT = auto()
    ERROR = auto()
    DONE = auto()


def can_fork() -> bool:
    torch = sys.modules.get("torch")
    unsafe = any(name in sys.modules for name in _FORK_UNSAFE) or (torch and torch.cuda.is_initialized())
    return sys.platform == "linux" and not unsafe and not multiprocessing.current_process().daemon


class Heartbeat:
    """This is memory shared with the supervised work, which calls `beat` whenever it makes progress."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, 1 << 16)
        self._beats = memoryview(self._shared)[_BEAT:_CASE].cast("d")
        self.cancelled = False

    def beat(self, patience: float) -> None:
        """Tell of progress. So many timeouts may pass before the next beat."""
        if self.cancelled:
            raise _Cancelled
        self._beats[0], self._beats[1] = self._beats[0] + 1, patience

    def patience(self) -> float:
        return self._beats[1] or math.inf

    def set_case(self, case: Case) -> None:
        data = pickle.dumps(case)
        self._shared[_CASE : _CASE + len(data)] = data
        self.beat(SET_UP_PATIENCE)

    def beats(self) -> float:
        return self._beats[0]

    def case(self) -> Case | None:
        return pickle.loads(self._shared[_CASE:]) if self._shared[_CASE] else None


class _Cancelled(BaseException):
    """This is raised in a thread to end it after the watchdog has given up on it."""


def supervise(
    work: Callable[[Heartbeat], Iterator[_Result]], timeout: float, folder: Path, *, fork: bool
) -> Iterator[_Result]:
    """Yield what `work` yields. Raise `Crash` if it dies, or `Hang` if it goes too long without a beat."""
    heartbeat, stack = Heartbeat(), folder / "stack"
    receiver, sender = multiprocessing.Pipe(duplex=False)
    runner: _Runner
    if fork:
        runner = multiprocessing.get_context("fork").Process(
            target=_run_in_child, args=(work, heartbeat, sender, stack)
        )
    else:
        runner = threading.Thread(
            target=_send_results, args=(work, heartbeat, sender), name="loader-check", daemon=True
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        runner.start()
    try:
        beats, since = 0.0, time.monotonic()
        while True:
            if receiver.poll(_POLL_S):
                kind, value = receiver.recv()
                if kind is _Message.ERROR:
                    raise value
                if kind is _Message.DONE:
                    return
                yield value
                since = time.monotonic()
            elif not runner.is_alive() and not receiver.poll():
                raise Crash(getattr(runner, "exitcode", None) or 0, heartbeat.case(), _dumped_location(stack))
            elif heartbeat.beats() != beats:
                beats, since = heartbeat.beats(), time.monotonic()
            elif time.monotonic() - since > (limit := timeout * heartbeat.patience()):
                location = _current_location(runner, stack)
                raise Hang(limit, heartbeat.case(), location)
    finally:
        _terminate(runner, heartbeat)


def _send_results(work: Callable[[Heartbeat], Iterator[_Result]], heartbeat: Heartbeat, sender: Connection) -> None:
    with suppress(_Cancelled):
        try:
            for value in work(heartbeat):
                sender.send((_Message.RESULT, value))
            message: tuple[_Message, Exception | None] = (_Message.DONE, None)
        except Exception as error:
            message = (_Message.ERROR, error)
        sys.stdout.flush()
        sender.send(message)


def _run_in_child(
    work: Callable[[Heartbeat], Iterator[_Result]], heartbeat: Heartbeat, sender: Connection, stack: Path
) -> None:
    # A process group of its own ensures that whatever the loader starts is ended with it.
    os.setpgid(0, 0)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), name="loader-check-parent", daemon=True).start()
    # Collections then look only at what the loader makes.
    gc.freeze()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's pool did not survive the fork.
    with open(stack, "w") as file:
        faulthandler.enable(file, all_threads=False)
        faulthandler.register(signal.SIGUSR1, file, all_threads=False)
        _send_results(partial(_with_exit_hooks, work), heartbeat, sender)


def _with_exit_hooks(work: Callable[[Heartbeat], Iterator[_Result]], heartbeat: Heartbeat) -> Iterator[_Result]:
    """Some loaders remove their shared memory only at exit, and a forked process runs no such hooks."""
    atexit._clear()  # The parent's own.
    yield from work(heartbeat)
    heartbeat.beat(math.inf)
    atexit._run_exitfuncs()


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _dumped_location(stack: Path) -> Location | None:
    """Return where the child process was, from the traceback that `faulthandler` wrote."""
    frames = re.findall(r'File "(.*)", line (\d+)', stack.read_text() if stack.exists() else "")
    return _innermost_user_frame([Location(file, int(line)) for file, line in frames])


def _innermost_user_frame(frames: list[Location]) -> Location | None:
    """Return the innermost frame outside the standard library, in which every wait ends up."""
    library = os.path.dirname(threading.__file__)
    return next((at for at in frames if not at.file.startswith(library) or "site-packages" in at.file), None)


def _current_location(runner: _Runner, stack: Path) -> Location | None:
    if isinstance(runner, threading.Thread):
        frames, frame = [], sys._current_frames().get(runner.ident or 0)
        while frame:
            frames.append(Location(frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        return _innermost_user_frame(frames)
    assert runner.pid is not None
    os.kill(runner.pid, signal.SIGUSR1)
    time.sleep(2 * _POLL_S)
    return _dumped_location(stack)


def _cancel(thread: threading.Thread) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Cancelled))


def _cancel_self() -> None:
    with suppress(_Cancelled):
        _cancel(threading.current_thread())
        time.sleep(_POLL_S)


def _terminate(runner: _Runner, heartbeat: Heartbeat) -> None:
    if isinstance(runner, threading.Thread):
        heartbeat.cancelled = True
        runner.join(_POLL_S)
        if runner.is_alive():
            # Stops a busy loop in Python. A blocked thread stays, and does no harm as a daemon.
            _cancel(runner)
            # Until some thread takes such an error, Python 3.11 hangs whoever turns on tracing, as a debugger does.
            helper = threading.Thread(target=_cancel_self, daemon=True)
            helper.start()
            helper.join()
        return
    assert runner.pid is not None
    with suppress(ProcessLookupError):
        os.killpg(runner.pid, signal.SIGKILL)
    runner.kill()
    runner.join()
