"""The five-point solver's algebra, for a sample in each lane. ``five_point.h`` explains the same functions.

Its arrays are runs of vectors in one scratch array, and a place counts vectors.
"""

from typing import Any

from tiepoint.devices.cpu.jit import f32, helper, i32, i64
from tiepoint.devices.cpu.simd import absolute, fma, select, splat, sqrt
from tiepoint.geometry.constants import LANES, TINY
from tiepoint.geometry.models.pose_constants import (
    LAGUERRE_STEPS,
    NEARLY_REAL,
    NEGLIGIBLE,
    NULL_SPACE_GUESSES,
    PRODUCT_TERMS,
    UNKNOWN_OF_GUESS,
)
from tiepoint.geometry.models.triples_cpu import combined, inner, moved, normal_of, scaled, unit
from tiepoint.geometry.samples_cpu import get, get_triple, put

# Where each array starts. The rays are five times a and b. `ROWS` serves one stage after another.
RAYS, _FORMS, _HIDDEN, ROOTS, _CUBICS, ROWS, SCRATCH_VECTORS = 0, 30, 66, 111, 121, 321, 441
_MINORS, _IMAGINARY = ROWS + 90, ROWS + 13


@helper
def _clear(scratch: Any, at: int, count: int) -> None:
    for i in range(at, at + count):
        put(scratch, i, splat(f32(0), LANES))


@helper
def _add_multiple(scratch: Any, target: int, source: int, count: int, factor: Any) -> None:
    for k in range(count):
        put(scratch, target + k, fma(get(scratch, source + k), factor, get(scratch, target + k)))


@helper
def _scale(scratch: Any, at: int, count: int, factor: Any) -> None:
    for k in range(at, at + count):
        put(scratch, k, get(scratch, k) * factor)


@helper
def _dot(scratch: Any, p: int, q: int, count: int, start: float) -> Any:
    total = splat(f32(start), LANES)
    for k in range(count):
        total = fma(get(scratch, p + k), get(scratch, q + k), total)
    return total


@helper
def orthonormalise(scratch: Any, at: int, count: int, width: int, measured: int) -> None:
    """Make each row a unit vector that is perpendicular to those before it. Only `measured` columns count."""
    for i in range(count):
        row = at + i * width
        _scale(scratch, row, width, 1.0 / sqrt(_dot(scratch, row, row, measured, TINY)))
        for j in range(i + 1, count):
            other = at + j * width
            _add_multiple(scratch, other, row, width, -_dot(scratch, row, other, measured, 0.0))


@helper
def _find_forms(scratch: Any) -> None:
    for i in range(5):
        for k in range(9):
            a, b = get(scratch, RAYS + 6 * i + k % 3), get(scratch, RAYS + 6 * i + 3 + k // 3)
            put(scratch, ROWS + 9 * i + k, b * a)
    for i in range(36):
        put(scratch, ROWS + 45 + i, splat(NULL_SPACE_GUESSES[i], LANES))
    orthonormalise(scratch, i64(ROWS), i64(9), i64(9), i64(9))
    for i in range(36):
        put(scratch, _FORMS + 4 * (i % 9) + UNKNOWN_OF_GUESS[i // 9], get(scratch, ROWS + 45 + i))


@helper
def _add_form(scratch: Any, total: int, sign: float, p: int, terms: int, entry: int) -> None:
    for i in range(terms):
        factor = get(scratch, p + i) * sign
        for k in range(4):
            at = total + PRODUCT_TERMS[4 * i + k + 16 * (terms != 4)]
            put(scratch, at, fma(factor, get(scratch, _FORMS + 4 * entry + k), get(scratch, at)))


@helper
def _find_cubics(scratch: Any) -> None:
    linear, quadratic = i64(4), i64(10)
    _clear(scratch, i64(_CUBICS), i64(SCRATCH_VECTORS - _CUBICS))
    for i in range(27):
        row, other, k = i // 9, i // 3 % 3, i % 3
        if row <= other:
            _add_form(scratch, ROWS + 10 * (i // 3), 1.0, _FORMS + 4 * (3 * row + k), linear, 3 * other + k)
    for i in range(ROWS, ROWS + 10):
        half_trace = (get(scratch, i) + get(scratch, 40 + i) + get(scratch, 80 + i)) * 0.5
        for k in range(3):
            put(scratch, 40 * k + i, get(scratch, 40 * k + i) - half_trace)
    for i in range(27):
        row, column, k = i // 9, i // 3 % 3, i % 3
        upper = ROWS + 10 * (3 * min(row, k) + max(row, k))
        _add_form(scratch, _CUBICS + 20 * (i // 3), 1.0, upper, quadratic, 3 * k + column)
    for k in range(3):
        following, last, minor = (k + 1) % 3, (k + 2) % 3, _MINORS + 10 * k
        _add_form(scratch, minor, 1.0, _FORMS + 4 * following, linear, 3 + last)
        _add_form(scratch, minor, -1.0, _FORMS + 4 * last, linear, 3 + following)
        _add_form(scratch, _CUBICS + 180, 1.0, minor, quadratic, 6 + k)


@helper
def _eliminate(scratch: Any) -> None:
    for i in range(10):
        pivot = _CUBICS + 21 * i
        for j in range(i + 1, 10):
            below = _CUBICS + 20 * j + i
            larger = absolute(get(scratch, below)) > absolute(get(scratch, pivot))
            for k in range(20 - i):
                upper, lower = get(scratch, pivot + k), get(scratch, below + k)
                put(scratch, pivot + k, select(larger, lower, upper))
                put(scratch, below + k, select(larger, upper, lower))
        _scale(scratch, pivot + 1, 19 - i, 1.0 / get(scratch, pivot))
        for j in range(min(i, 4), 10):
            if j != i:
                other = _CUBICS + 20 * j + i
                _add_multiple(scratch, other + 1, pivot + 1, 19 - i, -get(scratch, other))


@helper
def _find_hidden(scratch: Any) -> None:
    zero = splat(f32(0), LANES)
    for i in range(45):
        column, power = i // 5 % 3, i % 5
        terms = 3 + column // 2
        at = _CUBICS + 20 * (4 + 2 * (i // 15)) + 9 + 3 * column + terms - power
        own = get(scratch, at) if power < terms else zero
        put(scratch, _HIDDEN + i, own - (get(scratch, at + 21) if 0 < power <= terms else zero))
    orthonormalise(scratch, i64(_HIDDEN), i64(3), i64(15), i64(15))


@helper
def _add_polynomial(scratch: Any, total: int, sign: float, p: int, terms: int, q: int) -> None:
    for i in range(terms):
        _add_multiple(scratch, total + i, q, i64(5), get(scratch, p + i) * sign)


@helper
def _find_determinant(scratch: Any) -> None:
    _clear(scratch, i64(ROWS), i64(SCRATCH_VECTORS - ROWS))
    for k in range(3):
        following, last, minor = _HIDDEN + 5 * ((k + 1) % 3), _HIDDEN + 5 * ((k + 2) % 3), _MINORS + 9 * k
        _add_polynomial(scratch, minor, 1.0, 15 + following, i64(5), 30 + last)
        _add_polynomial(scratch, minor, -1.0, 15 + last, i64(5), 30 + following)
        _add_polynomial(scratch, i64(ROWS), 1.0, minor, i64(9), _HIDDEN + 5 * k)


@helper
def _times_plus(p: Any, q: Any, r: Any) -> Any:
    return fma(p[0], q[0], fma(-p[1], q[1], r[0])), fma(p[0], q[1], fma(p[1], q[0], r[1]))


@helper
def _times(p: Any, scale: Any) -> Any:
    return p[0] * scale, p[1] * scale


@helper
def _laguerre(z: Any, degree: Any, value: Any, slope: Any, bend: Any) -> Any:
    zero = splat(f32(0), LANES)
    scale = 1.0 / (absolute(value[0]) + absolute(value[1]) + absolute(slope[0]) + absolute(slope[1]) + TINY)
    value, slope = _times(value, scale * degree), _times(slope, scale)
    bend, wide = _times(bend, scale * (2.0 - 2.0 * degree)), _times(slope, degree - 1.0)
    real, imaginary = _times_plus(wide, wide, _times_plus(value, bend, (zero, zero)))
    major = sqrt((sqrt(fma(real, real, imaginary * imaginary)) + absolute(real)) * 0.5 + TINY)
    minor = imaginary * 0.5 / major
    root = select(real < 0, minor, major), select(real < 0, major, minor)
    sign = select(fma(root[0], slope[0], root[1] * slope[1]) < 0, -1.0, zero + 1.0)
    x, y = fma(root[0], sign, slope[0]), fma(root[1], sign, slope[1])
    inverse = 1.0 / fma(x, x, y * y)
    x, y = _times_plus(value, (-x * inverse, y * inverse), z)
    return x, select(absolute(y) < NEGLIGIBLE, zero, y)


@helper
def _term(scratch: Any, i: int) -> Any:
    return get(scratch, ROWS + i), get(scratch, _IMAGINARY + i)


@helper
def _find_roots(scratch: Any) -> Any:
    count, zero = splat(i32(0), LANES), (splat(f32(0), LANES), splat(f32(0), LANES))
    for degree in range(10, 0, -1):
        z = zero
        for _ in range(LAGUERRE_STEPS):
            value, slope, bend = _term(scratch, i64(10)), zero, zero
            for i in range(9, 9 - degree, -1):
                bend, slope = _times_plus(bend, z, slope), _times_plus(slope, z, value)
                value = _times_plus(value, z, _term(scratch, i))
            z = _laguerre(z, splat(f32(degree), LANES), value, slope, bend)
        for i in range(9, 10 - degree, -1):
            real, imaginary = _times_plus(_term(scratch, i + 1), z, _term(scratch, i))
            put(scratch, ROWS + i, real)
            put(scratch, _IMAGINARY + i, imaginary)
        for i in range(11 - degree):
            put(scratch, ROOTS + i, select(count <= i, z[0] + z[1], get(scratch, ROOTS + i)))
        count = select(absolute(z[1]) < fma(z[0], z[0], 1.0) * NEARLY_REAL, count + 1, count)
    return count


@helper
def solve_essential(scratch: Any) -> Any:
    """From the `RAYS`, fill in the `ROOTS`, and count them."""
    _find_forms(scratch)
    _find_cubics(scratch)
    _eliminate(scratch)
    _find_hidden(scratch)
    _find_determinant(scratch)
    return _find_roots(scratch)


@helper
def _direction_at(scratch: Any, row: int, z: Any) -> Any:
    total = get_triple(scratch, row + 4, i64(5))
    for i in range(3, -1, -1):
        total = moved(get_triple(scratch, row + i, i64(5)), total, z)
    return unit(total)


@helper
def _row_at(scratch: Any, at: int, xyw: Any, zw: Any) -> Any:
    step = i64(4)
    by_xyw = (
        get_triple(scratch, at, step),
        get_triple(scratch, at + 1, step),
        get_triple(scratch, at + 3, step),
    )
    row = moved(combined(by_xyw, xyw), get_triple(scratch, at + 2, step), zw)
    return scaled(row, sqrt(2.0 / fma(zw, zw, inner(xyw, xyw))))


@helper
def essential_at(scratch: Any, z: Any) -> Any:
    """The matrix of a root."""
    hidden, forms = i64(_HIDDEN), i64(_FORMS)
    first, second = _direction_at(scratch, hidden, z), _direction_at(scratch, hidden + 15, z)
    xyw = normal_of(first, second, _direction_at(scratch, hidden + 30, z))
    zw = z * xyw[2]
    top, middle = _row_at(scratch, forms, xyw, zw), _row_at(scratch, forms + 12, xyw, zw)
    return top, middle, _row_at(scratch, forms + 24, xyw, zw)
