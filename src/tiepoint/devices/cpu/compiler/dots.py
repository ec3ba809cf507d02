"""Dot products of the narrow integers that are packed in each lane."""

from typing import Any

from llvmlite import ir
from llvmlite.binding import llvm_version_info

from tiepoint.devices.cpu.compiler.arithmetic import lanewise
from tiepoint.devices.cpu.compiler.vector import call_llvm, operation, shuffle
from tiepoint.devices.cpu.levels import HAS_UNSIGNED_DOTS, HAS_VNNI, LEVEL, REGISTER_BYTES


def _by_register(builder: Any, name: str, element_bits: int, sums: Any, a: Any, b: Any) -> Any:
    """Emit a processor's dot product for each register of lanes; `sums` is None if it does not add."""
    lanes = REGISTER_BYTES * 8 // a.type.element.width
    packed = ir.VectorType(ir.IntType(element_bits), REGISTER_BYTES * 8 // element_bits)
    parts = []
    for first in range(0, a.type.count, lanes):
        part = range(first, first + lanes)
        operands = [builder.bitcast(shuffle(builder, value, value, part), packed) for value in (a, b)]
        operands = operands if sums is None else [shuffle(builder, sums, sums, part), *operands]
        parts.append(call_llvm(builder, name, ir.VectorType(a.type.element, lanes), operands, typed=False))
    return _joined(builder, parts)


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return parts[0]


def _neon_dot_shorts(builder: Any, a: Any, b: Any) -> Any:
    """By itself LLVM takes four instructions to add up neighbouring products, where two will do."""
    count, parts = 2 * a.type.count, []
    narrow, wide = (ir.VectorType(ir.IntType(bits), count) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(value, narrow), wide) for value in (a, b)))
    for first in range(0, count, 8):
        halves = [shuffle(builder, products, products, range(at, at + 4)) for at in (first, first + 4)]
        parts.append(call_llvm(builder, "llvm.aarch64.neon.addp", halves[0].type, halves))
    return _joined(builder, parts)


def _widened_dot(
    builder: Any, sums: Any, a: Any, b: Any, element_bits: int, signed: tuple[bool, bool]
) -> Any:
    terms = sums.type.element.width // element_bits
    count = sums.type.count * terms
    narrow, wide = ir.VectorType(ir.IntType(element_bits), count), ir.VectorType(sums.type.element, count)
    widen_a, widen_b = (builder.sext if one else builder.zext for one in signed)
    products = builder.mul(
        widen_a(builder.bitcast(a, narrow), wide), widen_b(builder.bitcast(b, narrow), wide)
    )
    for term in range(terms):
        sums = builder.add(sums, shuffle(builder, products, products, range(term, count, terms)))
    return sums


def _fills_registers(value: Any) -> bool:
    registers, rest = divmod(value.type.count * value.type.element.width // 8, REGISTER_BYTES)
    return not rest and bool(registers.bit_count() == 1)


@operation
def dot_shorts(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """`sums` plus, in each int32 lane, the dot product of the two int16 packed in that lane of a and b."""
    names = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}

    def emit(builder: Any, kind: str, sums: Any, a: Any, b: Any) -> Any:
        if "sse2" in LEVEL.features and _fills_registers(sums):
            return builder.add(
                sums, _by_register(builder, f"llvm.x86.{names[REGISTER_BYTES]}", 16, None, a, b)
            )
        if "neon" in LEVEL.features and _fills_registers(sums):
            return builder.add(sums, _neon_dot_shorts(builder, a, b))
        return _widened_dot(builder, sums, a, b, 16, (True, True))

    return lanewise(emit, sums, a, b)


@operation
def dot_bytes(typing: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """`sums` plus, in each int32 lane, the dot product of four uint8 and four int8. Fast if `HAS_VNNI`."""

    def emit(builder: Any, kind: str, sums: Any, a: Any, b: Any) -> Any:
        if HAS_VNNI and _fills_registers(sums):
            # LLVM 22 retyped the operands from int32 to bytes.
            element_bits = 8 if llvm_version_info[0] >= 22 else 32
            name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
            return _by_register(builder, name, element_bits, sums, a, b)
        return _widened_dot(builder, sums, a, b, 8, (False, True))

    return lanewise(emit, sums, unsigned, signed)


@operation
def dot_unsigned_bytes(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """As `dot_bytes`, with uint8 on both sides. Fast if `HAS_UNSIGNED_DOTS`."""

    def emit(builder: Any, kind: str, sums: Any, a: Any, b: Any) -> Any:
        if HAS_UNSIGNED_DOTS and _fills_registers(sums):
            return _by_register(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", 8, sums, a, b)
        return _widened_dot(builder, sums, a, b, 8, (False, False))

    return lanewise(emit, sums, a, b)


@operation
def dot_byte_pairs(typing: Any, unsigned: Any, signed: Any) -> Any:
    """In each 16-bit lane, the dot product of two uint8 and two int8. It must fit an int16."""
    names = {32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}

    def emit(builder: Any, kind: str, a: Any, b: Any) -> Any:
        if REGISTER_BYTES in names and _fills_registers(a):
            return _by_register(builder, f"llvm.x86.{names[REGISTER_BYTES]}", 8, None, a, b)
        return _widened_dot(builder, a.type(None), a, b, 8, (False, True))

    return lanewise(emit, unsigned, signed)
