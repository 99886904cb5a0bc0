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
_BEAT, _NOTE = 0, 8


class Stalled(Exception):
    """The work hung or died. `note` is the last one that it left."""

    def __init__(self, what: str, note: Any) -> None:
        super().__init__(what)
        self.note = note


def can_fork() -> bool:
    torch = sys.modules.get("torch")
    unsafe = any(name in sys.modules for name in _FORK_UNSAFE) or (torch and torch.cuda.is_initialized())
    return sys.platform == "linux" and not unsafe and not multiprocessing.current_process().daemon


class Lifeline:
    """Memory that both sides see. The work calls `pulse` whenever it gets on."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, 1 << 16)
        self._beats = memoryview(self._shared)[_BEAT:_NOTE].cast("Q")
        self.cut = False

    def pulse(self) -> None:
        if self.cut:
            raise _Abandoned
        self._beats[0] += 1

    def leave_note(self, note: Any) -> None:
        data = pickle.dumps(note)
        self._shared[_NOTE : _NOTE + len(data)] = data
        self.pulse()

    def beats(self) -> int:
        return self._beats[0]

    def note(self) -> Any:
        return pickle.loads(self._shared[_NOTE:]) if self.beats() else None


class _Abandoned(BaseException):
    """Ends a thread that has been given up."""


def supervise(
    work: Callable[[Lifeline], Iterator[Any]], patience: Callable[[], float], folder: Path, *, fork: bool
) -> Iterator[Any]:
    """What `work` yields. Raises Stalled if it dies, or goes `patience()` seconds without a pulse."""
    lifeline, stack = Lifeline(), folder / "stack"
    receiver, sender = multiprocessing.Pipe(duplex=False)
    runner: Any
    if fork:
        runner = multiprocessing.get_context("fork").Process(target=_in_child, args=(work, lifeline, sender, stack))
    else:
        runner = threading.Thread(target=_relay, args=(work, lifeline, sender), name="loader-check", daemon=True)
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
                raise Stalled(_death(runner) + _where(stack), lifeline.note())
            elif lifeline.beats() != beats:
                beats, since = lifeline.beats(), time.monotonic()
            elif time.monotonic() - since > patience():
                raise Stalled(
                    f"The loader made no progress for {patience():g} s{_stuck_at(runner, stack)}.", lifeline.note()
                )
    finally:
        _end(runner, lifeline)


def _relay(work: Callable[[Lifeline], Iterator[Any]], lifeline: Lifeline, sender: Any) -> None:
    with suppress(_Abandoned):
        try:
            for value in work(lifeline):
                sender.send(("value", value))
            message: tuple[str, Any] = ("end", None)
        except Exception as error:
            message = ("raise", error)
        sys.stdout.flush()
        sender.send(message)


def _in_child(work: Callable[[Lifeline], Iterator[Any]], lifeline: Lifeline, sender: Any, stack: Path) -> None:
    # Its own group, so that whatever the loader starts is ended with it.
    os.setpgid(0, 0)
    threading.Thread(target=_follow_parent, args=(os.getppid(),), name="loader-check-parent", daemon=True).start()
    # Collections then look only at what the loader makes.
    gc.freeze()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's pool did not survive the fork.
    with open(stack, "w") as file:
        faulthandler.enable(file, all_threads=False)
        faulthandler.register(signal.SIGUSR1, file, all_threads=False)
        _relay(work, lifeline, sender)


def _follow_parent(parent: int) -> None:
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


def _abandon(thread: threading.Thread) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Abandoned))


def _abandon_self() -> None:
    with suppress(_Abandoned):
        _abandon(threading.current_thread())
        time.sleep(_POLL_S)


def _end(runner: Any, lifeline: Lifeline) -> None:
    if isinstance(runner, threading.Thread):
        lifeline.cut = True
        runner.join(_POLL_S)
        if runner.is_alive():
            # Stops a busy loop in Python. A blocked thread stays, and does no harm as a daemon.
            _abandon(runner)
            # Until some thread takes such an error, Python 3.11 hangs whoever turns on tracing, as a debugger does.
            taker = threading.Thread(target=_abandon_self, daemon=True)
            taker.start()
            taker.join()
        return
    with suppress(ProcessLookupError):
        os.killpg(runner.pid, signal.SIGKILL)
    runner.kill()
    runner.join()
