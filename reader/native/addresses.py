"""Operations on raw memory, for kernels. An address is an int64."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reader.native.jit import inline, kernel
from reader.support.dtypes import Array

TILE = 8
_CACHE_LINE = 64
_WORD, _FLAG = ir.IntType(64), ir.IntType(32)


@kernel
def address_of(array: Array) -> int:
    """Several times faster than `array.ctypes.data`."""
    return array.ctypes.data


def _pointer(context: Any, builder: Any, kind: Any, values: Any, index: Any) -> Any:
    first = context.make_array(kind)(context, builder, values).data if isinstance(kind, types.Array) else values
    return builder.gep(first, [index])


def _element(_typing: Any, values: Any, _index: Any) -> Any:
    """The address of an element, by a pointer or a contiguous array."""
    return types.int64(values, types.int64), lambda context, builder, _, args: builder.ptrtoint(
        _pointer(context, builder, values, *args), _WORD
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


def _transpose_tile(_typing: Any, out: Any, _at: Any, _pitch: Any, source: Any, _start: Any, _stride: Any) -> Any:
    """TILE x TILE elements, from lines that are `stride` apart to lines that are `pitch` apart."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        def line(kind: Any, place: Any, index: int) -> Any:
            values, first, step = place
            pointer = _pointer(context, builder, kind, values, builder.add(first, builder.mul(step, _WORD(index))))
            return builder.bitcast(pointer, ir.VectorType(context.get_data_type(kind.dtype), TILE).as_pointer())

        lines = [builder.load(line(source, args[3:], index), align=1) for index in range(TILE)]
        # Each round swaps one bit of the line's number with that of the element's.
        for bit in (1, 2, 4):
            low = [j + (TILE - bit) * bool(j & bit) for j in range(TILE)]
            masks = [ir.VectorType(_FLAG, TILE)([j + shift for j in low]) for shift in (0, bit)]
            lines = [builder.shuffle_vector(lines[i & ~bit], lines[i | bit], masks[bool(i & bit)]) for i in range(TILE)]
        for index, values in enumerate(lines):
            builder.store(values, line(out, args[:3], index), align=1)

    return types.void(out, types.int64, types.int64, source, types.int64, types.int64), generate


transpose_tile: Callable[..., None] = intrinsic(_transpose_tile)
element: Callable[..., int] = intrinsic(_element)
item_size: Callable[..., int] = intrinsic(_item_size)
move: Callable[..., None] = intrinsic(_move)
move_word: Callable[..., None] = intrinsic(_move_word)
prefetch: Callable[..., None] = intrinsic(_prefetch)


@inline
def prefetch_run(address: int, size: int) -> None:
    """The count does not depend on the alignment, or else the loop's end would often be mispredicted."""
    for byte in range(0, size - 1, _CACHE_LINE):
        prefetch(address + byte)
    prefetch(address + size - 1)
