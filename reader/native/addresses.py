"""Operations on raw memory, for kernels. An address is an int64."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reader.native.jit import inline, kernel
from reader.support.dtypes import Array

_CACHE_LINE = 64
_WORD, _FLAG = ir.IntType(64), ir.IntType(32)


@kernel
def address_of(array: Array) -> int:
    """Several times faster than `array.ctypes.data`."""
    return array.ctypes.data


def _element(_typing: Any, pointer: Any, _index: Any) -> Any:
    """The address of `pointer[index]`."""
    return types.int64(pointer, types.int64), lambda _, builder, __, args: builder.ptrtoint(
        builder.gep(args[0], [args[1]]), _WORD
    )


def _item_size(_typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: _WORD(pointer.dtype.bitwidth // 8)


def _move(_typing: Any, _target: Any, _origin: Any, _size: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, *(builder.inttoptr(at, cgutils.voidptr_t) for at in args[:2]), args[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


def _move_word(_typing: Any, _target: Any, _origin: Any, _mirrored: Any) -> Any:
    """Eight bytes, perhaps in reverse."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        target, origin = (builder.inttoptr(at, _WORD.as_pointer()) for at in args[:2])
        word = builder.load(origin, align=1)
        builder.store(builder.select(args[2], builder.bswap(word), word), target, align=1)

    return types.void(types.int64, types.int64, types.boolean), generate


def _prefetch(_typing: Any, _address: Any) -> Any:
    """Ask for a cache line. The address need not be valid."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _FLAG, _FLAG, _FLAG])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), _FLAG(0), _FLAG(3), _FLAG(1)])

    return types.void(types.int64), generate


element: Callable[..., int] = intrinsic(_element)
item_size: Callable[..., int] = intrinsic(_item_size)
move: Callable[..., None] = intrinsic(_move)
move_word: Callable[..., None] = intrinsic(_move_word)
prefetch: Callable[..., None] = intrinsic(_prefetch)


@inline
def prefetch_run(address: int, size: int) -> None:
    for line in range(address & -_CACHE_LINE, address + size, _CACHE_LINE):
        prefetch(line)
