"""The operations of `cpu.system`."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types

from tiepoint.devices.cpu.compiler.numba_private import cgutils
from tiepoint.devices.cpu.compiler.vector import call_llvm, operation

INT64 = ir.IntType(64)
PART = ir.FunctionType(INT64, [INT64] * 3)


def _word(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = signature.args[0]
    if isinstance(words, types.Array):
        return builder.gep(context.make_array(words)(context, builder, args[0]).data, [args[1]])
    return builder.gep(builder.inttoptr(args[0], INT64.as_pointer()), [args[1]])


def _update(name: str, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(name, _word(context, builder, signature, args), args[2], "seq_cst")

    return types.int64(words, types.intp, types.int64), generate


@operation
def add(typing: Any, words: Any, index: Any, amount: Any) -> Any:
    """Add to a word, and return what it was."""
    return _update("add", words)


@operation
def exchange(typing: Any, words: Any, index: Any, value: Any) -> Any:
    """Set a word, and return what it was."""
    return _update("xchg", words)


@operation
def peek(typing: Any, words: Any, index: Any) -> Any:
    """Read a word, and see whatever its writer wrote before it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(context, builder, signature, args), "seq_cst", 8)

    return types.int64(words, types.intp), generate


@operation
def byte_at(typing: Any, address: Any) -> Any:
    """The byte at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.load(builder.inttoptr(args[0], ir.IntType(8).as_pointer())), INT64)

    return types.int64(types.int64), generate


@operation
def run_part(typing: Any, kernel: Any, words: Any, first: Any, stop: Any) -> Any:
    """Call the `CompiledFunction` that is at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], PART.as_pointer()), args[1:])

    return types.int64(*[types.int64] * 4), generate


def c_function(name: str, result: type | None) -> Callable[..., Any]:
    """A function of the C library or of Python. It takes integers and addresses, and returns this dtype."""
    returned = types.void if result is None else numba.from_dtype(result)

    def define(typing: Any, *arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, args[0]), arguments, strict=True)
            words = [context.cast(builder, value, kind, types.int64) for value, kind in given]
            kind = ir.VoidType() if result is None else context.get_value_type(returned)
            value = call_llvm(builder, name, kind, words, typed=False)
            return None if result is None else value

        return returned(types.StarArgTuple.from_types(arguments)), generate

    return operation(define)
