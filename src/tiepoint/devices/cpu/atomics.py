"""What kernels on different threads use to agree: shared int64 words, and waiting.

`words` is an int64 array, taken as flat, or the address of one.
"""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tiepoint.devices.cpu.simd.vector import INT32, call_llvm, operation

INT64 = ir.IntType(64)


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
def yield_core(typing: Any) -> Any:
    """Let another thread have this core, if one is waiting."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32, [], False)

    return types.void(), generate


@operation
def acquire(typing: Any, lock: Any) -> Any:
    """Sleep until a lock from ``PyThread_allocate_lock`` is free, and take it. This needs no GIL."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, wait = builder.inttoptr(args[0], cgutils.voidptr_t), INT32(1)
        call_llvm(builder, "PyThread_acquire_lock", INT32, [pointer, wait], False)

    return types.void(types.int64), generate


@operation
def release(typing: Any, lock: Any) -> Any:
    """Free such a lock, from any thread."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        call_llvm(builder, "PyThread_release_lock", ir.VoidType(), [pointer], False)

    return types.void(types.int64), generate
