"""Sorting and quantiles for CPU kernels, which cannot call NumPy's."""

from typing import Any

from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.simd import load_one, on_stack, reinterpret, store_one, trailing_zeros
from tiepoint.geometry.constants import TRIMMED

_MAGNITUDE, _SIGN = (1 << 63) - 1, -1 << 63
_DIGIT_BITS, _DIGITS = 8, 256


@helper
def _key(value: Any) -> Any:
    """Bits that, without a sign, are in the order of the values. Both zeros have the same."""
    bits = reinterpret(value, i64)
    return (-(bits & _MAGNITUDE) if bits < 0 else bits) ^ _SIGN


@helper
def sort_rows(values: Any, sign: float, rows: Any, spare: Any) -> None:
    """Put `rows` in the order of ``sign * values[rows]``, keeping that of ties. It is a radix sort."""
    starts, differing = on_stack(_DIGITS), 0
    for row in rows:
        differing |= _key(sign * load_one(values, row)) ^ _key(sign * load_one(values, load_one(rows, 0)))
    for shift in range(trailing_zeros(differing) if differing else 64, 64, _DIGIT_BITS):
        if not differing >> shift & _DIGITS - 1:
            continue
        for digit in range(_DIGITS):
            starts[digit] = 0
        for i, row in enumerate(rows):
            digit = _digit(sign * load_one(values, row), shift)
            store_one(starts, digit, load_one(starts, digit) + 1)
            store_one(spare, i, row << _DIGIT_BITS | digit)
        before = 0
        for digit in range(_DIGITS):
            starts[digit], before = before, before + starts[digit]
        for marked in spare[: len(rows)]:
            place = load_one(starts, marked & _DIGITS - 1)
            store_one(starts, marked & _DIGITS - 1, place + 1)
            store_one(rows, place, marked >> _DIGIT_BITS)


@helper
def _digit(value: Any, shift: int) -> Any:
    return _key(value) >> shift & (1 << min(_DIGIT_BITS, 64 - shift)) - 1


@helper
def ranked(values: Any, rank: int) -> Any:
    """The value that sorting would put at `rank`, by Hoare's method. The values are rearranged."""
    low, high = 0, len(values) - 1
    while low < high:
        # A scattered choice, since points often come sorted or in rows.
        pivot, i, j = values[low + ((low + high) * 0x9E3779B9 >> 8) % (high - low + 1)], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return values[rank]


@helper
def trimmed_range(values: Any, step: int, spare: Any) -> Any:
    """The least and the greatest of ``values[::step]``, once one in `TRIMMED` is cut from each end."""
    some = spare[: (len(values) + step - 1) // step]
    for i in range(len(some)):
        some[i] = values[i * step]
    cut = len(some) // TRIMMED
    return ranked(some, cut), ranked(some, len(some) - 1 - cut)
