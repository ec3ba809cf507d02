"""Making vectors, changing their type, and moving or combining their lanes."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from tiepoint.devices.cpu.compiler.arithmetic import ADD, LARGER, SMALLER
from tiepoint.devices.cpu.compiler.numba_private import AbstractTemplate, infer_global
from tiepoint.devices.cpu.compiler.vector import (
    VectorType,
    coerce,
    element_of,
    family,
    is_constant,
    operation,
    shaped_like,
    shuffle,
    sized_operation,
)


@sized_operation
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """A scalar in every lane."""
    if not is_constant(lanes):
        return None
    result = VectorType(element_of(value), lanes.literal_value)
    return result(value, lanes), lambda context, builder, _, args: coerce(
        context, builder, args[0], value, result
    )


@sized_operation
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """0, 1, 2 and so on, as int32."""
    if not is_constant(lanes):
        return None
    result = VectorType(types.int32, lanes.literal_value)
    return result(lanes), lambda context, *_: context.get_value_type(result)(list(range(result.lanes)))


@operation
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """The same values as another type, as a C cast does it. A float must fit the integer type."""
    source, target = element_of(value), dtype.dtype
    result = shaped_like(value, target)
    widens = getattr(source, "bitwidth", 1) < target.bitwidth
    if family(source) == "f":
        name = {"f": "fpext" if widens else "fptrunc", "s": "fptosi", "u": "fptoui"}[family(target)]
    elif family(target) == "f":
        name = family(source) + "itofp"
    else:
        name = ("sext" if family(source) == "s" else "zext") if widens else "trunc"
    return result(value, dtype), lambda context, builder, _, args: getattr(builder, name)(
        args[0], context.get_value_type(result)
    )


@operation
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type. A vector's lanes split or merge if the size differs."""
    result = dtype.dtype
    if isinstance(value, VectorType):
        result = VectorType(result, value.lanes * value.dtype.bitwidth // result.bitwidth)
    return result(value, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


def _rearranged(lanes: Iterable[int], *operands: Any) -> Any:
    chosen = list(lanes)
    second = 1 if operands[1:2] == operands[:1] else 0
    signature = VectorType(operands[0].dtype, len(chosen))(*operands)
    return signature, lambda context, builder, _, args: shuffle(builder, args[0], args[second], chosen)


@sized_operation
def lane_range(typing: Any, vector: Any, first: Any, lanes: Any) -> Any:
    """`lanes` lanes from `first` on."""
    if not is_constant(first, lanes):
        return None
    start = first.literal_value
    return _rearranged(range(start, start + lanes.literal_value), vector, first, lanes)


@operation
def evens(typing: Any, vector: Any) -> Any:
    """Lanes 0, 2, 4 and so on."""
    return _rearranged(range(0, vector.lanes, 2), vector)


@operation
def odds(typing: Any, vector: Any) -> Any:
    """Lanes 1, 3, 5 and so on."""
    return _rearranged(range(1, vector.lanes, 2), vector)


@operation
def join(typing: Any, a: Any, b: Any) -> Any:
    """The lanes of a, then those of b."""
    return _rearranged(range(2 * a.lanes), a, b) if a == b else None


@operation
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """a[0], b[0], a[1], b[1] and so on."""
    order = (lane // 2 + lane % 2 * a.lanes for lane in range(2 * a.lanes))
    return _rearranged(order, a, b) if a == b else None


@operation
def mask_bits(typing: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an int64, lane 0 in the lowest bit."""
    return types.int64(mask), lambda context, builder, _, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64)
    )


@operation
def set_bits(typing: Any, byte: Any) -> Any:
    """Eight uint16 that start with the places of a byte's set bits, in order."""
    result = VectorType(types.uint16, 8)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(result)
        rows = [kind(sorted(range(8), key=lambda bit: ~value >> bit & 1)) for value in range(256)]
        table = context.insert_unique_const(builder.module, "set_bits", ir.ArrayType(kind, 256)(rows))
        return builder.load(builder.gep(table, [args[0].type(0), args[0]]))

    return result(types.int64), generate


def _folded(vector: Any, combine: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            low, high = (shuffle(builder, value, value, range(at, at + half)) for at in (0, half))
            value = combine(builder, family(vector), low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return (vector.dtype(vector), generate) if vector.lanes.bit_count() == 1 else None


@operation
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by a halving tree: on 32 lanes, in the order of the prelude's reductions."""
    return _folded(vector, ADD)


@operation
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane."""
    return _folded(vector, LARGER)


@operation
def smallest(typing: Any, vector: Any) -> Any:
    """The smallest lane."""
    return _folded(vector, SMALLER)


class _Lane(AbstractTemplate):  # type: ignore[misc]
    def generic(self, operands: Any, keywords: Any) -> Any:
        return operands[0].dtype(operands[0], types.intp) if isinstance(operands[0], VectorType) else None


infer_global(operator.getitem)(_Lane)
lower_builtin(operator.getitem, VectorType, types.intp)(
    lambda context, builder, _, args: builder.extract_element(*args)
)
