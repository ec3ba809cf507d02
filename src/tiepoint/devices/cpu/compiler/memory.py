"""Loads and stores. Offsets count elements of a C-contiguous array as if it were flat.

They are checked only under ``TIEPOINT_CHECK_BOUNDS=1``, and a negative one never wraps round.
"""

from typing import Any

from llvmlite import ir
from numba import types

from tiepoint.devices.cpu.compiler.numba_private import array_value, cgutils
from tiepoint.devices.cpu.compiler.vector import (
    INT32,
    VectorType,
    call_llvm,
    coerce,
    is_constant,
    operation,
    sized_operation,
)
from tiepoint.devices.cpu.levels import CHECKS_BOUNDS


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _address(context: Any, builder: Any, array: Any, value: Any, offset: Any, lanes: int) -> Any:
    """Emit a pointer to `lanes` elements, at an offset that is an intp."""
    fields = context.make_array(array)(context, builder, value)
    if CHECKS_BOUNDS and lanes:
        for index in (offset, builder.add(offset, offset.type(lanes - 1))):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset])


def _pointer(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    address = _address(context, builder, signature.args[0], args[0], offset, getattr(kind, "lanes", 1))
    return builder.bitcast(address, context.get_value_type(kind).as_pointer())


def _loader(kind: Any) -> Any:
    return lambda context, builder, signature, args: builder.load(
        _pointer(context, builder, signature, args, kind), align=1
    )


def _storer(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = coerce(context, builder, args[2], signature.args[2], kind)
        builder.store(value, _pointer(context, builder, signature, args, kind), align=1)

    return generate


@sized_operation
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` consecutive elements."""
    if not (_is_flat(array) and is_constant(lanes)):
        return None
    result = VectorType(array.dtype, lanes.literal_value)
    return result(array, offset, lanes), _loader(result)


@operation
def load_one(typing: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that ``array[offset]`` makes."""
    return (array.dtype(array, offset), _loader(array.dtype)) if _is_flat(array) else None


@operation
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector of the array's own type to consecutive elements."""
    if not (_is_flat(array) and array.mutable and array.dtype == vector.dtype):
        return None
    return types.void(array, offset, vector), _storer(vector)


@operation
def stream(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write whole, aligned cache lines past the cache, which spares reading them first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        write = builder.store(args[2], _pointer(context, builder, signature, args, vector), align=64)
        write.set_metadata("nontemporal", builder.module.add_metadata([INT32(1)]))

    writable = _is_flat(array) and array.mutable and array.dtype == vector.dtype
    return (types.void(array, offset, vector), generate) if writable else None


@operation
def store_one(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one element."""
    writable = _is_flat(array) and array.mutable
    return (types.void(array, offset, value), _storer(array.dtype)) if writable else None


def _gather(run: int, array: Any, *places: Any) -> Any:
    """Separate loads: the gather instructions are slower on AMD's cores and on patched Intel ones."""
    offsets = places[-1]
    result = VectorType(array.dtype, offsets.lanes * run)
    unit = ir.IntType(array.dtype.bitwidth * run)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        units = ir.VectorType(unit, offsets.lanes)(ir.Undefined)
        for lane in map(INT32, range(offsets.lanes)):
            offset = context.cast(builder, builder.extract_element(args[-1], lane), offsets.dtype, types.intp)
            offset = builder.add(args[1], offset) if len(places) > 1 else offset
            address = _address(context, builder, array, args[0], offset, run)
            value = builder.load(builder.bitcast(address, unit.as_pointer()), align=1)
            units = builder.insert_element(units, value, lane)
        return builder.bitcast(units, context.get_value_type(result))

    return (result(array, *places), generate) if _is_flat(array) else None


@operation
def gather(typing: Any, array: Any, offsets: Any) -> Any:
    """The element at each of a vector of offsets."""
    return _gather(1, array, offsets)


@operation
def gather_pairs(typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The element at `start` + each offset and the one after it, in twice the lanes: see `evens`, `odds`."""
    return _gather(2, array, types.intp, offsets)


@operation
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for an element's cache line. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        index = context.cast(builder, args[1], offset, types.intp)
        address = builder.bitcast(_address(context, builder, array, args[0], index, 0), cgutils.voidptr_t)
        for_reading, keep_close, data = INT32(0), INT32(3), INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, keep_close, data], False)

    return types.void(array, offset), generate


@sized_operation
def on_stack(typing: Any, words: Any) -> Any:
    """An uninitialised int64 array of a constant length, which lasts until the kernel returns."""
    if not is_constant(words):
        return None
    result, word = types.Array(types.int64, 1, "C"), ir.IntType(64)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, word, size=words.literal_value)
        return array_value(builder, result, memory, [word(words.literal_value)])

    return result(words), generate
