"""Running a loader where its hanging or dying cannot take the caller along.

A forked process is the safest place, and needs nothing to be picklable. Where a fork is itself unsafe, a thread has
to do: that survives a hang, but not a segmentation fault.
"""

import ctypes
import faulthandler
import gc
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
from pathlib import Path
from typing import Any

# Their thread pools and driver contexts do not survive a fork.
_FORK_UNSAFE = ("tensorflow", "jax", "polars", "cupy")
_POLL_S = 0.05
_BEAT, _CASE = 0, 8


class HangOrCrash(Exception):
    """The work hung or died. `note` is the last one that it left."""

    def __init__(self, what: str, case: Any) -> None:
        super().__init__(what)
        self.case = case


def can_fork() -> bool:
    torch = sys.modules.get("torch")
    unsafe = any(name in sys.modules for name in _FORK_UNSAFE) or (torch and torch.cuda.is_initialized())
    return sys.platform == "linux" and not unsafe and not multiprocessing.current_process().daemon


class Heartbeat:
    """Memory that both sides see. The work calls `pulse` whenever it gets on."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, 1 << 16)
        self._beats = memoryview(self._shared)[_BEAT:_CASE].cast("Q")
        self.cancelled = False

    def beat(self) -> None:
        if self.cancelled:
            raise _Cancelled
        self._beats[0] += 1

    def set_case(self, case: Any) -> None:
        data = pickle.dumps(case)
        self._shared[_CASE : _CASE + len(data)] = data
        self.beat()

    def beats(self) -> int:
        return self._beats[0]

    def case(self) -> Any:
        return pickle.loads(self._shared[_CASE:]) if self.beats() else None


class _Cancelled(BaseException):
    """Ends a thread that has been given up."""


def supervise(
    work: Callable[[Heartbeat], Iterator[Any]], time_limit: Callable[[], float], folder: Path, *, fork: bool
) -> Iterator[Any]:
    """What `work` yields. Raises Stalled if it dies, or goes `patience()` seconds without a pulse."""
    heartbeat, stack = Heartbeat(), folder / "stack"
    receiver, sender = multiprocessing.Pipe(duplex=False)
    runner: Any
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
        beats, since = 0, time.monotonic()
        while True:
            if receiver.poll(_POLL_S):
                kind, value = receiver.recv()
                if kind == "raise":
                    raise value
                if kind == "end":
                    return
                yield value
                since = time.monotonic()
            elif not runner.is_alive() and not receiver.poll():
                raise HangOrCrash(_death(runner) + _where(stack), heartbeat.case())
            elif heartbeat.beats() != beats:
                beats, since = heartbeat.beats(), time.monotonic()
            elif time.monotonic() - since > time_limit():
                raise HangOrCrash(
                    f"The loader made no progress for {time_limit():g} s{_stuck_at(runner, stack)}.", heartbeat.case()
                )
    finally:
        _terminate(runner, heartbeat)


def _send_results(work: Callable[[Heartbeat], Iterator[Any]], heartbeat: Heartbeat, sender: Any) -> None:
    with suppress(_Cancelled):
        try:
            for value in work(heartbeat):
                sender.send(("value", value))
            message: tuple[str, Any] = ("end", None)
        except Exception as error:
            message = ("raise", error)
        sys.stdout.flush()
        sender.send(message)


def _run_in_child(work: Callable[[Heartbeat], Iterator[Any]], heartbeat: Heartbeat, sender: Any, stack: Path) -> None:
    # Its own group, so that whatever the loader starts is ended with it.
    os.setpgid(0, 0)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), name="loader-check-parent", daemon=True).start()
    # Collections then look only at what the loader makes.
    gc.freeze()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's pool did not survive the fork.
    with open(stack, "w") as file:
        faulthandler.enable(file, all_threads=False)
        faulthandler.register(signal.SIGUSR1, file, all_threads=False)
        _send_results(work, heartbeat, sender)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _death(runner: Any) -> str:
    code = getattr(runner, "exitcode", None) or 0
    return f"The loader ended its process with {signal.Signals(-code).name if code < 0 else f'status {code}'}"


def _where(stack: Path) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', stack.read_text() if stack.exists() else "")
    return _own_frame(frames) + "."


def _own_frame(frames: list[tuple[str, Any]]) -> str:
    """The innermost frame outside the standard library, where every wait ends up."""
    library = os.path.dirname(threading.__file__)
    outside = (
        f" at {file}, line {line}" for file, line in frames if not file.startswith(library) or "site-packages" in file
    )
    return next(outside, "")


def _stuck_at(runner: Any, stack: Path) -> str:
    if isinstance(runner, threading.Thread):
        frames, frame = [], sys._current_frames().get(runner.ident or 0)
        while frame:
            frames.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        return _own_frame(frames)
    os.kill(runner.pid, signal.SIGUSR1)
    time.sleep(2 * _POLL_S)
    return _where(stack).removesuffix(".")


def _cancel(thread: threading.Thread) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Cancelled))


def _cancel_self() -> None:
    with suppress(_Cancelled):
        _cancel(threading.current_thread())
        time.sleep(_POLL_S)


def _terminate(runner: Any, heartbeat: Heartbeat) -> None:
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
    with suppress(ProcessLookupError):
        os.killpg(runner.pid, signal.SIGKILL)
    runner.kill()
    runner.join()
