"""How the host's kernels turn one type of number into another, 16-bit floats included."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload
from numpy import float32, float64, uint16, uint32

from reader.native.jit import inline

# Numba has no 16-bit floats. They travel as integer types of their own, which pick the conversion.
_FLOAT16 = types.Integer("float16_bits", 16, False)
_BFLOAT16 = types.Integer("bfloat16_bits", 16, False)
CARRIERS = {"float16": _FLOAT16, "bfloat16": _BFLOAT16, "bool": types.uint8}


@inline
def _from_float16(bits: Any) -> Any:
    magnitude = uint32(uint32(bits & uint32(0x7FFF)) << uint32(13))
    # Rebiasing by a subtraction also handles subnormals, with no slow subnormal arithmetic.
    small = float32(uint32(magnitude + uint32(113 << 23)).view(float32) - float32(2.0**-14)).view(uint32)
    bias = uint32(224 << 23) if magnitude >= uint32(0x7C00 << 13) else uint32(112 << 23)
    value = small if magnitude < uint32(0x0400 << 13) else uint32(magnitude + bias)
    return uint32(value | uint32(uint32(bits & uint32(0x8000)) << uint32(16))).view(float32)


@inline
def _to_float16(value: Any) -> Any:
    bits = float32(value).view(uint32)
    magnitude = uint32(bits & uint32(0x7FFFFFFF))
    odd = uint32(magnitude >> uint32(13)) & uint32(1)
    normal = min(uint32(uint32(magnitude + uint32(0xC8000FFF) + odd) >> uint32(13)), uint32(0x7C00))
    # Adding one half leaves a subnormal's rounded bits at the bottom of the mantissa.
    small = uint32(float32(abs(value) + float32(0.5)).view(uint32) - uint32(0x3F000000))
    half = small if magnitude < uint32(113 << 23) else normal
    half = uint32(0x7E00) if magnitude > uint32(0x7F800000) else half
    return uint16(half | (uint32(bits >> uint32(16)) & uint32(0x8000)))


def _has_f16c() -> bool:
    """Without it, LLVM would call a library function that Numba does not link."""
    return {"+f16c", "+avx"} <= set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))


def _rounded_to_half(_typing: Any, _value: Any) -> Any:
    return types.uint16(types.float32), lambda _context, builder, _, args: builder.bitcast(
        builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16)
    )


_half_bits = intrinsic(_rounded_to_half)


@inline
def _quiet_nan(bits: Any) -> Any:
    """Only the sign is kept, so that every device gives the same NaN."""
    return uint32(uint32(bits & uint32(0x80000000)) | uint32(0x7FC00000))


@inline
def _to_float16_in_hardware(value: Any) -> Any:
    return _half_bits(value if value == value else uint32(_quiet_nan(float32(value).view(uint32))).view(float32))


@inline
def _to_bfloat16(value: Any) -> Any:
    bits = float32(value).view(uint32)
    rounded = uint32(bits + uint32(0x7FFF) + (uint32(bits >> uint32(16)) & uint32(1)))
    return uint16((rounded if value == value else _quiet_nan(bits)) >> uint32(16))


@inline
def _round_to_odd(value: Any) -> Any:
    """To float32, so that a second rounding to 16 bits gives what one direct rounding would."""
    near = float32(value)
    truncated = uint32(float32(near).view(uint32) - uint32(abs(float64(near)) > abs(value)))
    return uint32(truncated | uint32(float64(near) != value)).view(float32)


def widen(value: Any, like: Any) -> Any:
    """A stored value in the type that `like` points to."""


def narrow(value: Any, like: Any) -> Any:
    """A computed value in the type that `like` points to, rounded to nearest even."""


def _widen_code(value: Any, like: Any) -> Any:
    working = like.dtype
    if value == _FLOAT16:
        return lambda value, like: working(_from_float16(uint32(value)))
    if value == _BFLOAT16:
        return lambda value, like: working(uint32(uint32(value) << uint32(16)).view(float32))
    return lambda value, like: working(value)


def _narrow_code(value: Any, like: Any) -> Any:
    if like.dtype not in (_FLOAT16, _BFLOAT16):
        return lambda value, like: value
    single = _round_to_odd if value == types.float64 else float32
    half = _to_bfloat16 if like.dtype == _BFLOAT16 else _to_float16_in_hardware if _has_f16c() else _to_float16
    return lambda value, like: half(single(value))


overload(widen, strict=False, jit_options={"forceinline": True})(_widen_code)
overload(narrow, strict=False, jit_options={"forceinline": True})(_narrow_code)
