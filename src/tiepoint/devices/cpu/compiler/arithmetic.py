"""Lane-wise arithmetic. Every float operation is rounded once, as IEEE 754 has it and the GPUs do."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from tiepoint.devices.cpu.compiler.numba_private import AbstractTemplate, infer_global
from tiepoint.devices.cpu.compiler.vector import (
    INT32,
    VectorType,
    call_llvm,
    coerce,
    family,
    is_constant,
    operation,
    shaped_like,
    sized_operation,
)
from tiepoint.devices.cpu.levels import REGISTER_BYTES

Emitter = Callable[..., Any]
"""Takes LLVM's builder, the operands' `family` and the operands."""


def _common_type(*operands: Any) -> Any:
    """The vector type among the operands, or else the first one's type; None if vectors differ."""
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    if len(vectors) > 1:
        return None
    return vectors.pop() if vectors else types.unliteral(operands[0])


def _generator(emit: Emitter) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common_type(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, family(common), *(coerce(context, builder, *pair, common) for pair in pairs))

    return generate


def lanewise(emit: Emitter, *operands: Any) -> Any:
    common = _common_type(*operands)
    return None if common is None else (common(*operands), _generator(emit))


def _intrinsic(name: str) -> Emitter:
    """An LLVM intrinsic; braces in its name stand for the family."""
    return lambda builder, kind, *values: call_llvm(builder, name.format(kind), values[0].type, values)


def _instruction(integer: str, **others: str) -> Emitter:
    return lambda builder, kind, *values: getattr(builder, others.get(kind, integer))(*values)


def _comparison(symbol: str) -> Emitter:
    methods = {"f": "fcmp_ordered", "s": "icmp_signed", "u": "icmp_unsigned"}
    return lambda builder, kind, a, b: getattr(builder, methods[kind])(symbol, a, b)


def _choice(symbol: str) -> Emitter:
    return lambda builder, kind, a, b: builder.select(_comparison(symbol)(builder, kind, a, b), a, b)


ADD, SMALLER, LARGER = _instruction("add", f="fadd"), _choice("<"), _choice(">")


def _define_operator(function: Any, emit: Emitter, *, compares: bool = False, arity: int = 2) -> None:
    # A typing template, because `overload` would compile a function for every pair of types.
    def generic(self: Any, operands: Any, keywords: Any) -> Any:
        common = _common_type(*operands)
        if not isinstance(common, VectorType):
            return None
        return (shaped_like(common, types.boolean) if compares else common)(*map(types.unliteral, operands))

    infer_global(function)(type("VectorOperator", (AbstractTemplate,), {"generic": generic}))
    mixed = [(VectorType, types.Number), (types.Number, VectorType)] if arity == 2 else []
    for operands in [(VectorType,) * arity, *mixed]:
        lower_builtin(function, *operands)(_generator(emit))


for _name, _emit in {
    "add": ADD,
    "sub": _instruction("sub", f="fsub"),
    "mul": _instruction("mul", f="fmul"),
    "truediv": _instruction("fdiv"),
    "and": _instruction("and_"),
    "or": _instruction("or_"),
    "xor": _instruction("xor"),
    "lshift": _instruction("shl"),
    "rshift": _instruction("ashr", u="lshr"),
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _emit)
    _define_operator(getattr(operator, f"__i{_name}__"), _emit)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)
_define_operator(operator.neg, _instruction("neg", f="fneg"), arity=1)
_define_operator(operator.invert, _instruction("not_"), arity=1)


@operation
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """``a if a < b else b``."""
    return lanewise(SMALLER, a, b)


@operation
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """``a if a > b else b``."""
    return lanewise(LARGER, a, b)


@operation
def select(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """``a if mask else b``."""
    result = _common_type(a, b)
    result = result if isinstance(result, VectorType) else shaped_like(mask, result)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (coerce(context, builder, values[at], signature.args[at], result) for at in (1, 2))
        return builder.select(values[0], *choices)

    return result(mask, a, b), generate


@operation
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return lanewise(_intrinsic("llvm.fma"), a, b, c)


@operation
def sqrt(typing: Any, value: Any) -> Any:
    """The square root."""
    return lanewise(_intrinsic("llvm.sqrt"), value)


@operation
def floor(typing: Any, value: Any) -> Any:
    """The whole number below, still a float."""
    return lanewise(_intrinsic("llvm.floor"), value)


@operation
def rint(typing: Any, value: Any) -> Any:
    """The nearest whole number, halves going to the even one, still a float."""
    return lanewise(_intrinsic("llvm.rint"), value)


@operation
def absolute(typing: Any, value: Any) -> Any:
    """The magnitude of a float or signed integer."""
    if family(value) == "f":
        return lanewise(_intrinsic("llvm.fabs"), value)
    return lanewise(lambda builder, kind, a: LARGER(builder, kind, a, builder.neg(a)), value)


@operation
def popcount(typing: Any, value: Any) -> Any:
    """The number of set bits."""
    return lanewise(_intrinsic("llvm.ctpop"), value)


@operation
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The place of the lowest set bit of a scalar that is not zero."""
    return lanewise(lambda builder, kind, a: builder.cttz(a, ir.IntType(1)(1)), bits)


@sized_operation
def logic(typing: Any, a: Any, b: Any, c: Any, table: Any) -> Any:
    """Any function of three bits, on int64 vectors: bit 4a + 2b + c of `table`. Fast only with AVX-512."""
    if not is_constant(table):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, truths = args[0].type, table.literal_value
        if REGISTER_BYTES == 64 == 8 * kind.count:
            return call_llvm(
                builder, "llvm.x86.avx512.pternlog.q.512", kind, [*args[:3], INT32(truths)], False
            )
        terms = [kind([-(truths >> case & 1)] * kind.count) for case in range(8)]
        for bit in reversed(args[:3]):
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [builder.xor(off, builder.and_(bit, builder.xor(off, on))) for off, on in pairs]
        return terms[0]

    return a(a, b, c, table), generate
