"""Fourier transforms of many columns at once, in float64.

A *strip* is `length` rows of LANES complex numbers: all their real parts, a gap, and all their imaginary
parts. It is transformed down its columns, so no butterfly moves anything between lanes. The forward transform
leaves the frequencies in a scrambled order and the inverse takes them so, which is all that a product needs.
A row is named by its offset, which is LANES times its number.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i64
from tiepoint.devices.cpu.levels import LEVEL
from tiepoint.devices.cpu.simd import REGISTER_BYTES, Vector

Doubles = NDArray[np.float64]
Complex = tuple[Vector, Vector]

LANES = REGISTER_BYTES // 8
# Keeps the two halves of a strip out of each other's sets of the cache.
GAP = 24
_HAS_FMA = not LEVEL.features.isdisjoint({"fma", "neon"})
_HALF_ROOT_THREE = 0.75**0.5


class Strip(NamedTuple):
    """Where a strip starts in an array, and its rows: a product of twos and threes."""

    values: Doubles
    start: int
    length: int


def lengths_up_to(least: int) -> list[int]:
    """The lengths that are worth trying, up to the first that is no less than `least`."""
    lengths = sorted(odd << shift for odd in (1, 3, 9) for shift in range(3, max(least, 8).bit_length() + 1))
    return lengths[: 1 + int(np.searchsorted(lengths, least))]


@lru_cache(maxsize=16)
def roots_of_unity(length: int) -> Doubles:
    """(length, 2): the real and imaginary parts of exp(-2πik / length)."""
    angles = np.arange(length) * (-2 * np.pi / length)
    return np.column_stack([np.cos(angles), np.sin(angles)])


@helper
def strip_size(length: int) -> int:
    return 2 * (length * LANES + GAP)


@helper
def row_of(strip: Strip, row: int) -> Complex:
    at = strip.start + row
    imaginary = simd.load(strip.values, at + strip.length * LANES + GAP, LANES)
    return simd.load(strip.values, at, LANES), imaginary


@helper
def set_row(strip: Strip, row: int, value: Complex) -> None:
    at = strip.start + row
    simd.store(strip.values, at, value[0])
    simd.store(strip.values, at + strip.length * LANES + GAP, value[1])


@helper
def multiply_add(a: Vector, b: Any, c: Vector) -> Vector:
    """Fused only where that is an instruction."""
    return simd.fma(a, b, c) if _HAS_FMA else a * b + c


@helper
def times(a: Complex, b: Any, conjugate: bool) -> Complex:
    """The product with b, or with its conjugate."""
    if conjugate:
        return multiply_add(a[0], b[0], a[1] * b[1]), multiply_add(a[1], b[0], -(a[0] * b[1]))
    return multiply_add(a[0], b[0], -(a[1] * b[1])), multiply_add(a[1], b[0], a[0] * b[1])


@helper
def plus(a: Complex, b: Complex) -> Complex:
    return a[0] + b[0], a[1] + b[1]


@helper
def plus_and_minus(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return plus(a, b), (a[0] - b[0], a[1] - b[1])


@helper
def quarter_turned(a: Complex, inverse: bool) -> Complex:
    """Times -i, or times i in the inverse."""
    return (-a[1], a[0]) if inverse else (a[1], -a[0])


@helper
def take(strip: Strip, row: int, roots: Doubles, root: int, twiddled: bool) -> Complex:
    """A butterfly's input. The inverse undoes a twiddle before it."""
    value = row_of(strip, row)
    if twiddled:
        return times(value, (simd.load_one(roots, root), simd.load_one(roots, root + 1)), True)
    return value


@helper
def give(strip: Strip, row: int, value: Complex, roots: Doubles, root: int, twiddled: bool) -> None:
    """A butterfly's output. The forward transform twiddles after it."""
    if twiddled:
        value = times(value, (simd.load_one(roots, root), simd.load_one(roots, root + 1)), False)
    set_row(strip, row, value)


@helper
def two_rows(strip: Strip, row: int, span: int, roots: Doubles, root: int, inverse: bool) -> None:
    first, second = plus_and_minus(row_of(strip, row), take(strip, row + span, roots, root, inverse))
    set_row(strip, row, first)
    give(strip, row + span, second, roots, root, not inverse)


@helper
def three_rows(strip: Strip, row: int, span: int, roots: Doubles, root: int, inverse: bool) -> None:
    a, b = row_of(strip, row), take(strip, row + span, roots, root, inverse)
    both, apart = plus_and_minus(b, take(strip, row + 2 * span, roots, 2 * root, inverse))
    middle = multiply_add(both[0], -0.5, a[0]), multiply_add(both[1], -0.5, a[1])
    side = quarter_turned((apart[0] * _HALF_ROOT_THREE, apart[1] * _HALF_ROOT_THREE), inverse)
    second, third = plus_and_minus(middle, side)
    set_row(strip, row, plus(a, both))
    give(strip, row + span, second, roots, root, not inverse)
    give(strip, row + 2 * span, third, roots, 2 * root, not inverse)


@helper
def four_rows(strip: Strip, row: int, span: int, roots: Doubles, root: int, inverse: bool) -> None:
    a, b = row_of(strip, row), take(strip, row + span, roots, root, inverse)
    c = take(strip, row + 2 * span, roots, 2 * root, inverse)
    a, b, c, d = four_point(a, b, c, take(strip, row + 3 * span, roots, 3 * root, inverse), inverse)
    set_row(strip, row, a)
    give(strip, row + span, b, roots, root, not inverse)
    give(strip, row + 2 * span, c, roots, 2 * root, not inverse)
    give(strip, row + 3 * span, d, roots, 3 * root, not inverse)


@helper
def four_point(a: Complex, b: Complex, c: Complex, d: Complex, inverse: bool) -> Any:
    (even, even_apart), (odd, odd_apart) = plus_and_minus(a, c), plus_and_minus(b, d)
    a, c = plus_and_minus(even, odd)
    b, d = plus_and_minus(even_apart, quarter_turned(odd_apart, inverse))
    return a, b, c, d


@helper
def neighbours(strip: Strip, row: int) -> Any:
    a, b = row_of(strip, row), row_of(strip, row + LANES)
    return a, b, row_of(strip, row + 2 * LANES), row_of(strip, row + 3 * LANES)


@helper
def last_pass(strip: Strip, row: int) -> Any:
    """The spectrum in four rows of a strip that has had `first_passes`."""
    a, b, c, d = neighbours(strip, row)
    return four_point(a, b, c, d, False)


@helper
def set_neighbours(strip: Strip, row: int, values: Any) -> None:
    set_row(strip, row, values[0])
    set_row(strip, row + LANES, values[1])
    set_row(strip, row + 2 * LANES, values[2])
    set_row(strip, row + 3 * LANES, values[3])


@helper
def one_pass(strip: Strip, roots: Doubles, radix: int, span: int, inverse: bool) -> None:
    """Combine `radix` rows that are `span` rows apart, throughout the strip."""
    blocks, step = strip.length // (radix * span), span * LANES
    for block in range(blocks):
        row, root = block * radix * step, i64(0)
        stop = row + step
        while row < stop:
            if radix == 4:
                four_rows(strip, row, step, roots, root, inverse)
            elif radix == 3:
                three_rows(strip, row, step, roots, root, inverse)
            else:
                two_rows(strip, row, step, roots, root, inverse)
            row, root = row + LANES, root + 2 * blocks


@helper
def first_passes(strip: Strip, roots: Doubles) -> None:
    """Decimation in frequency: by threes, by a two if one is left over, and by all fours but the last."""
    span = strip.length
    while span % 3 == 0:
        span //= 3
        one_pass(strip, roots, 3, span, False)
    if simd.trailing_zeros(span) & 1:
        span //= 2
        one_pass(strip, roots, 2, span, False)
    while span > 4:
        span //= 4
        one_pass(strip, roots, 4, span, False)


@helper
def undo_first_passes(strip: Strip, roots: Doubles) -> None:
    span = i64(4)
    while strip.length % (4 * span) == 0:
        one_pass(strip, roots, 4, span, True)
        span *= 4
    if strip.length % (2 * span) == 0:
        one_pass(strip, roots, 2, span, True)
        span *= 2
    while span < strip.length:
        one_pass(strip, roots, 3, span, True)
        span *= 3


@helper
def transform(strip: Strip, roots: Doubles) -> None:
    first_passes(strip, roots)
    for row in range(0, strip.length * LANES, 4 * LANES):
        set_neighbours(strip, row, last_pass(strip, row))


@helper
def transform_back(strip: Strip, roots: Doubles) -> None:
    """Undo `transform`, but for a factor of the length."""
    for row in range(0, strip.length * LANES, 4 * LANES):
        a, b, c, d = neighbours(strip, row)
        set_neighbours(strip, row, four_point(a, b, c, d, True))
    undo_first_passes(strip, roots)


@helper
def multiply_spectra(strip: Strip, spectrum: Strip, total: Strip, adds: bool) -> None:
    """Between `first_passes` and `undo_first_passes`: set `total` to a correlation, or add that to it."""
    for row in range(0, strip.length * LANES, 4 * LANES):
        (a, b, c, d), factors = last_pass(strip, row), neighbours(spectrum, row)
        a, b = times(a, factors[0], True), times(b, factors[1], True)
        a, b, c, d = four_point(a, b, times(c, factors[2], True), times(d, factors[3], True), True)
        if adds:
            sums = neighbours(total, row)
            a, b, c, d = plus(a, sums[0]), plus(b, sums[1]), plus(c, sums[2]), plus(d, sums[3])
        set_neighbours(total, row, (a, b, c, d))
