"""Operations on many bytes at once, which Numba has no names for.

They read past the byte asked for, so every buffer of text ends with PADDING spare bytes.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PADDING = 64
_WORD = ir.IntType(64)
_BLOCK = ir.VectorType(ir.IntType(8), 64)


def _load(context: Any, builder: Any, text_type: Any, args: Any, loaded: Any, size: int) -> Any:
    text = context.make_array(text_type)(context, builder, args[0])
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(args[1], _WORD(size - 1)), text.nitems)
    return builder.load(builder.bitcast(builder.gep(text.data, [args[1]]), loaded.as_pointer()), align=1)


def _word_at(_typing: Any, text: Any, _at: Any) -> Any:
    """Eight bytes, the first in the low bits."""
    return types.uint64(text, types.int64), lambda context, builder, _, args: _load(
        context, builder, text, args, _WORD, 8
    )


def _matches(_typing: Any, text: Any, _at: Any, _byte: Any) -> Any:
    """A bit for each of 64 bytes, set where it equals `byte`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lane = builder.insert_element(_BLOCK(ir.Undefined), args[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(lane, lane, ir.VectorType(ir.IntType(32), 64)(None))
        return builder.bitcast(
            builder.icmp_unsigned("==", _load(context, builder, text, args, _BLOCK, 64), wanted), _WORD
        )

    return types.uint64(text, types.int64, types.uint8), generate


def _wide_product(_typing: Any, _left: Any, _right: Any) -> Any:
    """(high, low) of a 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        halves = [builder.trunc(half, _WORD) for half in (builder.lshr(product, wide(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


def _bit_count(emit: Callable[[Any, Any], Any]) -> Callable[..., int]:
    typed = types.int64(types.uint64), lambda _context, builder, _signature, args: emit(builder, args[0])
    count: Callable[..., int] = intrinsic(lambda _typing, _word: typed)
    return count


word_at: Callable[..., Any] = intrinsic(_word_at)
matches: Callable[..., Any] = intrinsic(_matches)
wide_product: Callable[..., Any] = intrinsic(_wide_product)
trailing_zeros = _bit_count(lambda builder, word: builder.cttz(word, cgutils.false_bit))
leading_zeros = _bit_count(lambda builder, word: builder.ctlz(word, cgutils.false_bit))
ones = _bit_count(lambda builder, word: builder.ctpop(word))
