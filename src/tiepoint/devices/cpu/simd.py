"""Explicit SIMD for Numba kernels, as LLVM vectors.

A vector has any number of lanes, given as a literal or a global, never an expression. LLVM splits one
that is wider than a register, which is how loops are unrolled here. Vectors take Python's arithmetic,
bitwise and comparison operators, and ``vector[lane]``. A scalar operand is converted to the vector's type
and repeated. Comparisons give masks, for `select` and `mask_bits`. The lane-wise functions also take
plain scalars, so that one formula serves both.
"""

from typing import TYPE_CHECKING, Any

from tiepoint.devices.cpu.levels import (
    FLOAT_LANES,
    HAS_UNSIGNED_DOTS,
    HAS_VECTOR_POPCOUNT,
    HAS_VNNI,
    IS_COMPILER,
    REGISTER_BYTES,
)

__all__ = [
    "FLOAT_LANES",
    "HAS_UNSIGNED_DOTS",
    "HAS_VECTOR_POPCOUNT",
    "HAS_VNNI",
    "REGISTER_BYTES",
    "Vector",
    "absolute",
    "convert",
    "dot_byte_pairs",
    "dot_bytes",
    "dot_shorts",
    "dot_unsigned_bytes",
    "evens",
    "floor",
    "fma",
    "gather",
    "gather_pairs",
    "interleave",
    "join",
    "lane_numbers",
    "lane_range",
    "largest",
    "load",
    "load_one",
    "logic",
    "mask_bits",
    "maximum",
    "minimum",
    "odds",
    "on_stack",
    "popcount",
    "prefetch",
    "reinterpret",
    "rint",
    "select",
    "set_bits",
    "smallest",
    "splat",
    "sqrt",
    "store",
    "store_one",
    "stream",
    "total",
    "trailing_zeros",
]

Vector = Any
"""A vector, in a kernel's annotations."""

if TYPE_CHECKING or IS_COMPILER:
    from tiepoint.devices.cpu.compiler.arithmetic import (
        absolute,
        floor,
        fma,
        logic,
        maximum,
        minimum,
        popcount,
        rint,
        select,
        sqrt,
        trailing_zeros,
    )
    from tiepoint.devices.cpu.compiler.dots import dot_byte_pairs, dot_bytes, dot_shorts, dot_unsigned_bytes
    from tiepoint.devices.cpu.compiler.lanes import (
        convert,
        evens,
        interleave,
        join,
        lane_numbers,
        lane_range,
        largest,
        mask_bits,
        odds,
        reinterpret,
        set_bits,
        smallest,
        splat,
        total,
    )
    from tiepoint.devices.cpu.compiler.memory import (
        gather,
        gather_pairs,
        load,
        load_one,
        on_stack,
        prefetch,
        store,
        store_one,
        stream,
    )
else:  # only the compiler runs a kernel's Python, so a name is enough here
    globals().update({name: name for name in __all__ if name not in globals()})
