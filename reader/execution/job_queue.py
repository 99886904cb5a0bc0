"""A queue of kernel calls that threads work through without the GIL.

A block takes less time to fill than a thread takes to get the GIL back, so workers stay in compiled code.
A queue is an int64 array: counters, then a ring of jobs' addresses. One thread posts, and any may claim.
A job is an int64 array too: a header, then for each call a function's address and its nine arguments.
"""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reader.native.jit import inline, kernel
from reader.support.dtypes import Array

CAPACITY = 32
_CLAIMED, _POSTED, _AWAKE, _RING = 0, 8, 16, 24  # A cache line apart.
QUEUE_SIZE = _RING + CAPACITY

PENDING, CALLS, REFUSED_CALL, REFUSED_ROW = range(4)
HEADER_SIZE, CALL_SIZE = 4, 10

_WORD = ir.IntType(64)
_X86 = platform.machine() in ("x86_64", "AMD64")
# About 100 microseconds: longer than a busy consumer takes between two jobs.
_SPINS = 4_000 if _X86 else 200_000


def _cell(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [index])


def _primitive(arguments: int, emit: Callable[..., Any]) -> Callable[..., int]:
    """An operation on int64 values, written in LLVM's instructions."""
    signature = types.int64(*[types.int64] * arguments)
    typed = signature, lambda _context, builder, _signature, args: emit(builder, *args)
    by_arity = {2: lambda _, a, b: typed, 3: lambda _, a, b, c: typed, 4: lambda _, a, b, c, d: typed}
    operation: Callable[..., int] = intrinsic(by_arity[arguments])
    return operation


def _emit_get(builder: Any, address: Any, index: Any) -> Any:
    return builder.load_atomic(_cell(builder, address, index), "seq_cst", 8)


def _emit_swap(builder: Any, address: Any, index: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(_cell(builder, address, index), expected, value, "seq_cst")
    return builder.zext(builder.extract_value(outcome, 1), _WORD)


def _emit_call(builder: Any, address: Any, index: Any) -> Any:
    first = _cell(builder, address, index)
    function, *arguments = (builder.load(builder.gep(first, [_WORD(i)])) for i in range(CALL_SIZE))
    prototype = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    return builder.call(builder.inttoptr(function, prototype.as_pointer()), arguments)


def _emit_poll(builder: Any, address: Any, index: Any) -> Any:
    if _X86:  # Leaves the core to its other hardware thread.
        prototype = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "llvm.x86.sse2.pause"), [])
    return _emit_get(builder, address, index)


def _update(operation: str) -> Callable[..., int]:
    return _primitive(3, lambda builder, at, i, x: builder.atomic_rmw(operation, _cell(builder, at, i), x, "seq_cst"))


_get, _poll, _call = (_primitive(2, emit) for emit in (_emit_get, _emit_poll, _emit_call))
_set, _add, _swap_if = _update("xchg"), _update("add"), _primitive(4, _emit_swap)


@inline
def _run(job: int) -> None:
    for call in range(_get(job, CALLS)):
        row = _call(job, HEADER_SIZE + call * CALL_SIZE)
        if row >= 0:
            _set(job, REFUSED_CALL, call)
            _set(job, REFUSED_ROW, row)
            break
    _set(job, PENDING, 0)


@inline
def _claim(queue: int, only: int) -> int:
    """The oldest job that nobody has, or 0. Unless `only` is 0, it must be that one."""
    while True:
        turn = _poll(queue, _CLAIMED)
        if turn >= _get(queue, _POSTED):
            return 0
        job = _get(queue, _RING + turn % CAPACITY)
        if only and job != only:
            return 0
        if _swap_if(queue, _CLAIMED, turn, turn + 1):
            return job


@kernel
def run(job: Array) -> None:
    _run(job.ctypes.data)


@kernel
def post(queue: Array, job: Array, workers: int) -> bool:
    """Add a job to a queue that holds fewer than CAPACITY. True if the caller is to wake a worker."""
    at = queue.ctypes.data
    job[PENDING] = 1
    _set(at, _RING + _get(at, _POSTED) % CAPACITY, job.ctypes.data)
    _add(at, _POSTED, 1)
    if _get(at, _AWAKE) >= workers:
        return False
    _add(at, _AWAKE, 1)
    return True


@kernel
def serve(queue: Array) -> None:
    """Work until no job has come for a while."""
    idle = 0
    while idle < _SPINS:
        idle += 1
        job = _claim(queue.ctypes.data, 0)
        if job:
            _run(job)
            idle = 0
    _add(queue.ctypes.data, _AWAKE, -1)


@kernel
def help_until_done(queue: Array, awaited: Array, takes_others: bool) -> bool:
    """Work rather than wait. False if `awaited` is taking so long that the caller had better sleep."""
    for _ in range(_SPINS):
        if not _get(awaited.ctypes.data, PENDING):
            return True
        job = _claim(queue.ctypes.data, types.int64(0 if takes_others else awaited.ctypes.data))
        if job:
            _run(job)
    return False


@kernel
def withdraw(queue: Array) -> None:
    """Mark every job that nobody has as done, without running it."""
    job = _claim(queue.ctypes.data, 0)
    while job:
        _set(job, PENDING, 0)
        job = _claim(queue.ctypes.data, 0)
