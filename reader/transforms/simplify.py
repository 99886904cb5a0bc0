"""Rewrites a stream's operations into fewer or cheaper ones with the same result, for any backend."""

from dataclasses import replace

from reader.transforms.image.ops import Colour, Decode, Warp
from reader.transforms.ops import Cast, Copy, Densify, EncodeOneHot, KernelOp, Op, Scale, StandardizeRows, Transpose


def simplified(ops: list[Op]) -> list[Op]:
    """Rewrite neighbours until no rule applies."""
    done: list[Op] = []
    coming = ops[::-1]
    while coming:
        op = coming.pop()
        if done and (better := _rewritten(done[-1], op)):
            done.pop()
            coming += better[::-1]
        else:
            done.append(op)
    # A warp that follows a decoder is fused with it. Any other is complete now, and may turn out to be a shift.
    return [
        op.specialised() if isinstance(op, Warp) and not isinstance(before, Decode) else op
        for before, op in zip([None, *done], done)
    ]


def _rewritten(first: Op, second: Op) -> list[Op] | None:
    match first, second:
        case _, Copy() if second.input == second.output:
            return [first]
        case Copy(), KernelOp() | Warp() | Densify():  # These gather the rows themselves, whatever their shape.
            return [second]
        case KernelOp(), Copy():
            return [replace(first, output=second.output)]
        case Scale() | StandardizeRows() | EncodeOneHot(), Cast():
            return [replace(first, output=second.output)]
        case Densify(), Cast():  # There are fewer sparse values than dense ones.
            return [second, Densify(second.output)]
        case Cast() | Scale() | StandardizeRows(), Transpose():
            return _transposed_first(first, second)
        case Transpose(), Transpose() if first.lines * second.lines == first.width:
            return [Copy(first.input, second.output)]
        case Warp(), Warp():
            return [replace(first, output=second.output, geometry=first.geometry.then(second.geometry))]
        case Colour(), Warp():
            return [second, replace(first, output=second.output)]
    return None


def _transposed_first(arithmetic: KernelOp, transpose: Transpose) -> list[Op]:
    """Move a transpose before the arithmetic, since the stored type is smaller and so cheaper to move."""
    moved = transpose.output._replace(dtype=arithmetic.input.dtype)
    after = replace(arithmetic, input=moved, output=transpose.output)
    if isinstance(after, Scale) and after.values.shape[1] > 1:
        after = replace(after, values=after.values.reshape(2, transpose.lines, -1).swapaxes(1, 2).reshape(2, -1))
    return [replace(transpose, input=arithmetic.input, output=moved), after]
