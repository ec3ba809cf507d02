"""From a kernel to object code with one C function, which needs only the C library and Python to run."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from tiepoint.devices.cpu.compiler.numba_private import CONTEXT, Lowered, array_value
from tiepoint.devices.cpu.compiler.system import INT64, PART
from tiepoint.devices.cpu.levels import LEVEL, REGISTER_BYTES
from tiepoint.devices.cpu.signatures import Block, Group, Kind
from tiepoint.devices.cpu.variant import Variant


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, Group):
        return types.BaseTuple.from_types([_numba_type(member) for member in kind.members], kind.named)
    element = numba.from_dtype(kind.dtype)
    return types.Array(element, kind.ndim, "C", not kind.writable) if isinstance(kind, Block) else element


def _value(builder: Any, kind: Kind, words: Iterator[Any]) -> Any:
    """Emit an argument, from as many words as it takes."""
    own = _numba_type(kind)
    if isinstance(kind, Group):
        return CONTEXT.make_tuple(builder, own, [_value(builder, member, words) for member in kind.members])
    if isinstance(kind, Block):
        data = builder.inttoptr(next(words), INT64.as_pointer())
        return array_value(builder, own, data, list(islice(words, kind.ndim)))
    if kind.dtype.kind == "f":
        return builder.fptrunc(builder.bitcast(next(words), ir.DoubleType()), CONTEXT.get_value_type(own))
    return builder.trunc(next(words), ir.IntType(1)) if kind.dtype.kind == "b" else next(words)


def _part(variant: Variant, kernel: Lowered, symbol: str) -> Any:
    """The module with the C function that `CompiledFunction` describes."""
    function = ir.Function(CONTEXT.create_module("part"), PART, symbol)
    builder, (address, *part) = ir.IRBuilder(function.append_basic_block()), function.args
    stored, given = builder.inttoptr(address, INT64.as_pointer()), part if variant.ranged else []
    words = chain(given, (builder.load(builder.gep(stored, [INT64(index)])) for index in count(len(given))))
    arguments = [_value(builder, kind, words) for kind in variant.signature.members]
    raised, exception, result = kernel.call(builder, arguments)
    builder.ret(
        builder.select(raised, builder.ptrtoint(exception, INT64), INT64(0) if result is None else result)
    )
    return llvm.parse_assembly(str(function.module))


@cache
def _machine() -> Any:
    # LLVM's model of AVX-512 would keep the loops that it vectorises to half a register.
    features = [f"+{name}" for name in sorted(LEVEL.features)] + ["-prefer-256-bit"] * (REGISTER_BYTES == 64)
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(LEVEL.cpu, ",".join(features), 3, relocation, jit=True)


def _optimise(module: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(_machine(), options)
    builder.getModulePassManager().run(module, builder)


def object_code(variant: Variant, symbol: str) -> bytes:
    """A variant for the chosen level, as a function of this name."""
    kernel = Lowered(variant.function, [_numba_type(kind) for kind in variant.signature.members])
    module = _part(variant, kernel, symbol)
    for other in kernel.modules():
        module.link_in(other, preserve=True)
    module.link_in(llvm.parse_assembly(Path(__file__).with_name("allocator.ll").read_text(encoding="utf-8")))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    _optimise(module)
    # Loading code that needs a missing symbol, or that holds an address of this process, would crash.
    for value in (*module.functions, *module.global_variables):
        needed = value.is_declaration or value.name.startswith("numba.dynamic")
        if needed and (value.name.startswith("NRT_") or "numba" in value.name.lower()):
            raise TypeError(f"it uses {value.name}, which only a process with Numba has")
    return bytes(_machine().emit_object(module))
