"""How every Numba kernel here is compiled.

Kernels are serial and release the GIL: Numba's own threading layers do not survive a fork, or two callers.
"""

import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: its atomic operations made the gather 3x slower.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


# Numba's cache misses a change to a helper in another file, so these files' contents are part of every cached name.
_HELPERS = (
    "native/*.py",
    "backends/cpu/casts.py",
    "backends/cpu/filtering.py",
    "order/shuffles.py",
    "sources/text/*.py",
)
_SHARED = [file for pattern in _HELPERS for file in sorted(Path(__file__).parents[1].glob(pattern))]
_EDITION = zlib.crc32(b"".join(file.read_bytes() for file in _SHARED))


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Interrupted while it compiles or loads, Numba can keep its lock or half a kernel, and later hang or crash."""
    handler, pressed = signal.getsignal(signal.SIGINT), list[Any]()
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


def _cached(decorator: Callable[..., Any], function: Callable[..., Any], variant: str = "") -> Any:
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(variant.encode(), _EDITION):08x}"
    try:
        return decorator(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return decorator(**_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile an entry point on first use, and keep it on disk."""
    dispatcher = _cached(numba.njit, function)
    dispatcher.compile = _deferring_ctrl_c()(dispatcher.compile)
    return cast(Function, dispatcher)


def summing(function: Function) -> Function:
    """A helper whose sums may be added in any order, which lets them vectorise."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, no_cpython_wrapper=True, **_OPTIONS)(function))


@_deferring_ctrl_c()
def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile now, to be called by address."""
    # Processes that cache two signatures under one name at once can swap their code, and an address checks no type.
    return _cached(partial(numba.cfunc, signature), function, str(signature))


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
