"""The words through which a team of threads shares a kernel's call, and how a kernel gets on to them.

A parallel kernel starts with two numbers, `first` and `stop`. Given minus the address of a board as
`first`, it does not run its body. It posts its other arguments there with a *relay*, a function that calls
the kernel with them and a part's two numbers, and then has the board's `LEADER` see every part done.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, compiler, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

from tiepoint.devices.cpu.atomics import INT64
from tiepoint.devices.cpu.jit import kernel
from tiepoint.devices.cpu.simd.vector import INT32, operation

F = TypeVar("F", bound=Callable[..., None])

# Set from Python. A part is SIZE of the numbers below COUNT; AIDES threads help, of the HIRED.
COUNT, SIZE, AIDES, HIRED, LEADER = range(5)
# Set by kernels. STATUS and EXCEPTION are those of a part that raised, in Numba's calling convention.
RELAY, ARGUMENTS, STATUS, EXCEPTION = range(5, 9)
# Counters, on cache lines of their own.
SEATS, CLAIMED, FINISHED = 16, 32, 48
# For each aide from here on: its lock, and whether it sleeps on that.
LOCKS, SLEEPING = 64, 65

_POINTER = cgutils.voidptr_t
_RELAY = ir.FunctionType(INT32, [INT64] * 3)
_LEADER = ir.FunctionType(INT32, [_POINTER, _POINTER, INT64, INT64])


def _word(builder: Any, board: Any, index: int, kind: Any = INT64) -> Any:
    return builder.inttoptr(builder.add(board, INT64(8 * index)), kind.as_pointer())


@operation
def run_part(typing: Any, board: Any, first: Any, stop: Any) -> Any:
    """Call the posted kernel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.load(_word(builder, args[0], RELAY, _RELAY.as_pointer())), args)

    return types.void(types.int64, types.int64, types.int64), generate


def _relay_to(function: Any, packed: Any) -> Any:
    relay = ir.Function(function.module, _RELAY, f"relay.{function.name}")
    relay.linkage = "internal"
    builder, (board, first, stop) = ir.IRBuilder(relay.append_basic_block()), relay.args
    result, exception = (builder.alloca(slot.type.pointee) for slot in function.args[:2])
    arguments = builder.load(builder.load(_word(builder, board, ARGUMENTS, packed.as_pointer())))
    others = [builder.extract_value(arguments, index) for index in range(len(packed))]
    status = builder.call(function, [result, exception, first, stop, *others])
    with builder.if_then(builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC), likely=False):
        builder.store(builder.load(exception), _word(builder, board, EXCEPTION, exception.type.pointee))
        builder.store_atomic(builder.sext(status, INT64), _word(builder, board, STATUS), "seq_cst", 8)
    builder.ret(status)
    return relay


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        builder, (result, exception, first, _, *others) = self.builder, self.function.args
        with builder.if_then(builder.icmp_signed("<", first, INT64(0))):
            board, packed = builder.neg(first), cgutils.make_anonymous_struct(builder, others)
            arguments = cgutils.alloca_once(builder, packed.type)
            relay = _relay_to(self.function, packed.type)
            builder.store(packed, arguments)
            for index, value in ((ARGUMENTS, arguments), (RELAY, relay)):
                builder.store(builder.ptrtoint(value, INT64), _word(builder, board, index))
            leader = builder.load(_word(builder, board, LEADER, _LEADER.as_pointer()))
            slots = [builder.bitcast(slot, _POINTER) for slot in (result, exception)]
            builder.call(leader, [*slots, board, INT64(-1)])
            builder.store(builder.load(_word(builder, board, EXCEPTION, exception.type.pointee)), exception)
            status = builder.trunc(builder.load(_word(builder, board, STATUS)), INT32)
            builder.ret(builder.select(cgutils.is_null(builder, status), callconv.RETCODE_NONE, status))


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "tiepoint_parallel_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text)
            for step, text in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def parallel_kernel(function: F) -> F:
    """Compile a kernel for `in_parallel` or `in_stages`. It returns nothing."""
    return kernel(function, pipeline_class=_Compiler)
