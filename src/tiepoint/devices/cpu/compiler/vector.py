"""The vector type, and the means to define an operation."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from tiepoint.devices.cpu.compiler.numba_private import cgutils

INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for `lanes` values of one scalar type."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(VectorType)(_VectorModel)


def operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels from one that maps argument types to a signature and an emitter."""
    return cast(Callable[..., Any], intrinsic(definition))


def sized_operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """As `operation`, for one with arguments that must be constants, such as a number of lanes."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def is_constant(*arguments: Any) -> bool:
    """Whether every one of these types is that of a whole number known when compiling."""
    return all(isinstance(argument, types.IntegerLiteral) for argument in arguments)


def element_of(kind: Any) -> Any:
    """The type of a vector's lanes, or a scalar type itself."""
    return kind.dtype if isinstance(kind, VectorType) else types.unliteral(kind)


def shaped_like(kind: Any, dtype: Any) -> Any:
    """`dtype` with as many lanes as `kind` has."""
    return VectorType(dtype, kind.lanes) if isinstance(kind, VectorType) else dtype


def family(kind: Any) -> str:
    """LLVM's letter for a type: "f" for float, "s" for signed, "u" for unsigned."""
    element = element_of(kind)
    return "f" if isinstance(element, types.Float) else "s" if getattr(element, "signed", False) else "u"


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """Emit a choice of lanes from two vectors laid end to end."""
    chosen = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(chosen)), chosen))


def coerce(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit a scalar's conversion to the type `target`, repeated if that is a vector."""
    if isinstance(source, VectorType):
        return value
    scalar = context.cast(builder, value, source, element_of(target))
    if not isinstance(target, VectorType):
        return scalar
    single = builder.insert_element(context.get_value_type(target)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * target.lanes)


def call_llvm(builder: Any, name: str, result: Any, arguments: Sequence[Any], typed: bool = True) -> Any:
    """Emit a call of an LLVM intrinsic; `typed` adds the result's type to its name."""
    if typed:
        vector = isinstance(result, ir.VectorType)
        name += f".v{result.count}{result.element.intrinsic_name}" if vector else f".{result.intrinsic_name}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
